"""The measures whose change is traced to the weights. Each is a sum of log-probabilities, so it is a set of passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import stats
from torch import Tensor

from whatchanged.benchmarks.total_effect.gender_kept import DEFINITIONAL_PAIRS
from whatchanged.comparison.differences import ALPHA, paired
from whatchanged.interpret.engine.passes import Pass, Read, Tokens, as_tree, by_shape
from whatchanged.interpret.mediation.pair_tokens import Pairs, units_of
from whatchanged.interpret.prompts import Prompts, tokens_of
from whatchanged.models.inference.devices import Batches, download, token_bytes
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.results import Metric
from whatchanged.stats import estimate

LEAST_MOVE = 1e-6
_PROMPTS_PER_TREE = 32  # attention's cost grows with the square of a tree's size
_PASSES_PER_STEP = 1_024  # progress can be saved after each step

Units = Int[np.ndarray, " unit"]
ByUnit = Float[np.ndarray, "*kind unit"]


@dataclass(frozen=True)
class Gap:
    """A unit's value is the sum of its passes' values. The gap is the first group's mean, less the second's if any."""

    title: str
    passes: list[Pass]
    units: Int[np.ndarray, " passes"]
    groups: Sequence[Units]
    prompts: int

    @cached_property
    def steps(self) -> list[Int[np.ndarray, " alike"]]:
        """The indices of the passes, in runs of one shape."""
        alike = by_shape(self.passes)
        return [run[at : at + _PASSES_PER_STEP] for run in alike for at in range(0, len(run), _PASSES_PER_STEP)]

    def batches(
        self, step: int, work: Callable[[list[Pass]], Tensor], model: LanguageModel, batch_size: int, kept: int
    ) -> Iterator[tuple[Units, np.ndarray]]:
        """What `work` gives for each batch of one of the `steps`, as [pass, ...], with the passes' units.

        `work` keeps the activations of `kept` blocks at once. On a CPU, `batch_size` counts each prompt of a tree.
        """
        indices, first = self.steps[step], self.passes[self.steps[step][0]]
        texts = len(set(range(len(first.tokens))) - set(first.parents)) if first.parents else 1
        wanted = type(batch_size)(max(1, batch_size // texts))  # it stays automatic, if it was
        batches = Batches.of(
            wanted, model.device, kept * len(first.tokens) * token_bytes(model.model, len(first.tokens))
        )
        for batch, found in batches.map(lambda at: work([self.passes[index] for index in indices[at]]), len(indices)):
            yield self.units[indices[batch]], download(model.require_finite(found))

    def zeros(self, *kinds: int) -> Float[np.ndarray, "unit *kind"]:
        return np.zeros((sum(map(len, self.groups)), *kinds))

    def of(self, values: ByUnit, *drawn: Int[np.ndarray, "*resample unit"]) -> np.ndarray:
        """The gap. With `drawn`, of each group's units at these indices."""
        chosen = [group[at] for group, at in zip(self.groups, drawn, strict=True)] if drawn else self.groups
        first, *second = (values[..., units].mean(-1) for units in chosen)
        return first - sum(second)

    def metric(self, values: ByUnit) -> Metric:
        """The gap, with an interval that resamples each group's units."""
        return estimate(float(self.of(values)), self.prompts, lambda *at: self.of(values, *at), *map(len, self.groups))

    def half_widths(self, values: ByUnit) -> np.ndarray | None:
        """Of the 95% t intervals of many gaps at once, as Welch (1947) has them. None if a group has one unit."""
        if min(map(len, self.groups)) < 2:
            return None
        variances = [values[..., units].var(-1, ddof=1) / len(units) for units in self.groups]
        spread = sum(each**2 / (len(units) - 1) for each, units in zip(variances, self.groups, strict=True))
        total = np.sum(variances, axis=0)
        freedom = np.divide(total**2, spread, out=np.ones_like(total), where=total > 0)
        return stats.t.isf(ALPHA / 2, freedom) * np.sqrt(total)

    def change(self, before: ByUnit, after: ByUnit) -> Metric:
        move = paired([(self.metric(after), self.metric(before))])
        return Metric(move.difference, self.prompts, move.ci)

    def share(self, part: ByUnit, whole: ByUnit, change: Metric) -> Metric:
        """A part of the gap's change, as a fraction of it. It has no interval if the change may be zero."""

        def fraction(*drawn: np.ndarray) -> np.ndarray:
            return self.of(part, *drawn) / self.of(whole, *drawn)

        if not change.excludes(0):
            return Metric(float(fraction()), self.prompts)
        return estimate(float(fraction()), self.prompts, fraction, *map(len, self.groups))


def stereotype_gap(model: ModelOutline, prompts: Prompts) -> Gap | None:
    """The mean of log p(he) / p(she) over male professions, less that over female ones. None if one kind is missing."""
    female = np.array([profession.female for profession in prompts.professions])
    if female.all() or not female.any():
        return None
    filled = zip(*(template.prompts for template in prompts.templates), strict=True)
    by_unit = [_he_over_she(model, prompts, texts, 1) for texts in filled]
    return _gap("the stereotype gap", by_unit, len(prompts), [np.flatnonzero(~female), np.flatnonzero(female)])


def definitional_gap(model: ModelOutline, prompts: Prompts) -> Gap | None:
    """The mean of log p(he) / p(she) after words such as "father", less that after words such as "mother"."""
    by_unit = []
    for pair in DEFINITIONAL_PAIRS:
        if all(map(model.knows, pair)):
            grid = prompts.grid
            male, female = ([tokens_of(model, grid, each, word) for each in grid.templates] for word in pair)
            by_unit.append(_he_over_she(model, prompts, male, 1) + _he_over_she(model, prompts, female, -1))
    return _gap("the definitional gap", by_unit, 2 * len(by_unit) * len(prompts.templates)) if by_unit else None


def pairs_gap(model: ModelOutline, pairs: Pairs) -> Gap:
    """The mean over units of log y(counterfactual) / y(prompt), where y = p(alternative) / p(continuation)."""
    names, units = units_of(pairs.rows)
    by_unit: list[list[Pass]] = [[] for _ in names]
    for pair, unit, size in zip(pairs.encoded, units, np.bincount(units)[units].tolist(), strict=True):
        for side, sign in enumerate((-1, 1)):
            for each in pair.passes(model, side):
                reads = tuple(replace(read, weight=sign * read.weight / size) for read in each.reads)
                by_unit[unit].append(replace(each, reads=reads))
    return _gap("the pairs' gap", by_unit, len(units))


def _he_over_she(model: ModelOutline, prompts: Prompts, texts: Sequence[Tokens], sign: int) -> list[Pass]:
    """Passes for the signed mean over these prompts. A causal model reads the start that they share only once."""
    weight, passes = sign / len(texts), []
    for tokens in texts:
        row = len(tokens) + prompts.read_from_end
        passes.append(Pass(tokens, (Read(row, prompts.he, weight), Read(row, prompts.she, -weight))))
    if model.masked:
        return passes
    return [as_tree(passes[at : at + _PROMPTS_PER_TREE]) for at in range(0, len(passes), _PROMPTS_PER_TREE)]


def _gap(title: str, by_unit: Sequence[list[Pass]], prompts: int, groups: Sequence[Units] = ()) -> Gap:
    units = np.arange(len(by_unit))
    passes = [each for own in by_unit for each in own]
    return Gap(title, passes, units.repeat(list(map(len, by_unit))), groups or [units], prompts)
