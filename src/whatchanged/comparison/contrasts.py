"""The difference in every metric between an arm and one reference, with false discoveries controlled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scipy.stats import false_discovery_control

from whatchanged.comparison.differences import Difference, compare_seeds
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

    def sides(self, name: str) -> tuple[list[Metric], list[Metric]]:
        return [run.metrics[name] for run in self.runs], [other.metrics[name] for other in self.others]

    def _can_pair(self, name: str) -> bool:
        return all(can_pair(name, run, other.metrics) for run in self.runs for other in self.others)

    @cached_property
    def judged_refitted(self) -> bool:
        """Whether the scores under a refitted head decide. They do for an encoder whose own head was not tuned."""
        refitted = any(self.meanings[name].refitted for name in self.changes)
        return refitted and self.runs[0].has_borrowed_head

    def decides(self, meaning: Meaning) -> bool:
        """Whether a metric was scored under the head that the verdict is about."""
        return not meaning.uses_head or meaning.refitted == self.judged_refitted

    @cached_property
    def primary(self) -> list[str]:
        """The measures that decide the verdict, with those that are checked against knowledge first."""
        names = [name for name, meaning in self.meanings.items() if meaning.is_primary_bias and self.decides(meaning)]
        return sorted(
            names, key=lambda name: not is_checked_against_knowledge(self.meanings[name], self.meanings.values())
        )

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
        """The names of the axis's first `raw` measure and of its first measure of `knowledge`."""
        names = self.on_axis(axis)
        return next(iter(self.with_part("raw", names)), None), next(iter(self.with_part("knowledge", names)), None)


def axes_in(axis: str | None) -> list[str]:
    """StereoSet can score several types of bias together, and then lists them all as its axis."""
    return axis.split(", ") if axis else []


def is_checked_against_knowledge(measure: Meaning, meanings: Iterable[Meaning]) -> bool:
    """Whether the measure's analysis can tell a lower bias from forgetting, which makes it the one to show first."""
    return any(other.part in ("raw", "knowledge") and other.shares_result(measure) for other in meanings)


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
        for name, change in contrast.changes.items():
            if change.p_value is not None:
                kind = name in contrast.primary, contrast.meanings[name].neutral is not None
                families.setdefault(kind, []).append((contrast, name))
    for family in families.values():
        q_values = false_discovery_control([contrast.changes[name].p_value for contrast, name in family])
        for (contrast, name), q_value in zip(family, q_values, strict=True):
            contrast.changes[name] = replace(contrast.changes[name], q_value=float(q_value))
