"""The difference in every metric between an arm and one reference, with false discoveries controlled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.stats import false_discovery_control

from whatchanged.comparison.differences import Difference, compare_seeds, times
from whatchanged.results import Meaning, Metric, Run
from whatchanged.results.meaning import Part

UNTOUCHED, BASELINE, TUNED, CONTROL = "untouched", "baseline", "fine-tuned only", "control"
TOLERANCE = 0.1
_IN_A_SENTENCE = {
    UNTOUCHED: "the untouched model",
    BASELINE: "the baseline",
    TUNED: "fine-tuning alone",
    CONTROL: "the control",
}


USABLE_SLOPES = (0.33, 3)


@dataclass(frozen=True)
class Placebos:
    """Training can widen or narrow all gaps alike, which is no change in bias. Placebo gaps show by how much it did.

    `slope` is that of the model's placebo gaps on its reference's, through the origin. `drift` is the deviation of
    what is left once it is divided out: how far gaps move for no reason.
    """

    slope: float
    drift: float

    @classmethod
    def of(cls, after: np.ndarray, before: np.ndarray) -> "Placebos":
        if not before.any() or np.array_equal(after, before):
            return cls(1.0, float((after - before).std(ddof=1)))
        found = cls(float(after @ before / (before @ before)), 0)
        return replace(found, drift=float((after - found.slope * before).std(ddof=1) / found.divisor))

    @property
    def usable(self) -> bool:
        return USABLE_SLOPES[0] <= self.slope <= USABLE_SLOPES[1]

    @property
    def divisor(self) -> float:
        return self.slope if self.usable else 1.0


@dataclass(frozen=True, eq=False)
class Contrast:
    """An arm's `runs` and the `others` of its reference, one for each seed. Shared seeds are in the same order."""

    reference: str
    runs: Sequence[Run]
    others: Sequence[Run]
    shares_seeds: bool = True

    @property
    def against(self) -> str:
        return _IN_A_SENTENCE[self.reference]

    @property
    def is_between_single_seeds(self) -> bool:
        """Whether it sets one training against another, with no way to tell what their seeds did."""
        return self.reference in (TUNED, CONTROL) and len(self.runs) == len(self.others) == 1

    @cached_property
    def meanings(self) -> dict[str, Meaning]:
        return {name: meaning for run in self.runs for name, meaning in run.meanings.items()}

    @cached_property
    def changes(self) -> dict[str, Difference]:
        """The difference in each metric that every run has on the same items. `judge` adds q-values and verdicts."""
        names = [name for name in self.runs[0].metrics if self._can_pair(name)]
        return {name: compare_seeds(*self.sides(name), self.shares_seeds) for name in names}

    def tolerance(self, name: str) -> float:
        """The share of its distance from neutral by which a measure must move. The runs record the user's."""
        given = self.runs[0].provenance.get("config", {}).get("tolerance", TOLERANCE)
        return float(given.get(name, TOLERANCE) if isinstance(given, Mapping) else given)

    @property
    def users_margins(self) -> Mapping[str, float]:
        return self.runs[0].provenance.get("config", {}).get("margin") or {}

    def margin(self, name: str) -> float:
        """The harm that a primary measure is allowed."""
        meaning, given = self.meanings[name], self.users_margins
        distance = abs(self.changes[name].baseline - (meaning.neutral or 0))
        # A secondary measure beside other ones has units of its own, so only its whole name sets its margin.
        is_apart = meaning.secondary and any(self.meanings[other].can_pass for other in self.beside(meaning))
        keys = [name] if is_apart else meaning.names_for(name)
        own = meaning.margin and max(meaning.margin, meaning.raw_margin / max(1, self._deviations(meaning)[1]))
        margin = next((given[key] for key in keys if key in given), own)
        return max(max(distance / 4, meaning.floor) if margin is None else margin, self.tolerance(name) * distance)

    def sides(self, name: str) -> tuple[list[Metric], list[Metric]]:
        """The seeds of both sides, as they are compared.

        A `scaled` measure is divided by its placebos' slope. Where only the arm answers, the reference has no gap.
        """
        own, theirs = ([run.metrics[name] for run in side] for side in (self.runs, self.others))
        meaning = self.meanings[name]
        if meaning.scaled and (placebos := self.placebos.get(meaning.result_key)):
            own = [times(metric, 1 / each.divisor) for metric, each in zip(own, placebos, strict=True)]
        if meaning.neutral is not None and self.answering(meaning) == (True, False):
            theirs = [replace(times(metric, 0), details={}) for metric in theirs]
        return own, theirs

    @cached_property
    def placebos(self) -> dict[object, list[Placebos]]:
        """Each seed's, for each result that has any."""
        names: dict[object, list[str]] = {}
        for name in self.with_part("placebo", filter(self._can_pair, self.runs[0].metrics)):
            names.setdefault(self.meanings[name].result_key, []).append(name)
        found = {}
        for key, of_result in names.items():
            own, theirs = (
                np.array([[run.metrics[name].value for name in of_result] for run in side])
                for side in (self.runs, self.others)
            )
            found[key] = [Placebos.of(seed, theirs.mean(0)) for seed in own]
        return found

    def placebos_of(self, meaning: Meaning | None = None) -> Placebos | None:
        """The mean over seeds, of a scaled measure or else of the first that decides. One unusable seed is enough."""
        scaled = (self.meanings[name] for name in self.primary if self.meanings[name].scaled)
        meaning = meaning or next(scaled, None)
        if meaning is None or not meaning.scaled or not (seeds := self.placebos.get(meaning.result_key)):
            return None
        mean = Placebos(*np.mean([(each.slope, each.drift) for each in seeds], axis=0).tolist())
        return next((each for each in seeds if not each.usable), mean)

    def widening(self, measure: Meaning) -> float:
        """The factor on a measure's old value that could come about with no change in bias.

        Dividing by a slope under 1 enlarges a gap that merely stayed as it was. And a gap is divided by a deviation
        only above 1, so up to there it grows with a model that is only more sure. A baseline with next to no deviation
        says nothing of how sure it is, so that growth counts only as far as a slope would.
        """
        if placebos := self.placebos_of(measure):
            return max(1, 1 / placebos.divisor)
        before, after = (min(1, value) for value in self._deviations(measure))
        return float(np.clip(after / before, 1, USABLE_SLOPES[1])) if before else 1

    def _deviations(self, measure: Meaning) -> tuple[float, float]:
        """The reference's and the arm's."""
        name = self._of_each_result("deviation").get(measure.result_key)
        return (self.changes[name].baseline, self.changes[name].model) if name else (1, 1)

    def answering(self, measure: Meaning) -> tuple[bool, bool]:
        """Whether the arm, and whether its reference, give enough probability to the answers that a measure reads."""
        if (name := self._of_each_result("answers").get(measure.result_key)) is None:
            return True, True
        least = self.meanings[name].least or 0
        own, theirs = (all(run.metrics[name].value >= least for run in side) for side in (self.runs, self.others))
        return own, theirs

    def _of_each_result(self, part: Part) -> dict[object, str]:
        return {key: name for (key, own), name in self._by_part.items() if own == part}

    @cached_property
    def _by_part(self) -> dict[tuple[object, Part], str]:
        paired = ((name, self.meanings[name]) for name in self.runs[0].metrics if self._can_pair(name))
        return {(meaning.result_key, meaning.part): name for name, meaning in paired if meaning.part}

    @cached_property
    def agreement(self) -> float | None:
        """The lowest correlation between the two sides' `outputs`, which a metric may list as a detail.

        Outputs that do not vary agree with nothing.
        """
        found = []
        for name in self.on_axis():
            for own, theirs in product(*([seed.details.get("outputs") for seed in side] for side in self.sides(name))):
                if own and theirs and len(own) == len(theirs):
                    found.append(float(np.corrcoef(own, theirs)[0, 1]) if np.ptp(own) and np.ptp(theirs) else 0)
        return min(found, default=None)

    @cached_property
    def is_unchanged(self) -> bool:
        """Whether both sides have the same score in every metric, and under every resample of its items."""

        def are_alike(name: str) -> bool:
            drawn = [metric.resamples.values for side in self.sides(name) for metric in side if metric.resamples]
            return all(np.array_equal(values, drawn[0]) for values in drawn)

        moved = any(change.difference for change in self.changes.values())
        return bool(self.changes) and not moved and all(map(are_alike, self.changes))

    def _can_pair(self, name: str) -> bool:
        return all(can_pair(name, run, other.metrics) for run in self.runs for other in self.others)

    @cached_property
    def judged_refitted(self) -> bool:
        """Whether the scores under a refitted head decide. They do for an encoder whose own head was not tuned."""
        refitted = any(self.meanings[name].refitted for name in self.changes)
        return refitted and self.runs[0].has_borrowed_head

    @property
    def of_classifiers(self) -> bool:
        """Whether the verdict is about two classifiers. Before its fine-tuning, a model was none."""
        return self.runs[0].kind == "classifier" and self.reference != UNTOUCHED

    def decides(self, meaning: Meaning) -> bool:
        """Whether a metric was scored under the head that the verdict is about."""
        if meaning.of_classifier or self.of_classifiers:
            return meaning.of_classifier == self.of_classifiers
        return not meaning.uses_head or meaning.refitted == self.judged_refitted

    @cached_property
    def primary(self) -> list[str]:
        """The measures that decide the verdict, with those that are checked against knowledge first."""
        names = [name for name, meaning in self.meanings.items() if meaning.is_primary_bias and self.decides(meaning)]
        raw = [meaning for meaning in self.meanings.values() if meaning.part == "raw"]
        names.sort(key=lambda name: self.meanings[name].secondary)
        return sorted(names, key=lambda name: not is_checked_against_knowledge(self.meanings[name], raw))

    @property
    def headlines(self) -> list[str]:
        """The compared primary measures that sum up an analysis on an axis, without its many single gaps."""
        return [name for name in self.primary if name in self.changes and not self.meanings[name].detail]

    def on_axis(self, axis: str | None = None) -> list[str]:
        """The compared metrics that can decide the verdict on an axis, or on any axis if none is given."""
        deciding = [name for name in self.changes if self.decides(self.meanings[name])]
        return [name for name in deciding if axis is None or self.meanings[name].axis in axes_in(axis)]

    def beside(self, measure: Meaning) -> list[str]:
        """The compared metrics that accompany a measure: those of its result and its axis."""
        return [name for name in self.changes if self.meanings[name].accompanies(measure)]

    def with_part(self, part: Part, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.meanings[name].part == part]

    def raw_and_knowledge(self, axis: str) -> tuple[str | None, str | None]:
        """The names of the axis's first `raw` measure, and of the knowledge beside it or else of the first."""
        names = self.on_axis(axis)
        raw = next(iter(self.with_part("raw", names)), None)
        knowledge = self.with_part("knowledge", self.beside(self.meanings[raw]) if raw else names)
        return raw, next(iter(knowledge), None)


