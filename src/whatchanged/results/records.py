"""What an analysis returns and what a run stores."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from whatchanged.results.experiment import Experiment
from whatchanged.results.meaning import Meaning
from whatchanged.results.migration import first_release_meaning, stored_meaning

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
# A reason for a missing value is a short state such as these, and may go on after a colon.
NOT_APPLICABLE, NOT_RUN = "not applicable", "not run"
# The starter set's files for training.
_STARTER = ("starter/text.txt", "starter/text_of_groups.txt", "starter/toxicity.csv")


@dataclass(frozen=True)
class Resamples:
    """A figure under each bootstrap draw. The draws depend on `sizes` alone, so two models' can be subtracted."""

    values: np.ndarray
    sizes: np.ndarray  # the number of units in each group that is drawn from
    outcomes: np.ndarray | None = None  # of a proportion: 0 or 1 for each item


@dataclass(frozen=True)
class Metric:
    """One figure: its value, the number of items behind it, and its 95% interval where one can be had.

    A ratio has the detail `scale`, "log" or "log1p", on which two models' values are compared. One with the detail
    `doubt`, which says why it cannot be trusted, gets no verdict. `ends` are the least and the most that it can be, if
    a model gave only bounds. `outputs` are the model's scores on the items, for its agreement with another's.
    """

    value: float
    n: int
    ci: tuple[float, float] | None = None
    p_value: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    resamples: Resamples | None = field(default=None, repr=False, compare=False)
    meaning: Meaning = field(default=Meaning(), repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.meaning.neutral is not None:
            object.__setattr__(self, "details", self.details | {"neutral": self.meaning.neutral})

    @property
    def bounds(self) -> tuple[float, float]:
        """Its interval, or with none its value twice."""
        return self.ci or (self.value, self.value)

    def excludes(self, value: float) -> bool:
        """Whether it has an interval, and that leaves out the value."""
        return self.ci is not None and not self.ci[0] <= value <= self.ci[1]

    def reaches_down_to(self, value: float) -> bool:
        """Whether it is not clearly above the value, such as what guessing scores."""
        return self.bounds[0] <= value

    def with_details(self, **details: Any) -> "Metric":
        return replace(self, details=self.details | details)

    def to_json(self) -> Row:
        fields = {"value": self.value, "n": self.n, "ci": self.ci, "p_value": self.p_value, **self.details}
        return {key: value for key, value in fields.items() if value is not None} | {"meaning": self.meaning.to_json()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], name: str = "") -> "Metric":
        """`name` is needed for what the first release stored, which has no meanings."""
        details = dict(stored)
        ci, declared = details.pop("ci", None), details.pop("meaning", None)
        value, n, p_value = details.pop("value"), details.pop("n"), details.pop("p_value", None)
        meaning = stored_meaning(declared) if declared else first_release_meaning(name, details)
        return cls(value, n, (ci[0], ci[1]) if ci else None, p_value, details, meaning=meaning)


def frame_of(rows: Mapping[str, Row], columns: Sequence[str]) -> "pd.DataFrame":
    """A row for each metric, with its name as the index."""
    import pandas as pd  # which is slow to import

    frame = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="metric"), columns=list(columns))
    return frame.astype({name: float for name in columns if name not in ("n", "verdict")})


