"""The public data sets: where each comes from, and where its files are on this computer."""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pooch

from whatchanged.data.tables.source import stored
from whatchanged.errors import UserError

DATA_VARIABLE = "WHATCHANGED_DATA"
CACHE_VARIABLE = "WHATCHANGED_CACHE"
_CACHE_FORMAT = "v1"


@dataclass(frozen=True)
class Source:
    """A small public data set, as `sources.toml` describes it."""

    name: str
    about: str
    credit: str
    licence: str
    files: dict[str, str]  # file name -> sha256, or "" if it is not pinned
    url: str | None = None
    hub_table: str | None = None
    megabytes: float | None = None

    def checksum(self, path: Path) -> str:
        """Text from a table on the Hub is hashed without its blank lines and outer spaces, in which copies differ."""
        if self.hub_table and path.suffix == ".txt":
            text = join_lines(path.read_text(encoding="utf-8", errors="replace"))
            return hashlib.sha256(text.encode()).hexdigest()
        return sha256(path)

    def local_file(self, file: str) -> Path | None:
        """The copy in the user's data folder, else the cached one. A damaged copy is an error."""
        for folder in data_folders():
            if (path := folder / self.name / file).is_file():
                if self.files[file] and (found := self.checksum(path)) != self.files[file]:
                    raise UserError(
                        f"Checksum mismatch: {path} has sha256 {found[:12]}, not {self.files[file][:12]}. "
                        f"Delete it, then run: whatchanged data fetch {self.name}"
                    )
                return path
        return None


@cache
def sources() -> dict[str, Source]:
    table = tomllib.loads(Path(__file__).with_name("sources.toml").read_text(encoding="utf-8"))
    return {name: Source(name, **fields) for name, fields in table.items()}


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