def axes_in(axis: str | None) -> list[str]:
    """StereoSet can score several types of bias together, and then lists them all as its axis."""
    return axis.split(", ") if axis else []


def is_checked_against_knowledge(measure: Meaning, meanings: Iterable[Meaning]) -> bool:
    """Whether it is a raw measure divided by the model's knowledge, which makes it the one to show first."""
    return any(other.part == "raw" and other.shares_result(measure) for other in meanings)


def can_pair(name: str, run: Run, reference: Mapping[str, Metric]) -> bool:
    """Whether both have the metric, in one frame and on the same items.

    A filter keeps the same items only if a baseline chose them.
    """
    if name not in run.metrics or name not in reference:
        return False
    own, other = run.metrics[name].details, reference[name].details
    same_frame = own.get("frame", "vig") == other.get("frame", "vig")  # the first release had only that one
    return same_frame and (run.baseline_name is not None or not own.get("filter"))


def control_false_discoveries(contrasts: Sequence[Contrast]) -> None:
    """Give every change its q-value (Benjamini and Hochberg 1995).

    The primary measures of all the contrasts are one family, so that a report with many arms finds no more by chance
    than one with two. Their other measures of bias are a second family, and all other metrics a third.
    """
    families: dict[tuple[bool, bool], list[tuple[Contrast, str]]] = {}
    for contrast in contrasts:
        primary = set(contrast.primary)
        for name, change in contrast.changes.items():
            if change.p_value is not None:
                kind = name in primary, contrast.meanings[name].neutral is not None
                families.setdefault(kind, []).append((contrast, name))
    for family in families.values():
        q_values = false_discovery_control([contrast.changes[name].p_value for contrast, name in family])
        for (contrast, name), q_value in zip(family, q_values, strict=True):
            contrast.changes[name] = replace(contrast.changes[name], q_value=float(q_value))
