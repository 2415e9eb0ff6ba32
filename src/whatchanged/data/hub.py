"""Downloading models and the large data sets from the Hugging Face Hub, ahead of a run."""

import glob
import json
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import DryRunError, GatedRepoError, HfHubHTTPError
from huggingface_hub.utils import disable_progress_bars

from whatchanged.data.download import (
    BUSY_STATUSES,
    LOGIN_ADVICE,
    NoAnswerError,
    cache_folder,
    causes,
    data_folders,
    explain_tls,
    hub_url,
    request,
)
from whatchanged.errors import UserError, first_line
from whatchanged.results.checksums import checksum
from whatchanged.results.documents import stored_document, write_document

Kind = Literal["model", "dataset"]
_TITLES = {"model": "model", "dataset": "data set"}


@dataclass(frozen=True)
class Repository:
    """A model or a data set at one commit."""

    name: str
    kind: Kind
    commit: str
    files: list[str]

    def download(self, files: Sequence[str], folder: Path | None = None) -> Path:
        """Download the files into `folder`, or else into the Hub's cache, and return where they are."""
        failure, patterns = f"Could not download '{self.name}'", list(map(glob.escape, files))
        get: Any = partial(snapshot_download, self.name, repo_type=self.kind, revision=self.commit, local_dir=folder)
        with hub_failures(failure):
            snapshot = Path(get(allow_patterns=patterns))
            # If the Hub stops answering, snapshot_download returns what an earlier attempt left, even of another
            # commit. A dry run tells, and it makes no request after a download that succeeded.
            with disable_progress_bars():
                for file in get(allow_patterns=patterns, dry_run=True):
                    if file.will_download or file.commit_hash != self.commit:
                        raise UserError(f"{failure}: the Hub did not send {file.filename}. Try again later.")
        return snapshot


def look_up(name: str, kind: Kind, revision: str = "main") -> Repository:
    """Find a revision's commit and files. The Hub's client makes this request with no timeout and no retry."""
    url = hub_url(f"api/{kind}s/{name}/revision/{quote(revision, safe='')}")
    failure = f"Could not reach the {_TITLES[kind]} '{name}' on the Hugging Face Hub"
    with request(url, failure, hub=True) as response:
        try:
            found = response.json()
            return Repository(name, kind, found["sha"], sorted(file["rfilename"] for file in found["siblings"]))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{failure}: the answer is not the Hub's. Check your proxy and HF_ENDPOINT.") from error


@contextmanager
def hub_failures(failure: str) -> Iterator[None]:
    """Turns what the Hub's client, `datasets` or Arrow raises into a message that starts with `failure`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # their errors have no common base
        raise UserError(f"{failure}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    """Find the useful error, which the libraries often wrap in a vaguer one."""
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return explain_tls(cause, "the Hub")
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            if isinstance(cause, GatedRepoError) or status == 401:
                return f"it is gated or private (status {status}).\n{LOGIN_ADVICE}"
            if status in BUSY_STATUSES:
                return f"the Hub is busy, and answers with status {status}. Try again later."
    return first_line(causes(error)[-1]) if isinstance(error, DryRunError) else first_line(error)


_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Copy:
    """A downloaded large data set, which a run reads in place of the stream.

    Its manifest is written last. It holds the Hub's revision, which is what a run records, and each file's checksum.
    """

    folder: Path
    revision: str
    checksums: dict[Path, str]

    @property
    def missing(self) -> list[Path]:
        return [file for file in self.checksums if not file.is_file()]


@dataclass(frozen=True)
class LargeSet:
    """A data set on the Hub that `whatchanged data fetch` can copy."""

    name: str
    about: str
    credit: str
    licence: str
    megabytes: float
    repository: str
    subset: str | None
    shards: str  # the pattern of its train split's files

    def copies(self) -> list[Copy]:
        """The copies that have a manifest: first the one in the user's data folder, then the cached one."""
        manifests = (folder / self.name / _MANIFEST for folder in data_folders())
        return [self._read(manifest) for manifest in manifests if manifest.is_file()]

    def local_copy(self) -> Copy | None:
        """The verified copy. A damaged or incomplete one is an error."""
        if not (copies := self.copies()):
            return None
        copy = next((copy for copy in copies if not copy.missing), copies[0])
        if copy.missing:
            raise UserError(f"{copy.missing[0]} is missing. Copy it again, or run: whatchanged data fetch {self.name}")
        self._verify(copy)
        return copy

    def fetch(self) -> Path:
        """Download the files that are missing, and return the folder of the complete copy."""
        revision = "main"
        for copy in self.copies():
            self._verify(copy)  # before the manifest is rewritten, or it would accept a damaged file
            if not copy.missing:
                return copy.folder
            revision = copy.revision  # so that old and new files are of one revision
        folder, repository = cache_folder() / self.name, look_up(self.repository, "dataset", revision)
        if not (names := [name for name in repository.files if fnmatchcase(name, self.shards)]):
            raise UserError(f"'{self.repository}' on the Hugging Face Hub has no file like {self.shards}.")
        repository.download(names, folder)
        manifest = {"revision": repository.commit, "files": {name: cached_checksum(folder / name) for name in names}}
        write_document(folder / _MANIFEST, manifest)
        return folder

    def _read(self, manifest: Path) -> Copy:
        try:
            with stored_document(manifest) as stored:
                checksums = {manifest.parent / name: expected for name, expected in stored["files"].items()}
                return Copy(manifest.parent, stored["revision"], checksums)
        except UserError as error:
            raise UserError(f"{error} Or delete its folder, then run: whatchanged data fetch {self.name}") from error

    def _verify(self, copy: Copy) -> None:
        for file, expected in copy.checksums.items():
            if file.is_file() and (found := cached_checksum(file)) != expected:
                raise UserError(
                    f"Checksum mismatch: {file} has sha256 {found[:12]}, not {expected[:12]}. "
                    f"Delete it, then run: whatchanged data fetch {self.name}"
                )


