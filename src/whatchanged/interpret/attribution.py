"""Where the change in the two gaps is, for every head and MLP at once: integrated gradients, along the weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.total_effect.prompts import ENDING
from whatchanged.console import progress
from whatchanged.interpret.engine.passes import Pass, read_out
from whatchanged.interpret.engine.weight_path import Part, WeightPath
from whatchanged.interpret.gaps import LEAST_MOVE, Gap, definitional_gap, stereotype_gap
from whatchanged.interpret.prompts import prompts_of_both, require_same_tokens
from whatchanged.models.inference.devices import Automatic, upload
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.stack import Stack, faithful_stack
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.records import Row
from whatchanged.store.measurements import Journal

NAME = "attribution"
TOLERANCE = 0.02  # of a gap's change, by which its parts' sum may miss it
POINTS = (2, 4, 8, 16, 32)  # of the Gauss-Legendre rules that are tried in turn
_ROUNDING = 1e-5  # of a gap in float32
_BATCH_SIZE = Automatic(256)


@Analysis.declare(NAME, version=1, title="Attribution", needs="anatomy", uses=["data", "counterpart", "baseline_model"])
def attribute_change(
    model: ModelOutline,
    *,
    templates: Sequence[str] | None = None,
    professions: Sequence[str] | None = None,
    path: str | Path | None = None,
    data: str = "auto",
    frame: str = "sentence",
    ending: str = ENDING,
    batch_size: int | None = _BATCH_SIZE,
    counterpart: ModelOutline | None = None,
) -> Inputs:
    """Each head's, MLP's and other part's term in the change of the stereotype gap and of the definitional gap.

    With the weights w(t) = baseline + t (model - baseline), a part's term is the integral from 0 to 1 of the gap's
    gradient by that part's weights, times their change (integrated gradients, Sundararajan et al. 2017). The terms
    add up to the gap's change. The integral is taken at more and more points until they do so within 2%.
    """
    batch_size = _BATCH_SIZE.unless("batch_size", batch_size)
    prompts, theirs = prompts_of_both(
        model,
        counterpart,
        templates=templates,
        professions=professions,
        path=path,
        data=data,
        frame=frame,
        ending=ending,
    )
    definitional = definitional_gap(model, prompts)
    if counterpart:
        require_same_tokens(*(gap and gap.passes for gap in (definitional, definitional_gap(counterpart, theirs))))
    both = {"stereotype": stereotype_gap(model, prompts), "definitional": definitional}
    gaps = {name: gap for name, gap in both.items() if gap}
    meanings = {
        f"{NAME}/stereotype_change": Meaning(primary=True, label="stereotype gap's change"),
        f"{NAME}/definitional_change": Meaning(label="definitional gap's change"),
        **{f"{NAME}/{name}_error": Meaning(detail=True) for name in both},
    }
    notes = []
    if "stereotype" not in gaps:
        notes.append("The attribution has no stereotype gap: all its professions have the same stereotype.")
    run = partial(_attribute, gaps, (prompts.he, prompts.she), batch_size, frame)
    return Inputs(run, meanings, prompts.grid.origin, notes, prompts.grid.lost or None)


@dataclass(frozen=True)
class _Integral:
    """One gap's values for the two models, and its parts' terms under each rule that has been tried."""

    gap: Gap
    ends: Float[np.ndarray, "unit side"]
    terms: Float[np.ndarray, "rule unit part"]

    @property
    def change(self) -> float:
        return float(self.gap.of(self.ends[:, 1] - self.ends[:, 0]))

    def missed(self, rule: int) -> float:
        return float(self.gap.of(self.terms[rule].sum(1))) - self.change

    def adds_up(self, rule: int) -> bool:
        return abs(self.missed(rule)) <= max(TOLERANCE * abs(self.change), _ROUNDING)

    def is_settled(self, rule: int) -> bool:
        """The units' own errors must be small too. Large ones could cancel in the gap, and leave its parts wrong."""
        changes = self.ends[:, 1] - self.ends[:, 0]
        error = np.abs(self.terms[rule].sum(1) - changes).mean()
        return self.adds_up(rule) and error <= max(TOLERANCE * np.abs(changes).mean(), _ROUNDING)

    @property
    def rule(self) -> int:
        """The first that settles it, or else the last."""
        return next(filter(self.is_settled, range(len(POINTS))), len(POINTS) - 1)


