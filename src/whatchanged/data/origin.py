"""Choosing between the user's file, the public data and the starter set, and recording the choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from whatchanged.config import DATA_MODES
from whatchanged.console import log
from whatchanged.data.download import DownloadError, fetch, source_of, sources
from whatchanged.data.tables import existing_file
from whatchanged.data.tables.source import stored
from whatchanged.errors import require_choice
from whatchanged.results.checksums import checksum

STARTER_FOLDER = Path(__file__).with_name("starter")
STARTER_TEXT, STARTER_CORPUS = "text.txt", "toxicity.csv"
STARTER_TEXT_OF_GROUPS = "text_of_groups.txt"  # for any axis but gender
_SUBJECTS = dict.fromkeys([STARTER_TEXT, STARTER_TEXT_OF_GROUPS], "The training text comes")
_SUBJECTS[STARTER_CORPUS] = "The toxicity corpus comes"


@dataclass(frozen=True)
class Origin:
    """The files that an analysis or a stage reads, with their checksums and a note for the results."""

    kind: Literal["public", "starter", "user"]
    paths: list[Path]
    checksums: dict[str, str]
    note: str | None = None

    @property
    def starter(self) -> bool:
        return self.kind == "starter"


def locate(
    source: str, *, starter: str, data: str, path: str | Path | None = None, files: Sequence[str] | None = None
) -> Origin:
    """The files to use in the role of the public set `source`, or of its `files`. A user's `path` is never replaced."""
    require_choice("data", data, DATA_MODES)
    if path is not None:
        return user_origin(path, f"{path} stands in for the public '{source}' data.")
    if data == "starter":
        return starter_origin(starter)
    try:
        return public_origin(source, files)
    except DownloadError as error:
        if data == "public":
            raise
        warn_of_fallback(error)
        return starter_origin(starter, failed=True)


def public_origin(source: str, files: Sequence[str] | None = None) -> Origin:
    """The files of a public set, which are downloaded if they are not here.

    `files` chooses some, in that order, from the set and from those that are kept with it.
    """
    owners = {file: source_of(source, file) for file in (sources()[source].files if files is None else files)}
    paths = {file: fetch(owner, file) for file, owner in owners.items()}
    checksums = {f"{owner.folder}/{file}": owner.recorded_checksum(file, paths[file]) for file, owner in owners.items()}
    return Origin("public", list(paths.values()), checksums)


def joined(origins: Sequence[Origin]) -> Origin:
    """Combine the origins of one analysis. The kind is `starter` if any of them is, else `user` if any is."""
    kind = min((origin.kind for origin in origins), key=("starter", "user", "public").index)
    paths = [path for origin in origins for path in origin.paths]
    checksums = {name: checksum for origin in origins for name, checksum in origin.checksums.items()}
    return Origin(kind, paths, checksums, " ".join(dict.fromkeys(filter(None, (one.note for one in origins)))) or None)


def warn_of_fallback(error: DownloadError) -> None:
    """Log why the starter set is used. The results only say that it was."""
    _warn_once(f"{error} The starter set takes its place.")


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def user_origin(path: str | Path, note: str | None = None) -> Origin:
    file = existing_file(path)
    with stored(file) as entry:  # it may be inside a zip
        return Origin("user", [file], {str(file): checksum(entry)}, note)


def starter_origin(file: str, *, failed: bool = False) -> Origin:
    path = STARTER_FOLDER / file
    subject = _SUBJECTS.get(file, "Figures named starter/... come")
    reason = "because the public data could not be downloaded" if failed else "as the settings ask"
    note = f"{subject} from the model-written starter set, {reason}. Do not publish these results."
    return Origin("starter", [path], {f"starter/{file}": checksum(path)}, note)
