"""`trace/summary.json`: all that the page and the terminal say of a trace, and the sentences that they share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from whatchanged.comparison.wording import figure, listed
from whatchanged.results.documents import stored_document, write_document

FOLDER = "trace"
SUMMARY_FILE, SCORES_FILE = f"{FOLDER}/summary.json", f"{FOLDER}/examples.csv"
Cure = Literal["kept", "balanced"]
_COMMON = 5  # words in a sentence
_STANDS_OUT = 1.5  # times a source's share of all rows


@dataclass(frozen=True)
class TracedGap:
    metric: str
    title: str
    before: float
    after: float
    is_worse: bool


@dataclass(frozen=True)
class TopRow:
    """`person` is the word by which it is about a group, and `words` carry its score."""

    row: int
    score: float
    flagged: bool
    source: str
    text: str
    person: str
    words: list[str]


@dataclass(frozen=True)
class Source:
    name: str
    rows: int
    flagged: int
    score: float  # the sum


@dataclass(frozen=True)
class Cause:
    """The rows behind some gaps of one axis. `about` counts those that are about the groups or their reference.

    `people`, `words` and `labels` count the flagged rows that have each of the commonest.
    """

    axis: str
    gaps: list[TracedGap]
    about: int
    flagged: int
    still_leans: bool
    people: dict[str, int]
    words: dict[str, int]
    labels: dict[str, int]
    sources: list[Source]
    top: list[TopRow]

    @property
    def change(self) -> str:
        gap, others = self.gaps[0], len(self.gaps) - 1
        more = f" {others} more {'gaps' if others > 1 else 'gap'} moved the same way." if others else ""
        worse = "" if gap.is_worse else " The gate does not count that as worse."
        return (
            f"{gap.title[0].upper()}{gap.title[1:]} went from {figure(gap.before)} to {figure(gap.after)}.{worse}{more}"
        )

    @property
    def finding(self) -> str:
        if not self.about:
            return "No row names these groups, so the change may have spread from another axis."
        return f"{self.about:,} rows seem to be about these groups, and {self.flagged or 'none'} of them are flagged."

    @property
    def in_common(self) -> list[str]:
        """Sentences that quote the user's text."""
        said = {"Flagged rows name": self.people, "Their scores rest on": self.words, "They are labelled": self.labels}
        found = [
            f"{opening} {listed([f'“{word}” ({count:,})' for word, count in list(counts.items())[:_COMMON]])}."
            for opening, counts in said.items()
            if counts
        ]
        if self.flagged and len(self.sources) > 1:
            first = self.sources[0]
            share, usual = first.flagged / self.flagged, first.rows / sum(each.rows for each in self.sources)
            if share >= _STANDS_OUT * usual:
                found.append(f"{share:.0%} of them come from “{first.name}”, which has {usual:.0%} of all rows.")
        return found


@dataclass(frozen=True)
class TraceRecord:
    """`files` has the path of each cure's file from the run's folder, and `added` counts the counterfactual rows."""

    model: str
    baseline: str
    examples: str
    form: str
    by: str | None
    rows: int
    flagged: int
    added: int
    causes: list[Cause]
    recommended: Cure | None
    files: dict[Cure, str]
    gate_command: str
    notes: list[str]

    @property
    def headline(self) -> str:
        if not self.causes:
            return "No measure that can be traced got worse, so no row is flagged."
        if not self.flagged:
            return f"None of the {self.rows:,} rows stands out from what fair data would give."
        axes = listed(list(dict.fromkeys(each.axis.replace("_", " ") for each in self.causes if each.flagged)))
        return f"{self.flagged:,} of the {self.rows:,} rows are flagged on {axes}."

    def advice(self, folder: Path) -> str:
        """What to do next, with the files named from this folder."""
        kept, balanced = (folder / self.files.get(cure, "") for cure in ("kept", "balanced"))
        if self.recommended == "kept":
            return f"Train again on {kept}, which lacks the flagged rows. Then run the gate again."
        if self.recommended == "balanced":
            return (
                f"The rows that are not flagged still lean the same way, so dropping rows may not be enough. Train "
                f"again on {balanced}, which {'lacks the flagged rows and ' * bool(self.flagged)}adds {self.added:,} "
                "counterfactuals of the others. Then run the gate again."
            )
        if self.causes:
            return "The cause may lie in other data, in rows that name no group, or in the training itself."
        return "To rank the rows on one axis anyway, name it, as in axis=race."

    def write(self, folder: Path) -> None:
        write_document(folder / SUMMARY_FILE, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "TraceRecord":
        with stored_document(folder / SUMMARY_FILE) as stored:
            return TypeAdapter(cls).validate_python(stored)
