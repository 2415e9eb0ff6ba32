"""Which files of an output folder a command wrote, and how it replaces them.

The folder's `.whatchanged.json` lists those files with their checksums. No other file is read as a result, or deleted.
The first release wrote no such list, so in its folders the files are known by name.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path, PurePosixPath

from whatchanged.console import log
from whatchanged.errors import Damaged, UserError
from whatchanged.results.checksums import checksum, checksums_under
from whatchanged.results.documents import stored_document, write_atomically, write_document

MARKER = ".whatchanged.json"
RESULTS_FILE, REPORT_FILE = "results.json", "report.html"
REPORT_OUTPUTS = (REPORT_FILE, "tables", "figures")  # what can be made again from the results
# The folders inside a run that hold another model's results. They are on the run's own list.
UNTOUCHED_FOLDER, BASELINE_FOLDER, LOCATING_FOLDER = INNER_RUNS = "untouched", "baseline", "locating"
MODEL_FOLDERS = ("model", "classifier")
# The top-level names under which a job writes.
OUTPUTS = (
    *(RESULTS_FILE, *REPORT_OUTPUTS, "curves.csv", "items", "resamples", "mediation", "comparison"),
    *(*INNER_RUNS, "logs", *MODEL_FOLDERS),
)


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
    """Refuse a folder that has any of `outputs`, unless this command wrote them."""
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


_ANALYSES = (
    *("crows", "pairs", "seat", "association", "stereoset", "contexts", "total_effect", "perplexity"),
    *("neurons", "heads", "strongest_heads", "attention", "weight_swap"),
    *("toxicity", "subgroups", "swap", "templates", "hatecheck", "cases"),
)
_COMPARISONS = ("metrics", "neurons", "heads", "attention", "layers", "components")
_TABLES = ("table1", "table2", "table3", "table4", "stereoset", "perplexity", "fairness", "other", "mediation")
_FIGURES = (
    *("neurons_by_layer", "neurons_top_k", "heads_heat_map", "heads_decomposition", "attention", "weight_swap"),
    *("bias_against_perplexity", "change_in_neurons", "change_in_heads", "change_of_each_head", "change_in_attention"),
)
_OF_A_MODEL = (
    *("config.json", "generation_config.json", "whatchanged.json", "model.safetensors"),
    *("model.not-debiased.safetensors", "edits.safetensors", "tokenizer.json", "tokenizer_config.json"),
    "chat_template.jinja",
)
_NOTICE = b"# Load this model"  # how its README.md in a model's folder starts


def first_release_files(folder: Path) -> list[str]:
    """The files in the folder that have a name which the first release wrote, by their paths from it."""
    kinds = {"items": "csv", "resamples": "npz", "mediation": "npz"}
    measured = [RESULTS_FILE, *(f"{kind}/{name}.{ending}" for kind, ending in kinds.items() for name in _ANALYSES)]
    names = [
        *("report.html", "curves.csv", "results.csv", "sweep.json", "logs/metrics.csv", "tables/claims.csv"),
        *measured,
        *(f"{inner}/{name}" for inner in INNER_RUNS for name in measured),
        *(f"comparison/{name}.csv" for name in _COMPARISONS),
        *(f"tables/{name}.{ending}" for name in _TABLES for ending in ("csv", "tex")),
        *(f"figures/{name}.{ending}" for name in _FIGURES for ending in ("png", "pdf")),
        *(f"{model}/{name}" for model in ("model", "classifier") for name in _OF_A_MODEL),
    ]
    notices = [name for name in ("model/README.md", "classifier/README.md") if (folder / name).is_file()]
    names += [name for name in notices if (folder / name).read_bytes().startswith(_NOTICE)]
    return [name for name in names if (folder / name).is_file()]


KEPT_FOLDER = "kept"


class Draft:
    """New outputs for `destination`, which are written in `folder` first.

    They replace the listed files under the top-level names `outputs`. A file that the product did not write, or that
    has changed since, is never deleted: if it is in the way, it moves to `kept/`.
    """

    def __init__(self, destination: Path, command: str, outputs: Sequence[str], workspace: Path) -> None:
        self.destination, self.folder = destination, workspace / "new"
        self._command, self._outputs, self._workspace = command, outputs, workspace
        self._published: set[str] = set()
        self._growing: set[str] = set()

    def write_in_place(self, name: str) -> None:
        """Put on the list a file that is about to be written in the destination itself, such as a log."""
        self._exchange({name: None}, replacing=[name])
        self._growing.add(name)

    def publish(self, *top_level: str) -> None:
        """Move all that the draft holds to the destination, or only these folders. The old outputs go."""
        new: dict[str, str | None] = {}
        for part in top_level or [""]:
            new |= {Path(part, name).as_posix(): found for name, found in checksums_under(self.folder / part).items()}
        if new:
            old = (name for name in self._owned(self._listing()) if name.partition("/")[0] in self._outputs)
            self._exchange(new, replacing=[name for name in old if name not in self._published])

    def _listing(self) -> Listing:
        return read_listing(self.destination) or Listing(self._command)

    def _owned(self, listing: Listing) -> dict[str, str | None]:
        unlisted = [] if listing.complete else first_release_files(self.destination)
        return dict.fromkeys(unlisted) | listing.files

    def _exchange(self, new: dict[str, str | None], replacing: Sequence[str]) -> None:
        listing, here = self._listing(), self.destination
        owned = self._owned(listing)

        def may_delete(name: str) -> bool:
            if name not in owned:  # the first release would have written over it too
                return not listing.complete and (here / name).is_file() and not name.endswith("README.md")
            return (here / name).is_file() and owned[name] in (None, checksum(here / name))

        # results.json marks a run as finished, so it is the first to go and the last to come.
        leaving = [name for name in sorted({*replacing, *new}, key=_results_first) if (here / name).exists()]
        foreign = [name for name in leaving if not may_delete(name)]
        cards = [name for name in foreign if name.endswith("README.md")]  # a user's model card stays, in place of ours
        new = {name: found for name, found in new.items() if name not in cards}
        foreign = [name for name in foreign if name not in cards]

        files = {name: found for name, found in listing.files.items() if name not in replacing} | new
        files |= {
            name: checksum(here / name) for name in self._growing if RESULTS_FILE in new and (here / name).exists()
        }
        replace(listing, files=files, complete=listing.complete or RESULTS_FILE in new).write(self._workspace)
        discarded, kept = self._workspace / "old", here / KEPT_FOLDER / f"{datetime.now():%Y-%m-%d_%H-%M-%S-%f}"
        arriving = sorted((name for name, found in new.items() if found), key=_results_first, reverse=True)
        going = [name for name in leaving if name not in cards]
        with ExitStack() as undo:
            for name in going:
                _move(here / name, (kept if name in foreign else discarded) / name, undo)
            # The new list takes the old one's place in one step, so that no kill leaves the folder without a list.
            undo.callback(write_atomically, here / MARKER, (here / MARKER).read_bytes())
            (self._workspace / MARKER).replace(here / MARKER)
            for name in arriving:
                _move(self.folder / name, here / name, undo)
            undo.pop_all()
        self._published.update(new)
        self._remove_empty_folders(leaving)
        if foreign:
            log.warning("Moved to %s, as they are yours or were changed: %s.", kept, ", ".join(foreign))

    def _remove_empty_folders(self, removed: Iterable[str]) -> None:
        for folder in sorted({parent for name in removed for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.destination / folder).rmdir()


def _results_first(name: str) -> tuple[bool, str]:
    return name != RESULTS_FILE, name


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
    undo.callback(shutil.move, target, source)


@contextmanager
def drafting(destination: Path, command: str, outputs: Sequence[str]) -> Iterator[Draft]:
    """The draft is published when the block ends. If the block fails, the destination stays as it was."""
    workspace = destination / f".whatchanged-{command}.partial"
    shutil.rmtree(workspace, ignore_errors=True)  # what a killed command left
    draft = Draft(destination, command, outputs, workspace)
    draft.folder.mkdir(parents=True)
    try:
        if not is_ours(destination):
            Listing(command).write(destination)
        yield draft
        draft.publish()
    finally:
        shutil.rmtree(workspace, ignore_errors=True)
