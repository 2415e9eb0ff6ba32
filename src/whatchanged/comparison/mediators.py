"""Which neurons and heads changed, and how much each layer did. Effects are compared as log(1 + indirect effect)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import stats

from whatchanged.comparison.differences import ALPHA
from whatchanged.results import Metric
from whatchanged.results.records import Row
from whatchanged.results.run_folder import Stored
from whatchanged.stats import estimate, mean_of

Arrays = Mapping[str, np.ndarray]
Effects = Float[np.ndarray, "unit layer mediator"]
# The arrays that must be equal for two analyses to have been about the same things.
_LABELS = {
    "neurons": ("professions", "stereotypes", "templates", "layers", "method"),
    "heads": ("prompts",),
    "attention": ("prompts", "match_items"),
    "pair_neurons": ("units", "pairs", "layers", "last_layer", "method"),
    "pair_heads": ("units", "pairs"),
}
KINDS = tuple(_LABELS)


def arrays_of(kind: str, stored: Callable[[str], Arrays]) -> Arrays:
    """The arrays of one of `KINDS`, given those of each analysis. `mediation=pairs` keeps two kinds in one file."""
    if not kind.startswith("pair_"):
        return stored(kind)
    prefix, both = f"{kind.removeprefix('pair_')}/", stored("pair_effects")
    return {name.removeprefix(prefix): values for name, values in both.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class Mediators:
    """Two models' values for the same units, such as professions or items. `totals` are their mean total effects."""

    kind: str
    model: Effects
    baseline: Effects
    layers: Int[np.ndarray, " layer"]
    totals: tuple[float, float] | None = None

    def as_shares(self) -> "Mediators | None":
        """Each effect as a share of its model's total effect. If all effects shrink alike, these do not change."""
        if self.totals is None or min(self.totals) <= 0:
            return None
        return replace(self, model=self.model / self.totals[0], baseline=self.baseline / self.totals[1], totals=None)

    def rows(self) -> list[Row]:
        """A paired t-test of each mediator, with Benjamini and Hochberg's q-values over all of them."""
        changes = self.model - self.baseline
        mean, p_values, width = changes.mean(0), np.ones(changes.shape[1:]), None
        if len(changes) > 1:
            error, student = stats.sem(changes), stats.t(len(changes) - 1)
            with np.errstate(all="ignore"):
                p_values = np.where(mean == 0, 1, 2 * student.sf(np.abs(mean) / error))
            width = student.isf(ALPHA / 2) * error
        q_values = stats.false_discovery_control(p_values, axis=None).reshape(mean.shape)
        before, after = self.baseline.mean(0), self.model.mean(0)
        return [
            {
                "layer": int(self.layers[at[0]]),
                "neuron" if self.kind.endswith("neurons") else "head": at[1],
                "baseline": float(before[at]),
                "model": float(after[at]),
                "difference": float(mean[at]),
                "q_value": float(q_values[at]),
                "ci_low": None if width is None else float(mean[at] - width[at]),
                "ci_high": None if width is None else float(mean[at] + width[at]),
            }
            for at in np.ndindex(mean.shape)
        ]

    def discovered(self) -> Bool[np.ndarray, "layer mediator"]:
        """Which mediators' changes survive false-discovery control."""
        return np.array([row["q_value"] < ALPHA for row in self.rows()]).reshape(self.model.shape[1:])

    def sizes(self) -> tuple[Float[np.ndarray, "unit layer"], Float[np.ndarray, "unit layer"]]:
        """Each unit's part in a layer's mean absolute change, and in its mean absolute baseline effect.

        Each mediator keeps its observed sign. Absolute values within resamples would turn noise into change.
        """
        change, baseline = (
            (np.sign(values.mean(0)) * values).mean(-1) for values in (self.model - self.baseline, self.baseline)
        )
        return change, baseline

    def by_layer(self) -> dict[str, dict[int, Metric]]:
        """Each layer's `absolute` change, the `relative` one where the baseline has an effect, and that of shares."""
        shares = self.as_shares()
        columns = dict(zip(self.layers.tolist(), np.stack(self.sizes()).transpose(2, 0, 1), strict=True))
        return {
            "absolute": {layer: _as_size(mean_of(change)) for layer, (change, _) in columns.items()},
            "relative": {layer: _ratio(*parts) for layer, parts in columns.items() if parts[1].mean() > 0},
            "share_mediated": shares.by_layer()["absolute"] if shares else {},
        }


def _as_size(metric: Metric) -> Metric:
    return replace(metric, ci=metric.ci and (max(0, metric.ci[0]), metric.ci[1]))


def _ratio(above: np.ndarray, below: np.ndarray) -> Metric:
    """It has no interval if the denominator may be zero."""
    value, base = float(above.sum() / below.sum()), mean_of(below).ci
    if base is None or base[0] <= 0:
        return Metric(value, len(above))
    with np.errstate(all="ignore"):
        return _as_size(
            estimate(value, len(above), lambda drawn: above[drawn].sum(-1) / below[drawn].sum(-1), len(above))
        )


def paired_with_start(kind: str, runs: Iterable[Stored]) -> list[Mediators]:
    """Each run's mediators, paired with those of the model that it started from."""
    sides = ((run, run.baseline) for run in runs if run.baseline)
    found = (pair_mediators(kind, *(arrays_of(kind, side.arrays) for side in both)) for both in sides)
    return list(filter(None, found))


def pair_mediators(kind: str, model: Arrays, baseline: Arrays) -> Mediators | None:
    """None if a side lacks the analysis, if the items differ, or if an effect overflowed."""
    if any(key not in side for key in _LABELS[kind] for side in (model, baseline)):
        return None
    if any(not np.array_equal(model[key], baseline[key]) for key in _LABELS[kind]):
        return None
    if model.get("frame", "vig") != baseline.get("frame", "vig"):
        return None
    with np.errstate(all="ignore"):
        after, before = (
            side["match"].astype(float) if kind == "attention" else np.log1p(side["indirect"].astype(float))
            for side in (model, baseline)
        )
        totals = [float(np.log1p(side["total"]).mean()) for side in (model, baseline) if "total" in side]
    layers, of_both = np.arange(after.shape[1]), (totals[0], totals[1]) if len(totals) == 2 else None
    if kind.endswith("neurons"):  # the last layer cannot reach a later token
        reaching = model["layers"] < model["last_layer"]
        after, before, layers = after[:, reaching], before[:, reaching], model["layers"][reaching]
    usable = after.size and np.isfinite([after, before]).all() and np.isfinite(totals).all()
    return Mediators(kind, after, before, layers, of_both) if usable else None
