"""A finished trace, as Python code gets it, and the files that it writes."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float

from whatchanged.axes.axis import Axis
from whatchanged.comparison.two_runs import Comparison
from whatchanged.data.tables import passed_over
from whatchanged.data.tables.copying import Copier
from whatchanged.errors import UserError
from whatchanged.interpret.tracing import cut
from whatchanged.interpret.tracing.causes import carrying_words, find_causes, labelled
from whatchanged.interpret.tracing.cures import versions, write_cure
from whatchanged.interpret.tracing.examples import ExampleFile
from whatchanged.interpret.tracing.leads import Lead
from whatchanged.interpret.tracing.scoring import Census, Scores, file_checksum
from whatchanged.report.tracing.page import write_page
from whatchanged.report.tracing.record import FOLDER, SCORES_FILE, Cure, TraceRecord
from whatchanged.results.documents import _as_text
from whatchanged.results.ownership import REPORT_FILE, drafting, take_over
from whatchanged.results.records import Row

if TYPE_CHECKING:
    import pandas as pd

COMMAND, OUTPUTS = "trace", (FOLDER, REPORT_FILE)
_COLUMNS = ("row", "axis", "score", "flagged", "text", "person", "words", "source")


@dataclass(frozen=True, eq=False)
class Trace:
    """The training examples behind a change in bias.

    `scores` has every row's score on each axis that was traced, and higher is more harmful. `flagged` are the rows to
    drop, counted from 0. `record` says what they have in common, and `comparison` is that of the two models.
    """

    record: TraceRecord
    scores: dict[str, Float[np.ndarray, " row"]] = field(repr=False)
    comparison: Comparison = field(repr=False)
    _file: ExampleFile = field(repr=False)
    _census: Census = field(repr=False)
    _leads: Sequence[Lead] = field(repr=False)
    _by_lead: Scores = field(repr=False)
    _flags: Bool[np.ndarray, "lead row"] = field(repr=False)

    @classmethod
    def of(
        cls,
        file: ExampleFile,
        census: Census,
        leads: Sequence[Lead],
        scores: Scores,
        comparison: Comparison,
        names: tuple[str, str],
        notes: Sequence[str] = (),
        gate_command: str = "",
    ) -> "Trace":
        """`names` are those of the model and of its baseline."""
        flags = np.array(list(map(cut.flagged, scores.values, scores.sides)), bool).reshape(scores.values.shape)
        causes, dropped, axes = find_causes(file, leads, scores, flags), np.any(flags, axis=0), _axes_of(leads)
        added = sum(len(each[1:]) for each in versions(file, dropped, axes)) if axes else 0
        recommended: Cure | None = "kept" if dropped.any() else None
        copier = Copier.of(file.table, file.text_headers)
        cures: list[Cure] = ["kept", "balanced"] if added else ["kept"]
        record = TraceRecord(
            *names,
            examples=file.path.name,
            form=file.form,
            by=file.by,
            rows=census.rows,
            flagged=int(dropped.sum()),
            added=added,
            causes=causes,
            recommended="balanced" if added and any(each.still_leans for each in causes) else recommended,
            files={cure: f"{FOLDER}/{cure}{copier.suffix}" for cure in cures},
            gate_command=gate_command,
            notes=[*notes, *_notes(file, census, scores, copier)],
        )
        by_axis = {axis.name: scores.values[_of_axis(leads, axis)].max(0) for axis in axes}
        return cls(record, by_axis, comparison, file, census, leads, scores, flags)

    @property
    def flagged(self) -> list[int]:
        return np.flatnonzero(np.any(self._flags, axis=0)).tolist()

    @property
    def recommended(self) -> Cure | None:
        """The file to train again on, if either is likely to help."""
        return self.record.recommended

    def to_frame(self) -> "pd.DataFrame":
        """The rows of `trace/examples.csv`."""
        import pandas as pd

        return pd.DataFrame(self._rows(), columns=list(_COLUMNS))

    def save_report(self, folder: str | Path) -> Path:
        """Write the folder that `whatchanged trace` would, and return the path of its `report.html`."""
        folder = Path(folder).expanduser()
        require_apart(self._file, folder)
        if file_checksum(self._file) != self._census.checksum:
            raise UserError(f"{self._file.path} has changed since it was scored. Trace it again.")
        take_over(folder, COMMAND, OUTPUTS)
        with drafting(folder, COMMAND, OUTPUTS) as draft:
            self.record.write(draft.folder)
            with (draft.folder / SCORES_FILE).open("w", encoding="utf-8", errors="replace", newline="") as sheet:
                writer = csv.writer(sheet)
                writer.writerow(_COLUMNS)
                writer.writerows([_as_text(row[name]) for name in _COLUMNS] for row in self._rows())
            self._write_cures(draft.folder)
            write_page(draft.folder, self.record)
        return folder / REPORT_FILE

    def _write_cures(self, folder: Path) -> None:
        file, record = self._file, self.record
        copier, kept = Copier.of(file.table, file.text_headers), record.rows - record.flagged
        for cure, name in record.files.items():
            axes, count = (_axes_of(self._leads), kept + record.added) if cure == "balanced" else ([], kept)
            write_cure(file, copier, folder / name, versions(file, np.any(self._flags, axis=0), axes), count)

    def _rows(self) -> Iterator[Row]:
        """One for each example and axis. With nothing to trace, each example has one with no axis."""
        leads, scores = {axis.name: _of_axis(self._leads, axis) for axis in _axes_of(self._leads)}, self._by_lead
        for example in self._file:
            row = example.row
            plain = {"row": row, "text": labelled(example), "source": example.source}
            if not leads:
                yield plain | {"axis": "", "score": 0.0, "flagged": False, "person": "", "words": ""}
            for axis, own in leads.items():
                lead = own[int(scores.values[own, row].argmax())]
                person, words = carrying_words(example, scores.words[lead, row])
                found = {
                    "score": float(f"{scores.values[lead, row]:z.6g}"),
                    "flagged": bool(self._flags[own, row].any()),
                }
                yield plain | found | {"axis": axis, "person": person, "words": " ".join(words)}


def require_apart(file: ExampleFile, folder: Path) -> None:
    if any(file.path.resolve().is_relative_to((folder / name).resolve()) for name in OUTPUTS):
        raise UserError(f"This run reads {file.path}, and could replace it. Choose another output folder.")


def _axes_of(leads: Sequence[Lead]) -> list[Axis]:
    return list({lead.axis.name: lead.axis for lead in leads}.values())


def _of_axis(leads: Sequence[Lead], axis: Axis) -> list[int]:
    return [number for number, lead in enumerate(leads) if lead.axis.name == axis.name]


def _notes(file: ExampleFile, census: Census, scores: Scores, copier: Copier) -> Iterator[str]:
    yield from passed_over(file.path.name, file.table.skipped)
    if census.empty:
        yield f"{census.empty:,} rows have nothing to learn, such as no answer or no label, and so score 0."
    if cut_short := int(scores.is_cut.sum()):
        yield f"{cut_short:,} rows about the groups are longer than max_length or the model allows, and were cut."
    if not copier.keeps_the_format:
        yield f"The layout of {file.path.name} cannot be written, so its rows are copied as JSON Lines."
