"""The list of the files that a command wrote in its folder. No other file is read as a result, or deleted."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath

from whatchanged.errors import Damaged, UserError
from whatchanged.results.checksums import checksum
from whatchanged.results.documents import stored_document, write_document

MARKER = ".whatchanged.json"
RESULTS_FILE, REPORT_FILE = "results.json", "report.html"
REPORT_OUTPUTS = (REPORT_FILE, "tables", "figures")  # what can be made again from the results
# The folders inside a run that hold another model's results. They are on the run's own list.
UNTOUCHED_FOLDER, BASELINE_FOLDER, LOCATING_FOLDER = INNER_RUNS = "untouched", "baseline", "locating"


@dataclass(frozen=True)
class Listing:
    """`files` maps each path from the folder to its checksum, which is None while the file still grows.

    The first release kept no list, so in a folder that it wrote the list is not `complete`.
    """

    command: str
    files: dict[str, str | None] = field(default_factory=dict)
    complete: bool = True

    def write(self, folder: Path) -> None:
        write_document(folder / MARKER, asdict(self))


def is_ours(folder: Path) -> bool:
    return (folder / MARKER).is_file()


def read_listing(folder: Path) -> Listing | None:
    if not is_ours(folder):
        return None
    with stored_document(folder / MARKER) as stored:
        files = stored.get("files", {})
        if any(PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts for name in files):
            raise ValueError("it lists a file outside its folder")
        return Listing(stored["command"], files, stored.get("complete", False))


def require_ours(folder: Path, command: str, outputs: Sequence[str]) -> None:
    """Refuses a folder in which anything under the names `outputs` is there for another reason than this command."""
    if not (taken := [name for name in outputs if (folder / name).exists()]):
        return
    if (listing := read_listing(folder)) is None:
        raise UserError(f"{folder} is no run's folder, but has '{taken[0]}'. Choose another output folder.")
    if listing.command != command:
        raise UserError(f"{folder} holds the results of `{listing.command}`. Choose another output folder.")


def take_over(folder: Path, command: str, outputs: Sequence[str]) -> None:
    """Mark the folder as this command's, or refuse it."""
    require_ours(folder, command, outputs)
    replace(read_listing(folder) or Listing(command), command=command).write(folder)


def checked_file(run: Path, name: str) -> Path | None:
    """The file of a run, or None if it is missing or is not one that the run wrote. A changed one is an error.

    A run with no list of its files is taken as it is.
    """
    if not (file := run / name).is_file():
        return None
    owner = run.absolute()
    if owner.name in INNER_RUNS and not is_ours(owner):
        owner, name = owner.parent, f"{owner.name}/{name}"
    listing = read_listing(owner)
    if listing is None or RESULTS_FILE not in listing.files:
        return file
    if name not in listing.files:
        return None
    if listing.files[name] != checksum(file):
        raise Damaged(file, "Restore it, or run its command again.")
    return file
