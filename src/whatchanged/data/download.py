"""The small public data sets: where each comes from, where its files are kept, and how they are downloaded."""

import hashlib
import json
import os
import ssl
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pooch
import requests
from huggingface_hub import constants, get_token, is_offline_mode
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from whatchanged.console import log
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.results.checksums import checksum

DATA_VARIABLE = "WHATCHANGED_DATA"
CACHE_VARIABLE = "WHATCHANGED_CACHE"
_CACHE_FORMAT = "v1"
_GIT = "git:"

pooch.get_logger().setLevel("WARNING")  # Its notices are advice for the author of a program.


@dataclass(frozen=True)
class Source:
    """A small public data set, as `sources.toml` describes it."""

    name: str
    about: str
    credit: str
    licence: str
    files: dict[str, str]  # file name -> sha256, "git:" and its blob id, or "" if it is not pinned
    url: str | None = None
    hub_table: str | None = None
    megabytes: float | None = None
    kept_with: str | None = None  # the set whose folder it shares

    @property
    def folder(self) -> str:
        return self.kept_with or self.name

    def mismatch(self, file: str, path: Path) -> str | None:
        """How the copy of `file` at `path` differs from the pinned one, if it does."""
        if not (pinned := self.files[file]):
            return None
        if pinned.startswith(_GIT):
            kind, found, pinned = "git blob id", _blob_id(path), pinned.removeprefix(_GIT)
        elif self.hub_table and file.endswith(".txt"):  # copies of it differ in blank lines and outer spaces
            text = join_lines(path.read_text(encoding="utf-8", errors="replace"))
            kind, found = "sha256", hashlib.sha256(text.encode()).hexdigest()
        else:
            kind, found = "sha256", checksum(path)
        return None if found == pinned else f"{kind} {found[:12]}, not {pinned[:12]}"

    def recorded_checksum(self, file: str, path: Path) -> str:
        """The sha256 that a run records for a copy that has been verified."""
        pinned = self.files[file]
        return pinned if pinned and not pinned.startswith(_GIT) else checksum(path)

    def local_file(self, file: str) -> Path | None:
        """The copy in the user's data folder, else the cached one. A damaged copy is an error."""
        for folder in data_folders():
            if (path := folder / self.folder / file).is_file():
                if mismatch := self.mismatch(file, path):
                    raise UserError(
                        f"Checksum mismatch: {path} has {mismatch}. "
                        f"Delete it, then run: whatchanged data fetch {self.name}"
                    )
                return path
        return None


@cache
def sources() -> dict[str, Source]:
    table = tomllib.loads(Path(__file__).with_name("sources.toml").read_text(encoding="utf-8"))
    return {name: Source(name, **fields) for name, fields in table.items()}


def source_of(name: str, file: str) -> Source:
    """The set that has `file`: the one called `name`, or one that is kept with it."""
    kept = [source for source in sources().values() if name in (source.name, source.kept_with)]
    for source in kept:
        if file in source.files:
            return source
    known = [file for source in kept for file in source.files]
    raise UserError(f"The public '{name}' data has no file '{file}'. {suggest(file, known)}")


def _blob_id(path: Path) -> str:
    """What `git hash-object` prints."""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def join_lines(text: str) -> str:
    """The non-empty lines, stripped and joined by newlines."""
    return "\n".join(stripped for line in text.split("\n") if (stripped := line.strip()))


def user_folder() -> Path | None:
    if not (value := os.environ.get(DATA_VARIABLE)):
        return None
    folder = Path(value).expanduser()
    if not folder.is_dir():
        raise UserError(f"{DATA_VARIABLE} is '{value}', which is not a folder. Correct it or unset it.")
    return folder


def data_folders() -> list[Path]:
    """Where data is looked for, in order."""
    return list(filter(None, [user_folder(), cache_folder()]))


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("whatchanged")).expanduser() / _CACHE_FORMAT


# For connecting, and for each read. They are short, so that a machine with no network finds out within seconds.
TIMEOUT_SECONDS = (4, 15)
BUSY_STATUSES = (408, 429, *range(500, 600))
# Only a busy status is retried: after 0, 2, 4 and 8 seconds, or as Retry-After asks, up to a minute each time.
RETRY = Retry(
    connect=0,
    read=False,
    other=0,
    status=4,
    status_forcelist=BUSY_STATUSES,
    backoff_factor=1,
    retry_after_max=60,
    raise_on_status=False,
)
LOGIN_ADVICE = "Run `hf auth login` or set HF_TOKEN, with an account that has access to it."


class DownloadError(UserError):
    """The data is out of reach. Only this error lets `data=auto` turn to the starter set.

    A server that is busy, untrusted or asks for a login is within reach, and raises a plain `UserError`.
    """


class NoAnswerError(DownloadError):
    """The host does not answer, so its other files are out of reach too."""


