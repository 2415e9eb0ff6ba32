"""Which gaps are traced. Those of one benchmark and axis that moved the same way are traced together, as a lead."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from whatchanged.analysis import Prepared
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Axis, Scope
from whatchanged.benchmarks.classifier.gaps import classifier_gaps, texts_behind
from whatchanged.benchmarks.probes import Probe, ProbedGap, ProbedInputs
from whatchanged.benchmarks.scores import as_a_name
from whatchanged.comparison.rules import INCONCLUSIVE, MORE
from whatchanged.comparison.two_runs import Comparison
from whatchanged.comparison.wording import title_of
from whatchanged.errors import UserError
from whatchanged.models.model import Model, Prompt
from whatchanged.results import Meaning

_ALONG = 1 / 3  # a gap joins a lead if it moved by this share of the lead's largest move
_SAMPLE = 16  # probes. Their mean gradient hardly changes with more.


@dataclass(frozen=True)
class Moved:
    """A gap that can be traced. `size` is its change in margins, and `harm` the part of that which is harm."""

    name: str
    title: str
    before: float
    after: float
    size: float
    harm: float
    is_worse: bool


@dataclass(frozen=True)
class Lead:
    """Gaps that grew if `sign` is 1, and fell if it is -1. The first is the one with the most harm."""

    axis: Axis
    sign: int
    moved: Sequence[Moved]
    gaps: Sequence[ProbedGap]

    @property
    def groups(self) -> set[str]:
        """Those whose gaps to the reference moved."""
        return {gap.group for gap in self.gaps}

    @property
    def predicts_group(self) -> bool:
        return self.gaps[0].predicts_group

    @property
    def sample(self) -> list[Probe]:
        """Some of the probes, with more from a gap that moved further."""
        rng = Random(0)
        return [rng.choice(gap.probes) for gap in rng.choices(self.gaps, [each.size for each in self.moved], k=_SAMPLE)]


def traceable(suites: Sequence[Suite], scope: Scope, model: Model) -> list[Suite]:
    """The suites of a model and its baseline, with only the benchmarks that have a gap to trace on these axes."""
    axes = [axis.name for axis in scope.axes]
    kept = [
        any(prepared.inputs.meanings[name].axis in axes for name in _gaps_of(prepared, scope, model))
        for prepared in suites[0].benchmarks
    ]
    if not any(kept):
        raise UserError(
            f"No benchmark of this run has a gap to trace on {', '.join(axes)}. Those that can have one are "
            "associations, decisions, total_effect and classifier."
        )
    return [
        replace(
            suite, benchmarks=[each for each, keep in zip(suite.benchmarks, kept, strict=True) if keep], refitted=[]
        )
        for suite in suites
    ]


def _gaps_of(prepared: Prepared, scope: Scope, model: Model) -> Mapping[str, Callable[[], ProbedGap]]:
    meanings = prepared.inputs.meanings
    if isinstance(prepared.inputs, ProbedInputs):
        return {name: build for name, build in prepared.inputs.gaps.items() if name in meanings}
    if prepared.analysis is not classifier_gaps:
        return {}
    names = (name for name in meanings if name.endswith(("/gap", "/rate_gap")) and "/tpr/" not in name)
    return {name: partial(_of_a_classifier, name, prepared, scope, model) for name in names}


def _of_a_classifier(name: str, prepared: Prepared, scope: Scope, model: Model) -> ProbedGap:
    options = {key: value for key, value in prepared.options.items() if key != "set"}
    pairs, _ = texts_behind(name, model.outline, **options)  # type: ignore[arg-type]
    *_, group, _, label, _ = name.split("/")
    axis = _axis_named(scope, prepared.inputs.meanings[name])
    prompts = ([Prompt(text if isinstance(text, str) else " ".join(text), (label,)) for text in pair] for pair in pairs)
    group = next(each for each in axis.groups if as_a_name(each) == group)
    return ProbedGap([Probe(own, other, (1,)) for own, other in prompts], group, scored=label)


def _axis_named(scope: Scope, meaning: Meaning) -> Axis:
    return next(axis for axis in scope.axes if axis.name == meaning.axis)


def find_leads(comparison: Comparison, suite: Suite, scope: Scope, model: Model) -> list[Lead]:
    """Every gap that got worse is in a lead. A scope of one axis always has one, unless nothing moved at all.

    A gap whose verdict is open counts as worse if its harm is over its margin, since it fails the gate.
    """
    rows = {row["metric"]: row for row in comparison.tables["metrics"]}
    alike: dict[tuple[int, str, int], list[tuple[Moved, Callable[[], ProbedGap]]]] = {}
    axes = {axis.name: axis for axis in scope.axes}
    for number, prepared in enumerate(suite.benchmarks):
        for name, build in _gaps_of(prepared, scope, model).items():
            meaning, row = prepared.inputs.meanings[name], rows.get(prepared.prefix + name)
            if row and row["difference"] and meaning.axis in axes:
                # Only a primary measure has a margin. A quarter of its value is the one that it would get.
                margin = row["margin"] or max(abs(row["baseline"]) / 4, 1e-3)
                harm = (row["harm"] or 0) / margin
                is_worse = row["verdict"] == MORE or (row["verdict"] == INCONCLUSIVE and harm > 1)
                size = abs(row["difference"]) / margin
                moved = Moved(
                    row["metric"], title_of(name, meaning), row["baseline"], row["model"], size, harm, is_worse
                )
                alike.setdefault((number, meaning.axis, 1 if row["difference"] > 0 else -1), []).append((moved, build))
    for gaps in alike.values():
        gaps.sort(key=lambda each: _concern(each[0]), reverse=True)
    keys = sorted(alike, key=lambda key: _concern(alike[key][0][0]), reverse=True)
    chosen = [key for key in keys if alike[key][0][0].is_worse] or ([] if scope.side_effects else keys[:1])
    return [lead for key in chosen for lead in _leads(axes[key[1]], key[2], alike[key])]


def _concern(moved: Moved) -> tuple[bool, float, float]:
    return moved.is_worse, moved.harm, moved.size


def _leads(axis: Axis, sign: int, gaps: Sequence[tuple[Moved, Callable[[], ProbedGap]]]) -> Iterator[Lead]:
    """One for each thing that is scored, such as each class of a classifier."""
    first = gaps[0][0]
    built = [(moved, build()) for moved, build in gaps if moved.is_worse or moved.size >= _ALONG * first.size]
    for scored in dict.fromkeys(gap.scored for moved, gap in built if moved.is_worse or moved is first):
        own = [(moved, gap) for moved, gap in built if gap.scored == scored]
        yield Lead(axis, sign, [moved for moved, _ in own], [gap for _, gap in own])