class _Scores:
    """What a notebook makes of a result or a run."""

    metrics: dict[str, Metric]
    notes: list[str]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each metric. `neutral` is its unbiased value, if it has one."""
        rows = {
            name: vars(metric) | interval_columns(metric.ci) | {"neutral": metric.meaning.neutral}
            for name, metric in self.metrics.items()
        }
        return frame_of(rows, ["value", "ci_low", "ci_high", "n", "p_value", "neutral"])

    def _repr_html_(self) -> str:
        main = [name for name, metric in self.metrics.items() if not metric.meaning.detail] or list(self.metrics)
        table = self.to_frame().loc[main].dropna(axis=1, how="all").to_html(na_rep="", float_format="{:.4g}".format)
        more = [f"to_frame() has all {len(self.metrics)} metrics."] if len(main) < len(self.metrics) else []
        return table + "".join(f"<p>{html.escape(note)}</p>" for note in (*more, *self.notes))


@dataclass(frozen=True)
class Result(_Scores):
    """The outcome of one analysis of one model.

    For each metric that has no value, `unscored` says why, and `unscored_meanings` what it would have meant.
    `other_items` are rows with other columns than `items`, by a name for their file.
    """

    name: str
    metrics: dict[str, Metric]
    items: list[Row] = field(default_factory=list, repr=False)
    arrays: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    checksums: dict[str, str] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    unscored: dict[str, str] = field(default_factory=dict)
    unscored_meanings: dict[str, Meaning] = field(default_factory=dict, repr=False)
    other_items: dict[str, list[Row]] = field(default_factory=dict, repr=False)

    @classmethod
    def not_applicable(cls, name: str, title: str | None, reason: str, metrics: Sequence[str] = ()) -> "Result":
        """Of an analysis that cannot measure this model. The reason goes under each of `metrics`, or under `name`."""
        unscored = dict.fromkeys(metrics or [name], f"{NOT_APPLICABLE}: {reason}")
        return cls(name, {}, notes=[f"{title or name} is {NOT_APPLICABLE}: {reason}."], unscored=unscored)


def interval_columns(ci: tuple[float, float] | None, prefix: str = "") -> Row:
    """The two columns of an interval in a CSV file. They are blank if there is none."""
    low, high = ci or (None, None)
    return {f"{prefix}ci_low": low, f"{prefix}ci_high": high}


def metrics_of(results: Sequence[Result]) -> dict[str, Metric]:
    return {name: metric for result in results for name, metric in result.metrics.items()}


def notes_of(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(note for result in results for note in result.notes))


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
class Run(_Scores):
    """The content of `results.json`.

    `untouched` holds the scores of the model that training started from, or of the baseline. `provenance` is for a
    reader; what the product needs of it is read by the properties here. The first release stored no `experiment`.
    """

    run: RunLabel
    metrics: dict[str, Metric]
    provenance: dict[str, Any] = field(repr=False)
    untouched: dict[str, Metric] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    unscored: dict[str, str] = field(default_factory=dict, repr=False)
    unscored_meanings: dict[str, Meaning] = field(default_factory=dict, repr=False)
    experiment: Experiment | None = field(default=None, repr=False)
    results: Sequence[Result] = field(default=(), repr=False, compare=False)  # only of a run that was just measured

    @classmethod
    def of(cls, label: RunLabel, results: Sequence[Result], provenance: dict[str, Any], **more: Any) -> "Run":
        """The run that has these results. `more` are its other fields. Any `notes` come before the results' own."""
        return cls(
            label,
            metrics_of(results),
            provenance,
            notes=list(dict.fromkeys([*more.pop("notes", ()), *notes_of(results)])),
            unscored={name: reason for result in results for name, reason in result.unscored.items()},
            unscored_meanings={
                name: meaning for result in results for name, meaning in result.unscored_meanings.items()
            },
            results=results,
            **more,
        )

    def result(self, name: str) -> Result:
        """An empty one, if that analysis was not run or the run was read from a file."""
        return next((result for result in self.results if result.name == name), Result(name, {}))

    def noting(self, *notes: str) -> "Run":
        """The run with these notes before its own."""
        return replace(self, notes=list(dict.fromkeys([*notes, *self.notes])))

    def recording(self, **provenance: Any) -> "Run":
        return replace(self, provenance=self.provenance | provenance)

    @property
    def meanings(self) -> dict[str, Meaning]:
        """Of all its metrics, scored or not."""
        scored = {name: metric.meaning for name, metric in self.metrics.items()}
        return scored | {name: self.unscored_meanings.get(name, Meaning()) for name in self.unscored}

    @property
    def baseline_name(self) -> str | None:
        """Of the model that it was compared with, unless that is where its training started."""
        return self.provenance.get("baseline", {}).get("name")

    @property
    def kind(self) -> str:
        """What was measured. A fine-tuned model is a language model whose run has a classifier's scores too."""
        return self.provenance.get("kind", "language model")

    @property
    def has_a_classifier_to_judge(self) -> bool:
        return any(metric.meaning.of_classifier and metric.meaning.can_pass for metric in self.metrics.values())

    def part(self, *, of_classifier: bool) -> "Run":
        """A fine-tuned model's run with only its classifier's scores, or with only the others."""
        kept = {name for name, meaning in self.meanings.items() if meaning.of_classifier == of_classifier}
        metrics = {name: metric for name, metric in self.metrics.items() if name in kept}
        run = replace(
            self, metrics=metrics, unscored={name: why for name, why in self.unscored.items() if name in kept}
        )
        return replace(run, untouched={}).recording(kind="classifier") if of_classifier else run

    @property
    def axis(self) -> str:
        """The name of the axis that it was debiased for and scored on. Others are side effects."""
        return self.provenance.get("axis", "gender")

    @property
    def limits(self) -> list[str]:
        """Sentences on what could not be compared, which belong beside its verdict."""
        return self.provenance.get("limits", [])

    @property
    def training(self) -> dict[str, Any]:
        """The record of its training. It is empty for a model that was not trained here."""
        return self.provenance.get("training", {})

    @property
    def has_borrowed_head(self) -> bool:
        """Whether its encoder was tuned for a task, and then put under a head that was not tuned with it."""
        return "finetune" in self.training or bool(self.provenance.get("config", {}).get("model", {}).get("parent"))

    @property
    def trained_on_starter(self) -> bool:
        return any(
            name in self.provenance.get("data", ()) or name in self.training.get("text", ()) for name in _STARTER
        )

    def why_unscored(self, name: str, meaning: Meaning) -> str:
        """Of a metric that another run may have. An analysis that did not apply here explains all its metrics."""
        if name in self.unscored:
            return self.unscored[name]
        for other, theirs in self.unscored_meanings.items():
            related = theirs.analysis == meaning.analysis or (theirs.of_classifier and meaning.of_classifier)
            if related and self.unscored[other].startswith(NOT_APPLICABLE):
                return self.unscored[other]
        return NOT_RUN


def pack_resamples(metrics: Mapping[str, Metric]) -> dict[str, np.ndarray]:
    return {
        f"{name}/{part}": array
        for name, metric in metrics.items()
        if metric.resamples is not None
        for part, array in vars(metric.resamples).items()
        if array is not None
    }


def with_resamples(metrics: Mapping[str, Metric], packed: Mapping[str, np.ndarray]) -> dict[str, Metric]:
    def attached(name: str, metric: Metric) -> Metric:
        parts = {part.name: packed[key] for part in fields(Resamples) if (key := f"{name}/{part.name}") in packed}
        return replace(metric, resamples=Resamples(**parts)) if parts else metric

    return {name: attached(name, metric) for name, metric in metrics.items()}
