"""The comparison of two checkpoints, and its files."""

from dataclasses import dataclass, field
from pathlib import Path

from whatchanged.comparison.contrasts import BASELINE, UNTOUCHED, Contrast
from whatchanged.comparison.damage import doubled
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.mediators import KINDS, Arrays, Mediators, arrays_of, pair_mediators
from whatchanged.comparison.verdicts import Verdict, judge
from whatchanged.results import Result, Run
from whatchanged.results.documents import write_sheet
from whatchanged.results.records import Row, interval_columns


@dataclass(frozen=True)
class Measured:
    """A run that is still in memory, with its results' items and arrays."""

    run: Run
    results: list[Result]

    def result(self, name: str) -> Result:
        """An empty one, if that analysis was not run."""
        return next((result for result in self.results if result.name == name), Result(name, {}))

    def arrays(self, name: str) -> Arrays:
        return self.result(name).arrays


@dataclass(frozen=True)
class Comparison:
    """Two checkpoints compared.

    `verdict` is the worst of those on the `axes`, and `reasons` explain it. `tables` holds the rows of each file of
    `comparison/`, under its name. `notes` are those of both models, and those on their comparison.
    """

    metrics: dict[str, Difference]
    tables: dict[str, list[Row]] = field(repr=False)
    collapsed: bool
    notes: list[str]
    verdict: str
    axes: dict[str, str]
    reasons: list[str]

    def write(self, folder: Path) -> None:
        Verdict(self.verdict, self.axes, self.reasons).write(folder, self.notes)
        for name, rows in self.tables.items():
            write_sheet(folder / "comparison" / f"{name}.csv", rows)


def compare_runs(run: Run, baseline: Run) -> tuple[dict[str, Difference], Verdict]:
    """One checkpoint against the model that it started from, or its baseline."""
    contrast = Contrast(BASELINE if run.baseline_name else UNTOUCHED, [run], [baseline])
    (verdict,) = judge([[contrast]])
    return contrast.changes, verdict


def compare_checkpoints(model: Measured, baseline: Measured) -> Comparison:
    """The differences in their metrics, and in each of their neurons and heads."""
    metrics, verdict = compare_runs(model.run, baseline.run)
    tables = {"metrics": [{"metric": name, **difference_row(change)} for name, change in metrics.items()], "layers": []}
    notes = list(model.run.notes)
    for kind in KINDS:
        arrays = arrays_of(kind, model.arrays), arrays_of(kind, baseline.arrays)
        if mediators := pair_mediators(kind, *arrays):
            tables[kind] = mediators.rows()
            tables["layers"] += _layer_rows(mediators)
        elif all(arrays) and kind != "attention":
            notes.append(f"The {kind.replace('_', ' ')} are not compared: their items differ, or an effect overflowed.")
    side = "baseline" if model.run.baseline_name else "untouched model"
    notes += [f"Of the {side}: {note}" for note in baseline.run.notes if note not in model.run.notes]
    tables["components"] = model.result("weight_swap").items
    tables["attribution"] = model.result("attribution").items
    collapsed, filled = (
        bool(doubled(model.run, baseline.run.metrics)),
        {name: rows for name, rows in tables.items() if rows},
    )
    return Comparison(metrics, filled, collapsed, notes, verdict.verdict, verdict.axes, verdict.reasons)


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