def _attribute(
    gaps: dict[str, Gap],
    pronouns: tuple[int, int],
    batch_size: int,
    frame: str,
    model: LanguageModel,
    baseline_model: LanguageModel,
) -> Result:
    if not gaps:
        return Result(NAME, {})
    with baseline_model.scoring() as baseline:
        example = next(iter(gaps.values())).passes[0].tokens
        stacks = [faithful_stack(side, example[: side.max_length]) for side in (baseline, model)]
        path = WeightPath(*stacks)
        integrals = {
            name: _Integral(gap, gap.zeros(2), np.stack([gap.zeros(len(path.parts))] * len(POINTS)))
            for name, gap in gaps.items()
        }
        _integrate(integrals, stacks, partial(_slopes, path, stacks[0], pronouns), batch_size)

    metrics, notes, rows = {}, [], [_row(part) for part in path.parts]
    for name, integral in integrals.items():
        gap, rule = integral.gap, integral.rule
        change = gap.change(*integral.ends.T)
        details = {"frame": frame, "points": POINTS[rule], "sum_of_parts": change.value + integral.missed(rule)}
        metrics[f"{NAME}/{name}_change"] = Metric(change.value, change.n, change.ci, details=details)
        if moved := abs(change.value) > LEAST_MOVE:
            metrics[f"{NAME}/{name}_error"] = Metric(abs(integral.missed(rule) / change.value), change.n)
        terms, widths = gap.of(integral.terms[rule].T).tolist(), gap.half_widths(integral.terms[rule].T)
        for at, (row, term) in enumerate(zip(rows, terms, strict=True)):
            low, high = (None, None) if widths is None else (term - float(widths[at]), term + float(widths[at]))
            row |= {name: term, f"{name}_ci_low": low, f"{name}_ci_high": high}
            row[f"{name}_share"] = term / change.value if moved else None
        if not integral.is_settled(rule):
            notes.append(
                f"The attribution of {gap.title} did not settle at {POINTS[rule]} points: its parts sum to "
                f"{details['sum_of_parts']:.3g}, and it changed by {change.value:.3g}. Do not rely on the parts. "
                "The change may be too near zero, or the two models too far apart or of different configs."
            )
        if moved and not change.excludes(0):
            notes.append(f"The change in {gap.title} may be zero: read the attribution's terms, and not their shares.")
    return Result(NAME, metrics, rows, notes=notes)


def _row(part: Part) -> Row:
    return {"part": part.name, "kind": part.kind, "layer": part.layer, "index": part.index, "component": part.component}


def _integrate(
    integrals: dict[str, _Integral],
    stacks: Sequence[Stack],
    slopes: Callable[[float, list[Pass]], Tensor],
    batch_size: int,
) -> None:
    """Fills in each integral's ends, and its terms under one rule after another until it is settled."""
    model = stacks[1].model

    def add(into: np.ndarray, weight: float, gap: Gap, work: Callable[[list[Pass]], Tensor], what: str) -> None:
        with progress(f"Attributing {gap.title}: {what}", len(gap.passes)) as advance:
            for step in range(len(gap.steps)):
                for units, found in gap.batches(step, work, model, batch_size, kept=len(stacks[1].blocks)):
                    np.add.at(into, units, weight * found)
                    advance(len(units))

    points = [(rule, point) for rule, count in enumerate(POINTS) for point in range(count)]
    steps = [(integral, *each) for integral in integrals.values() for each in points]
    arrays = {f"{name}_{kind}": getattr(each, kind) for name, each in integrals.items() for kind in ("ends", "terms")}
    for step in Journal(model.journal, len(steps), arrays):
        integral, rule, point = steps[step]
        if (rule, point) == (0, 0):
            add(integral.ends, 1, integral.gap, partial(_ends, stacks), "both models")
        if not any(map(integral.is_settled, range(rule))):
            nodes, weights = np.polynomial.legendre.leggauss(POINTS[rule])  # on the interval from -1 to 1
            work = partial(slopes, float(nodes[point] + 1) / 2)
            add(integral.terms[rule], weights[point] / 2, integral.gap, work, f"point {point + 1} of {POINTS[rule]}")


def _ends(stacks: Sequence[Stack], passes: list[Pass]) -> Float[Tensor, "batch side"]:
    """From each model's own modules and settings, so that the sum of the parts is checked against the real change."""
    held, found = passes[0].read_rows, []
    for stack in stacks:
        tokens, rows = (upload(each, stack.model.device) for each in ([each.tokens for each in passes], held))
        found.append(read_out(stack.model, passes, stack(tokens, passes[0].layout(stack), rows), held))
    return torch.stack(found, dim=1)


def _slopes(
    path: WeightPath, stack: Stack, pronouns: tuple[int, int], along: float, passes: list[Pass]
) -> Float[Tensor, "batch part"]:
    held, device = passes[0].read_rows, stack.model.device
    weights = np.zeros((len(held), len(pronouns)), dtype=np.float32)
    for read in passes[0].reads:
        weights[held.index(read.row), pronouns.index(read.token)] += read.weight
    tokens, rows, factors = (upload(each, device) for each in ([each.tokens for each in passes], held, weights))
    layout = passes[0].layout(stack)
    return path.slopes(along, tokens, layout, rows, pronouns, lambda logits: (logits * factors).sum((1, 2)))
