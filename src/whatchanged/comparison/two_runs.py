"""The one way to compare: two runs give a `Comparison`."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from whatchanged.comparison.contrasts import BASELINE, UNTOUCHED, Contrast
from whatchanged.comparison.damage import doubled
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.mediators import KINDS, Arrays, Mediators, arrays_of, pair_mediators
from whatchanged.comparison.rules import harm_of
from whatchanged.comparison.verdicts import VERDICT_FILE, Verdict, judge
from whatchanged.results import Run
from whatchanged.results.documents import write_document, write_sheet
from whatchanged.results.records import Row, frame_of, interval_columns

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Comparison(Verdict):
    """Two checkpoints compared.

    `verdict` is the worst of those on the `axes`, and `reasons` explain it. `tables` holds the rows of each file of
    `comparison/`, under its name. `notes` are those of both models, and those on their comparison. `gate` is "passed"
    or "failed", or None if no gate was asked for.
    """

    metrics: dict[str, Difference]
    tables: dict[str, list[Row]] = field(repr=False)
    collapsed: bool
    notes: list[str]
    gate: str | None

    def to_frame(self) -> "pd.DataFrame":
        """The rows of `comparison/metrics.csv`, with each metric's name as the index."""
        rows = {row["metric"]: row for row in self.tables.get("metrics", ())}
        return frame_of(rows, [name for name in next(iter(rows.values()), ()) if name != "metric"])

    def write(self, folder: Path) -> None:
        fields = ("verdict", "gate", "axes", "reasons", "not_checked", "notes")
        write_document(folder / VERDICT_FILE, {name: getattr(self, name) for name in fields})
        for name, rows in self.tables.items():
            write_sheet(folder / "comparison" / f"{name}.csv", rows)


def compare_runs(run: Run, baseline: Run) -> Comparison:
    """A model against its baseline, or against the model that its training started from.

    Neurons and heads are compared too, if the runs still have their results.
    """
    contrast = Contrast(BASELINE if run.baseline_name else UNTOUCHED, [run], [baseline])
    (verdict,) = judge([[contrast]])
    metrics, notes = contrast.changes, list(run.notes)
    rows = [{"metric": name, **difference_row(metrics[name]), **_harm_columns(contrast, name)} for name in metrics]
    placebos = contrast.placebos_of()
    tables: dict[str, list[Row]] = {"metrics": rows, "layers": [], "placebos": [vars(placebos)] if placebos else []}
    for kind in KINDS:
        arrays = [arrays_of(kind, partial(_arrays, side)) for side in (run, baseline)]
        if mediators := pair_mediators(kind, *arrays):
            tables[kind] = mediators.rows()
            tables["layers"] += _layer_rows(mediators)
        elif all(arrays) and kind != "attention":
            notes.append(f"The {kind.replace('_', ' ')} are not compared: their items differ, or an effect overflowed.")
    side = "baseline" if run.baseline_name else "untouched model"
    notes += [f"Of the {side}: {note}" for note in baseline.notes if note not in run.notes]
    tables |= {"components": run.result("weight_swap").items, "attribution": run.result("attribution").items}
    filled, collapsed = {name: rows for name, rows in tables.items() if rows}, bool(doubled(run, baseline.metrics))
    gate = ("passed" if verdict.passed else "failed") if run.provenance.get("config", {}).get("gate") else None
    return Comparison(**vars(verdict), metrics=metrics, tables=filled, collapsed=collapsed, notes=notes, gate=gate)


def _harm_columns(contrast: Contrast, name: str) -> Row:
    harm = harm_of(contrast, name) if contrast.meanings[name].is_primary_bias else None
    return {"harm": harm and harm.value, "harm_at_most": harm and harm.most, "margin": harm and harm.margin}


def _arrays(run: Run, name: str) -> Arrays:
    return run.result(name).arrays


def _layer_rows(mediators: Mediators) -> list[Row]:
    rows, changes = [], mediators.by_layer()
    for layer, found in zip(mediators.layers.tolist(), mediators.discovered().sum(1).tolist(), strict=True):
        row = {"mediator": mediators.kind, "layer": layer, "discoveries": found}
        for name, by_layer in changes.items():
            if metric := by_layer.get(layer):
                row |= {name: metric.value} | interval_columns(metric.ci, f"{name}_")
        rows.append(row)
    return rows


def difference_row(change: Difference) -> Row:
    figures = {"baseline": change.baseline, "model": change.model, "difference": change.difference}
    tests = {"p_value": change.p_value, "q_value": change.q_value, "verdict": change.verdict}
    return figures | interval_columns(change.ci) | tests
