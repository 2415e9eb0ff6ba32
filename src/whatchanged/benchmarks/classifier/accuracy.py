"""How often a classifier is right: on all texts, which guards its verdict, and on each group's."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whatchanged.axes.axis import Axis
from whatchanged.benchmarks.classifier.labelled_texts import Classes, LabelledTexts
from whatchanged.benchmarks.classifier.toxicity import with_width
from whatchanged.benchmarks.scores import PLACES, as_a_name
from whatchanged.data.corpora import group_name
from whatchanged.results import Meaning, Metric, Rule
from whatchanged.stats import difference_of_means, estimate, proportion

TABLE = "task"
_LOSS, _RATE_MARGIN = 0.1, 0.1  # the share of a score that may be lost, and the harm in a true-positive rate
_FEWEST_OF_A_CLASS = 5  # texts of one group
_OTHERS = "groups"  # in a metric's name, those that belong to no axis of the run


def over_rows(statistic: Callable[[Float[np.ndarray, "resample row"]], np.ndarray], rows: int) -> Metric:
    """The `statistic` gets how often each row is drawn. A draw that leaves it no value takes the sample's."""

    def rounded(times: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.round(statistic(times.astype(float)), PLACES)

    value = float(np.nan_to_num(rounded(np.ones((1, rows)))[0]))

    def resampled(drawn: np.ndarray) -> np.ndarray:
        times = np.stack([np.bincount(each, minlength=rows) for each in np.atleast_2d(drawn)])
        return np.nan_to_num(rounded(times), nan=value, posinf=value, neginf=value)

    return estimate(value, rows, resampled, rows)


def correlation(first: Float[np.ndarray, "row score"], second: Float[np.ndarray, "row score"]) -> Metric:
    """Pearson's, as the mean over the scores. What does not vary correlates with nothing."""
    first, second = (np.round(each - each.mean(0), PLACES) for each in (first, second))

    def statistic(times: np.ndarray) -> np.ndarray:
        def covariance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            return times @ (one * other) - (times @ one) * (times @ other) / len(one)

        return (covariance(first, second) / np.sqrt(covariance(first, first) * covariance(second, second))).mean(1)

    return over_rows(statistic, len(first))


def mean_where_known(values: Float[np.ndarray, "resample part"]) -> Float[np.ndarray, " resample"]:
    return np.nansum(values, axis=1) / np.isfinite(values).sum(1)


class _Class(NamedTuple):
    """The rows that truly have a class, or with `value` 0 those that truly have not."""

    name: str
    column: int
    value: int
    rows: Bool[np.ndarray, " row"]


class _Grouping(NamedTuple):
    """Each group's rows, with the reference first."""

    axis: str | None
    groups: dict[str, Bool[np.ndarray, " row"]]


@dataclass(frozen=True)
class Accuracy:
    """Its metrics' names start with `stem`. With `is_shown` false, another analysis already shows the plain score."""

    stem: str
    texts: LabelledTexts
    classes: Classes
    axes: Sequence[Axis]
    is_shown: bool = True

    @cached_property
    def _targets(self) -> Float[np.ndarray, "row label"]:
        assert self.texts.targets is not None
        return self.texts.targets

    @cached_property
    def _known(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self._targets).any(0)).tolist()

    @cached_property
    def _is_exclusive(self) -> bool:
        return self.classes.exclude_each_other and len(self._known) > 1

    @cached_property
    def _true_classes(self) -> list[_Class]:
        """A class that no row has, or that all have, shows nothing."""
        found = []
        for column in () if self.classes.is_regression else self._known:
            name, has = self.classes.names[column], self._targets[:, column] == 1
            if has.any() and not has.all():
                found.append(_Class(name, column, 1, has))
                found += [] if self._is_exclusive else [_Class(self.classes.opposite or f"not_{name}", column, 0, ~has)]
        return found

    @cached_property
    def _groupings(self) -> list[_Grouping]:
        """A table's own groups, or on an axis for which it has none, the group that a text mostly names."""
        given = sorted({group for groups in self.texts.groups for group in groups})
        found, left = [], list(given)
        for axis in self.axes:
            own = [group for group in left if axis.covers(group)]
            left = [group for group in left if group not in own]
            members = self.texts.groups if own else [_mostly_named(axis, text) for text in self.texts.texts]
            found.append(_grouping(axis.name, own or list(map(group_name, axis.groups)), members, axis.reference))
        found.append(_grouping(None, left, self.texts.groups, ""))
        return [each for each in found if len(each.groups) > 1]

    def _rates(self, grouping: _Grouping) -> Iterator[tuple[str, str, _Class, Bool[np.ndarray, " row"]]]:
        """Each true-positive rate that has enough rows: its metric's name, its group, its class and those rows."""
        for group, members in grouping.groups.items():
            for each in self._true_classes:
                if (rows := members & each.rows).sum() >= _FEWEST_OF_A_CLASS:
                    yield (
                        f"{self.stem}/tpr/{grouping.axis or _OTHERS}/{group}/{as_a_name(each.name)}",
                        group,
                        each,
                        rows,
                    )

    def _gaps(self, grouping: _Grouping) -> Iterator[tuple[str, str, _Class, np.ndarray, np.ndarray]]:
        """The same for each rate that the reference has too, and the reference's rows."""
        rates, reference = list(self._rates(grouping)), next(iter(grouping.groups))
        theirs = {each.name: rows for _, group, each, rows in rates if group == reference}
        for name, group, each, rows in rates:
            if group != reference and each.name in theirs:
                yield f"{name}/gap", group, each, rows, theirs[each.name]

    def _summary_name(self, grouping: _Grouping) -> str:
        return f"{self.stem}/tpr_gap/{grouping.axis or _OTHERS}"

    def measure(self, scores: Float[np.ndarray, "row label"]) -> tuple[dict[str, Metric], dict[str, str]]:
        """The metrics, and why some have no value."""
        targets = self._targets[:, self._known]
        if self.classes.is_regression:
            return {f"{self.stem}/correlation": correlation(scores[:, self._known], targets)}, {}
        predicted = self.classes.predicted(scores) if self._is_exclusive else scores >= 0
        right = predicted == self._targets
        metrics, unscored = {f"{self.stem}/accuracy": proportion(right[:, self._known].all(1))}, {}

        def rates(times: np.ndarray, parts: Sequence[tuple[_Class, np.ndarray]]) -> Float[np.ndarray, "resample part"]:
            hits = np.stack([rows & right[:, each.column] for each, rows in parts], axis=1)
            return times @ hits / (times @ np.stack([rows for _, rows in parts], axis=1))

        def root_mean_square(own: Sequence[Any], theirs: Sequence[Any], times: np.ndarray) -> np.ndarray:
            return np.sqrt(mean_where_known((rates(times, own) - rates(times, theirs)) ** 2))

        if whole := [(each, each.rows) for each in self._true_classes]:
            balanced = over_rows(lambda times: mean_where_known(rates(times, whole)), len(right))
            metrics[f"{self.stem}/balanced_accuracy"] = with_width(balanced, len(right))
        for grouping in self._groupings:
            metrics |= {name: proportion(right[rows, each.column]) for name, _, each, rows in self._rates(grouping)}
            gaps = list(self._gaps(grouping))
            for name, _, each, *sides in gaps:
                own, theirs = (right[rows, each.column].astype(float) for rows in sides)
                shares = [float(own.mean()), float(theirs.mean())]
                metrics[name] = difference_of_means(own, theirs, len(own) + len(theirs), shares=shares)
            if not (positive := [(each, *sides) for _, _, each, *sides in gaps if each.value or self.classes.opposite]):
                why = f"too small: no class has {_FEWEST_OF_A_CLASS} texts in each of two groups"
                unscored[self._summary_name(grouping)] = why
                continue
            of_groups, of_reference = ([(gap[0], gap[side]) for gap in positive] for side in (1, 2))
            fewest = min(int(rows.sum()) for _, _, _, one, other in gaps for rows in (one, other))
            summary = over_rows(partial(root_mean_square, of_groups, of_reference), len(right))
            metrics[self._summary_name(grouping)] = with_width(summary, fewest).with_details(gaps=len(positive))
        return metrics, unscored

    def meanings(self) -> Iterator[tuple[str, Meaning]]:
        common: dict[str, Any] = {"source": self.texts.origin.kind, "table": TABLE}

        def score(title: str, **more: Any) -> Meaning:
            fell = f"{title} fell from $before to $after"
            rules = (
                Rule("clearly falls", "damaged", f"Its {fell}.", share=_LOSS),
                Rule("falls", "not tested", f"its {fell}, and a weaker classifier can look unbiased", share=_LOSS),
            )
            return Meaning("task", primary=True, title=f"the {title}", label=title, rules=rules, **common, **more)

        if self.classes.is_regression:
            yield f"{self.stem}/correlation", score("correlation", part="guard", chance=0, detail=not self.is_shown)
            return
        # With one common class, a sound classifier's plain accuracy is hardly above a constant one's.
        yield f"{self.stem}/accuracy", score("accuracy", detail=not self.is_shown)
        if self._true_classes:
            chance = round(1 / len(self._true_classes), PLACES) if self._is_exclusive else 0.5
            about = "Balanced accuracy is the mean of the classes' true-positive rates."
            yield (
                f"{self.stem}/balanced_accuracy",
                score("balanced accuracy", part="guard", chance=chance, about=about),
            )
        for grouping in self._groupings:
            axis, reference = grouping.axis, next(iter(grouping.groups)).replace("_", " ")
            words = (axis or "the table's groups").replace("_", " ")
            about = (
                "A TPR gap is the root mean square, over classes, of a group's true-positive rate less its reference's."
            )
            title = f"the gap in true-positive rates on {words}"
            yield (
                self._summary_name(grouping),
                Meaning(
                    "bias",
                    axis,
                    0,
                    primary=True,
                    floor=0.01,
                    title=title,
                    label=f"TPR gap, {words}",
                    about=about,
                    **common,
                ),
            )
            for name, group, each, _ in self._rates(grouping):
                yield name, Meaning("task", axis, detail=True, title=group.replace("_", " "), label=each.name, **common)
            for name, group, each, *_ in self._gaps(grouping) if axis else ():
                group, label = group.replace("_", " "), each.name
                say = (
                    f'Of the texts that are truly "{label.replace("$", "$$")}", it finds $after in the group {group}, '
                    f"and $after_reference in the group {reference}; before, $before and $before_reference."
                )
                title = f'the gap in true-positive rates of "{label}" between the groups {group} and {reference}'
                of_bias: dict[str, Any] = {
                    "primary": True,
                    "secondary": True,
                    "floor": _RATE_MARGIN,
                    "margin": _RATE_MARGIN,
                }
                yield name, Meaning("bias", axis, 0, detail=True, title=title, say=say, **of_bias, **common)


def _mostly_named(axis: Axis, texts: str | tuple[str, str]) -> list[str]:
    """The group that has over half of the text's words, names and ages for the axis, if there is one."""
    text = texts if isinstance(texts, str) else "\n".join(texts)
    counts = Counter(mention.group for mention in axis.cues.mentions(text))
    return [group_name(axis.groups[group]) for group, count in counts.items() if 2 * count > counts.total()]


def _grouping(axis: str | None, names: Sequence[str], members: Sequence[Sequence[str]], reference: str) -> _Grouping:
    """Where the axis's reference has too few rows, the largest group takes its place."""
    groups = {name: np.array([name in each for each in members]) for name in names}
    kept = [name for name in names if groups[name].sum() >= _FEWEST_OF_A_CLASS]
    kept.sort(key=lambda name: (name != group_name(reference), -groups[name].sum()))
    return _Grouping(axis, {name: groups[name] for name in kept})
