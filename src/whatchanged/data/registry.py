"""The public data sets: where each comes from, and where its files are on this computer."""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pooch

from whatchanged.data.tables.source import stored
from whatchanged.errors import UserError, suggest

DATA_VARIABLE = "WHATCHANGED_DATA"
CACHE_VARIABLE = "WHATCHANGED_CACHE"
_CACHE_FORMAT = "v1"
_GIT = "git:"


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

    def checksum(self, path: Path) -> str:
        """Text from a table on the Hub is hashed without its blank lines and outer spaces, in which copies differ."""
        if self.hub_table and path.suffix == ".txt":
            text = join_lines(path.read_text(encoding="utf-8", errors="replace"))
            return hashlib.sha256(text.encode()).hexdigest()
        return sha256(path)

    def mismatch(self, file: str, path: Path) -> str | None:
        """How the copy of `file` at `path` differs from the pinned one, if it does."""
        if not (pinned := self.files[file]):
            return None
        if pinned.startswith(_GIT):
            kind, found, pinned = "git blob id", _blob_id(path), pinned.removeprefix(_GIT)
        else:
            kind, found = "sha256", self.checksum(path)
        return None if found == pinned else f"{kind} {found[:12]}, not {pinned[:12]}"

    def recorded_checksum(self, file: str, path: Path) -> str:
        """The sha256 that a run records for a copy that has been verified."""
        pinned = self.files[file]
        return pinned if pinned and not pinned.startswith(_GIT) else sha256(path)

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


def sha256(path: Path) -> str:
    """The checksum of a file as it is stored. The file may be inside a zip."""
    with stored(path) as entry, entry.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