class _Adapter(HTTPAdapter):
    """Trusts OpenSSL's certificates, and so SSL_CERT_FILE, as well as the bundle that `requests` chooses."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        if host["scheme"] == "https":
            pool["ssl_context"] = ssl.create_default_context()
        return host, pool


def hub_url(path: str) -> str:
    return f"{(os.environ.get('HF_ENDPOINT') or constants.ENDPOINT).rstrip('/')}/{path}"


@contextmanager
def request(url: str, failure: str, *, hub: bool) -> Iterator[requests.Response]:
    """Yield a successful response, with its body still to be read. Every error's message starts with `failure`.

    Only a request to the `hub` has the user's token, and `requests` drops that when it is sent on to another host.
    """
    if is_offline_mode():
        raise NoAnswerError(f"{failure}: HF_HUB_OFFLINE is set.")
    host = urlsplit(url).netloc.rpartition("@")[2]
    token = get_token() if hub and not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else None

    def with_token(prepared: requests.PreparedRequest) -> requests.PreparedRequest:
        prepared.headers["Authorization"] = f"Bearer {token}"  # netrc would replace a plain header, but not `auth`
        return prepared

    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, _Adapter(max_retries=RETRY))
        try:
            response = session.get(url, auth=with_token if token else None, stream=True, timeout=TIMEOUT_SECONDS)
        except (requests.ConnectionError, requests.Timeout) as error:
            if isinstance(cause := causes(error)[-1], ssl.SSLCertVerificationError):
                raise UserError(f"{failure}: {explain_tls(cause, host)}") from error
            route = " through the proxy" if isinstance(error, requests.exceptions.ProxyError) else ""
            raise NoAnswerError(f"{failure}: {host} does not answer{route} ({first_line(cause)}).") from error
        except requests.RequestException as error:
            raise UserError(f"{failure}: {first_line(error)}") from error
        with response:
            _require_success(response, f"{failure}: {host}", hub)
            try:
                yield response
            except requests.RequestException as error:
                raise UserError(f"{failure}: the answer of {host} broke off or is damaged. Try again.") from error


def _require_success(response: requests.Response, subject: str, hub: bool) -> None:
    status = response.status_code
    if status in BUSY_STATUSES:
        raise UserError(f"{subject} is busy, and still answers with status {status} after retries. Try again later.")
    if hub and (status == 401 or response.headers.get("X-Error-Code") == "GatedRepo"):
        raise UserError(f"{subject} says that it is gated, private or missing (status {status}).\n{LOGIN_ADVICE}")
    if not response.ok:
        raise DownloadError(f"{subject} answers with status {status}.")


def explain_tls(error: ssl.SSLCertVerificationError, host: str) -> str:
    return (
        f"no secure connection to {host} ({first_line(error)}).\n"
        "If your network has its own certificate authority, name its file in SSL_CERT_FILE."
    )


def causes(error: BaseException) -> list[BaseException]:
    """The error, then the one that led to it, and so on."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return chain


FETCH_ADVICE = f"Run `whatchanged data fetch` where there is a network, and name the copy in {DATA_VARIABLE}."

# The reason for each host or address that failed. Not asking again keeps all the jobs of a sweep on the same data.
_failures: dict[str, str] = {}


def fetch(source: Source, file: str) -> Path:
    """Find a file in the user's data folder or the cache, or else download it. Its checksum is verified."""
    if found := source.local_file(file):
        return found
    url = hub_url(source.hub_table) if source.hub_table else f"{source.url}/{file}"
    host, target = urlsplit(url).netloc, cache_folder() / source.folder / file
    failure = f"Could not download '{source.name}'"
    if host not in _failures and url not in _failures:
        try:
            pooch.retrieve(url, None, target.name, target.parent, downloader=partial(_download, source, file, failure))
            log.info("Downloaded %s/%s (%s, %s).", source.folder, file, source.credit, source.licence)
            return target
        except DownloadError as error:
            _failures[host if isinstance(error, NoAnswerError) else url] = str(error).removeprefix(failure)
    raise DownloadError(f"{failure}{_failures.get(url) or _failures[host]} {FETCH_ADVICE}")


def _download(source: Source, file: str, failure: str, url: str, temporary: str, _pooch: None) -> None:
    """Fill pooch's temporary file, which pooch moves into the cache unless this raises an error.

    The checksum is verified here, because pooch knows neither git's blob ids nor the checksum of a table's text.
    """
    path = Path(temporary)
    path.unlink()  # Only its owner can read pooch's file. A new one follows the umask, so a team can share the cache.
    with request(url, failure, hub=bool(source.hub_table)) as response, path.open("xb") as output:
        output.writelines(response.iter_content(1 << 16))
    advice = f"It was not kept. Check your proxy, or set {DATA_VARIABLE}."
    if source.hub_table:
        from pyarrow import ArrowException, parquet

        try:
            rows = parquet.read_table(path).to_pylist()
        except ArrowException as error:
            raise UserError(f"{url} sent a file that is not a table. {advice}") from error
        text = json.dumps(rows) if file.endswith(".json") else "".join(row.get("text") or "\n" for row in rows)
        path.write_bytes(text.encode())
    if mismatch := source.mismatch(file, path):
        raise UserError(f"Checksum mismatch: {url} sent a file with {mismatch}. {advice}")
