"""What an analysis returns and what a run stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Row = dict[str, Any]
NOT_APPLICABLE = "not applicable"


@dataclass(frozen=True)
class Resamples:
    """A figure under each bootstrap draw. The draws depend on `sizes` alone, so two models' can be subtracted."""

    values: np.ndarray
    sizes: np.ndarray  # the number of units in each group that is drawn from
    outcomes: np.ndarray | None = None  # of a proportion: 0 or 1 for each item


@dataclass(frozen=True)
class Metric:
    """One figure: its value, the number of items behind it, and its 95% interval where one can be had.

    Two details guide comparisons: `neutral`, the unbiased value, and `scale`, "log" or "log1p" for a ratio.
    """

    value: float
    n: int
    ci: tuple[float, float] | None = None
    p_value: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    resamples: Resamples | None = field(default=None, repr=False, compare=False)

    def to_json(self) -> Row:
        fields = {"value": self.value, "n": self.n, "ci": self.ci, "p_value": self.p_value, **self.details}
        return {key: value for key, value in fields.items() if value is not None}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Metric":
        details = dict(stored)
        ci = details.pop("ci", None)
        value, n, p_value = details.pop("value"), details.pop("n"), details.pop("p_value", None)
        return cls(value, n, (ci[0], ci[1]) if ci else None, p_value, details)


@dataclass(frozen=True)
class Result:
    """The outcome of one analysis of one model. `unscored` says why a metric has no value."""

    name: str
    metrics: dict[str, Metric]
    items: list[Row] = field(default_factory=list, repr=False)
    arrays: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    checksums: dict[str, str] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    unscored: dict[str, str] = field(default_factory=dict)


def why_unscored(name: str, unscored: Mapping[str, str]) -> str:
    """An analysis that does not apply cannot list all the metrics that it would have had."""
    kind = name.removeprefix("starter/").replace("fairness/", "toxicity/").partition("/")[0]
    kin = (reason for other, reason in unscored.items() if other.removeprefix("starter/").startswith(f"{kind}/"))
    return unscored.get(name) or next((reason for reason in kin if reason.startswith(NOT_APPLICABLE)), "not run")


@dataclass(frozen=True)
class RunLabel:
    """Where a run stands in a study's grid."""

    command: str
    model: str
    debias: str
    corpus: str
    seed: int

    @property
    def stages(self) -> list[str]:
        """What the model has been through: its method, then its corpus."""
        return [name for name in (self.debias, self.corpus) if name != "none"]

    @property
    def name(self) -> str:
        return f"{self.model} ({', '.join([*self.stages, f'seed {self.seed}'])})" if self.stages else self.model


@dataclass(frozen=True)
class Run:
    """The content of `results.json`. `untouched` holds the scores of the model that training started from."""

    run: RunLabel
    metrics: dict[str, Metric]
    provenance: dict[str, Any] = field(repr=False)
    untouched: dict[str, Metric] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    unscored: dict[str, str] = field(default_factory=dict, repr=False)