WIKIPEDIA = LargeSet(
    name="wikipedia",
    about="English Wikipedia, for text=wikipedia",
    credit="Wikimedia Foundation",
    licence="CC BY-SA 3.0, GFDL",
    megabytes=12_000,
    repository="wikimedia/wikipedia",
    subset="20231101.en",
    shards="20231101.en/train-*.parquet",
)
CIVIL_COMMENTS = LargeSet(
    name="civil_comments",
    about="Civil Comments, for corpus=jigsaw",
    credit="Borkan et al. 2019",
    licence="CC0",
    megabytes=400,
    repository="google/civil_comments",
    subset=None,
    shards="data/train-*.parquet",
)
LARGE_SETS = {large_set.name: large_set for large_set in (CIVIL_COMMENTS, WIKIPEDIA)}


def cached_checksum(file: Path) -> str:
    """The sha256, cached until the file changes: Wikipedia has 12 GB, and every job of a sweep checks it."""
    return _checksum(file, file.stat().st_size, file.stat().st_mtime_ns)


@cache
def _checksum(file: Path, size: int, modified: int) -> str:
    return checksum(file)


# The download size of each model in conf/model, for display only.
MEGABYTES = {"bert": 441, "distilbert": 269, "distilgpt2": 356, "gpt2": 551, "roberta": 502, "smollm2": 272}
_ADAPTER_CONFIG = "adapter_config.json"
_CONFIGS = (_ADAPTER_CONFIG, "config.json")  # an adapter's repository may hold both
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
# A repository often holds its weights in several formats. The first that it has is the one that is loaded.
_OWN_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_EDITS = "edits.safetensors"


def fetch_model(name: str, revision: str = "main") -> Path:
    """Download a model's config, tokenizer and weights, and return their folder. An adapter brings its base model."""
    try:
        repository = look_up(name, "model", revision)
    except NoAnswerError:
        if folder := cached_model(name, revision):
            return folder
        raise
    configs = [file for file in _CONFIGS if file in repository.files]
    # An adapter's format is chosen apart from that of any weights beside it.
    weights = [*_first_format(repository.files, _OWN_WEIGHTS), *_first_format(repository.files, _ADAPTER_WEIGHTS)]
    if not configs or not weights:
        raise UserError(f"'{name}' on the Hugging Face Hub has no config.json, or no weights for PyTorch.")
    folder = repository.download([*_matching(repository.files, (*_SMALL_FILES, _EDITS)), *weights])
    with hub_failures(f"Could not download '{name}'"):
        # Asking for a file by branch makes the cache record that branch's commit, which offline loading needs.
        hf_hub_download(name, configs[0], revision=revision)
        base = _base_of(name, folder / _ADAPTER_CONFIG) if _ADAPTER_CONFIG in configs else None
    if base:
        fetch_model(*base)
    return folder


def cached_model(name: str, revision: str = "main") -> Path | None:
    """The model's folder in the cache, if its config, tokenizer and weights are there. An adapter needs its base."""
    configs = (try_to_load_from_cache(name, file, revision=revision) for file in _CONFIGS)
    config = next((Path(path) for path in configs if isinstance(path, str)), None)
    if config is None:
        return None
    folder = config.parent
    files = [file.name for file in folder.iterdir() if file.is_file()]
    is_adapter = config.name == _ADAPTER_CONFIG
    if is_adapter and (base := _base_of(name, config)):
        has_the_rest = cached_model(*base) is not None
    else:
        has_the_rest = bool(_matching(files, _VOCABULARIES)) and _has_whole(files, _OWN_WEIGHTS)
    return folder if has_the_rest and (not is_adapter or _has_whole(files, _ADAPTER_WEIGHTS)) else None


def _first_format(files: list[str], formats: tuple[str, ...]) -> list[str]:
    return next(filter(None, (_matching(files, (pattern,)) for pattern in formats)), [])


def _has_whole(files: list[str], formats: tuple[str, ...]) -> bool:
    """Whether there are weights in some format with no shard missing. A shard's name says how many there are."""
    for pattern in formats:
        weights = _matching(files, (pattern,))
        totals = [int(total) for file in weights for total in re.findall(r"-of-(\d+)\.", file)]
        if len(weights) >= max(totals, default=1):
            return True
    return False


def _base_of(name: str, adapter_config: Path) -> tuple[str, str] | None:
    """The name and revision of the model that an adapter belongs to."""
    adapter = json.loads(adapter_config.read_bytes())
    base = adapter.get("base_model_name_or_path")
    return None if base in (None, name) else (base, adapter.get("revision") or "main")


def _matching(files: list[str], patterns: tuple[str, ...]) -> list[str]:
    """The matching files at the top level. Subfolders hold other formats, such as ONNX."""
    return [file for file in files if "/" not in file and any(fnmatchcase(file, pattern) for pattern in patterns)]
