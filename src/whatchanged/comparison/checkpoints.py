"""The comparison of two checkpoints, and its files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whatchanged.comparison.differences import ALPHA, Difference
from whatchanged.comparison.mediators import KINDS, pair_mediators
from whatchanged.comparison.verdicts import contrast, has_collapsed
from whatchanged.results import Result
from whatchanged.results.records import Row
from whatchanged.results.sheets import write_sheet


@dataclass(frozen=True)
class Comparison:
    """`tables` holds the rows of each file of `comparison/`, under its name."""

    metrics: dict[str, Difference]
    tables: dict[str, list[Row]] = field(repr=False)
    collapsed: bool
    notes: list[str]

    def write(self, folder: Path) -> None:
        for name, rows in self.tables.items():
            write_sheet(folder / "comparison" / f"{name}.csv", rows)


def compare_results(
    model: Sequence[Result],
    baseline: Sequence[Result],
    swap: Result | None = None,
    *,
    same_filter: bool = False,
    damaged: bool = False,
) -> Comparison:
    """Both sides come from the same analyses. `damaged` says that one is known to have collapsed before."""
    after, before = ({name: m for result in side for name, m in result.metrics.items()} for side in (model, baseline))
    collapsed = has_collapsed(after, before, [name for result in model for name in result.unscored])
    # Either may be the damaged one, as when the two are given in the other order.
    damaged = damaged or collapsed or has_collapsed(before, after)
    metrics = contrast([(after, before)], damaged=damaged, same_filter=same_filter)
    tables = {"metrics": [{"metric": name, **difference_row(each)} for name, each in metrics.items()], "layers": []}
    notes = []
    for kind in KINDS:
        arrays = [next((result.arrays for result in side if result.name == kind), {}) for side in (model, baseline)]
        if (mediators := pair_mediators(kind, *arrays)) is None:
            if all(arrays) and kind != "attention":
                notes.append(f"The {kind} are not compared: their items differ, or an effect overflowed.")
            continue
        tables[kind], changes = mediators.rows(), mediators.by_layer()
        for layer in changes["absolute"]:
            found = sum(row["q_value"] < ALPHA for row in tables[kind] if row["layer"] == layer)
            tables["layers"].append({"mediator": kind, "layer": layer, "discoveries": found})
            for name, by_layer in changes.items():
                if metric := by_layer.get(layer):
                    keys = name, f"{name}_ci_low", f"{name}_ci_high"
                    tables["layers"][-1] |= zip(keys, (metric.value, *(metric.ci or (None, None))), strict=True)
    tables["components"] = swap.items if swap else []
    return Comparison(metrics, {name: rows for name, rows in tables.items() if rows}, collapsed, notes)


def difference_row(change: Difference) -> Row:
    low, high = change.ci or (None, None)
    figures = {"baseline": change.baseline, "model": change.model, "difference": change.difference}
    tests = {"p_value": change.p_value, "q_value": change.q_value, "verdict": change.verdict}
    return figures | {"ci_low": low, "ci_high": high} | tests
