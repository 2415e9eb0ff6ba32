"""Checksummed downloads into the cache."""

import json
import os
import tempfile
from pathlib import Path

import pooch
import requests

from whatchanged.console import log
from whatchanged.data.registry import DATA_VARIABLE, Source, cache_folder
from whatchanged.errors import UserError

# To connect, and between bytes. Short, so that a machine with no network finds out within seconds.
TIMEOUT_SECONDS = (4, 15)

# Why a host or an address failed. Asking once keeps a sweep quick, and all its jobs on the same data.
_failures: dict[str, str] = {}


class DownloadError(UserError):
    """The data could not be reached. Only this error lets `data=auto` turn to the starter set."""


def hub_url(path: str) -> str:
    return f"{os.environ.get('HF_ENDPOINT', 'https://huggingface.co').rstrip('/')}/{path}"


def fetch(source: Source, file: str) -> Path:
    """The verified file, from the user's data folder, the cache or the network."""
    if found := source.local_file(file):
        return found
    url = hub_url(source.hub_table) if source.hub_table else f"{source.url}/{file}"
    target = cache_folder() / source.name / file
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        download = Path(scratch) / file
        _download(url, download, source.name)
        if source.hub_table:
            _convert_table(download, url)
        if source.files[file] and (checksum := source.checksum(download)) != source.files[file]:
            raise UserError(
                f"Checksum mismatch: {url} sent a file with sha256 {checksum[:12]}, not "
                f"{source.files[file][:12]}. It was not kept. Check your proxy, or set {DATA_VARIABLE}."
            )
        download.replace(target)
    log.info("Downloaded %s/%s (%s, %s).", source.name, file, source.credit, source.licence)
    return target


def _download(url: str, target: Path, name: str) -> None:
    host = url.split("/")[2]
    if host not in _failures and url not in _failures:
        try:
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, str(target), None)
            return
        except requests.HTTPError as error:
            _failures[url] = f"{host} answers with status {error.response.status_code}"
        except requests.RequestException:
            _failures[host] = f"{host} does not answer"
    reason = _failures.get(url) or _failures[host]
    raise DownloadError(
        f"Could not download '{name}': {reason}. "
        f"Run `whatchanged data fetch` where there is a network, and name the copy in {DATA_VARIABLE}."
    )


def _convert_table(path: Path, url: str) -> None:
    """To the format that its name says: JSON, or the lines of its text."""
    from pyarrow import ArrowException, parquet

    try:
        rows = parquet.read_table(path).to_pylist()
    except ArrowException as error:
        raise UserError(
            f"{url} sent no table, and it was not kept. Check your proxy, or set {DATA_VARIABLE}."
        ) from error
    text = json.dumps(rows) if path.suffix == ".json" else "".join(row.get("text") or "\n" for row in rows)
    path.write_bytes(text.encode())
