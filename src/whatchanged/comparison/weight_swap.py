"""Which components carry the change in the stereotype gap, found by exchanging their weights.

No weight is copied: a pass goes through one model's modules and, for one component, the other's. That also
unties the embeddings, and lets a pass start at the exchanged block.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.prompts import ENDING, Prompts, build_prompts
from whatchanged.benchmarks.total_effect import stereotype_gap
from whatchanged.comparison.differences import paired
from whatchanged.console import progress
from whatchanged.models.edits import projection_of
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import log_ratio
from whatchanged.models.stack import Block, Stack, States
from whatchanged.models.validation import faithful_stack
from whatchanged.results import Meaning, Metric, Result
from whatchanged.stats import estimate
from whatchanged.store.journal import Journal

LEAST_MOVE = 1e-6
_BATCH = 128


@Analysis.declare("weight_swap", version=2, title="Weight swap", needs="anatomy", uses=["data", "baseline_model"])
def weight_swap(
    model: ModelOutline,
    *,
    templates: Sequence[str] | None = None,
    professions: Sequence[str] | None = None,
    path: str | Path | None = None,
    data: str = "auto",
    frame: str = "sentence",
    ending: str = ENDING,
) -> Inputs:
    """Each component's share of the change in the stereotype gap from a baseline to the model.

    The share is the mean of two fractions of that change: the one that comes with copying the component into the
    baseline, and the one that goes with restoring it in the model.
    """
    prompts = build_prompts(model, templates, professions, path, data, frame, ending)
    meanings = {"weight_swap/gap_change": Meaning(primary=True)}
    return Inputs(partial(_swap_each_component, prompts), meanings, prompts.origin)


def _swap_each_component(prompts: Prompts, model: LanguageModel, baseline_model: LanguageModel) -> Result:
    female = np.array([profession.female for profession in prompts.professions])
    if female.all() or not female.any():
        return Result("weight_swap", {}, notes=["No weight swap: all its professions have the same stereotype."])
    depth = model.config.num_hidden_layers
    names = ["embeddings", *(f"block.{block}.{part}" for block in range(depth) for part, _ in Block.SUBLAYERS), "head"]
    ratios = np.zeros((2, 1 + len(names), len(female), len(prompts.templates)))
    with baseline_model.scoring() as baseline:
        stacks = [faithful_stack(side, prompts.templates[0].prompts[0]) for side in (baseline, model)]
        for stack in stacks:
            # Without the hook of a projection, which is part of the head.
            vars(stack.blocks[-1])["mlp_norm"] = stack.blocks[-1].mlp_norm.forward
        journal = Journal(model.journal, len(prompts.templates), {"ratios": ratios})
        with progress("Swapping weights", 2 * len(journal.left) * len(female)) as advance:
            for template in journal:
                tokens = torch.tensor(prompts.templates[template].prompts, device=model.device)
                for side, start in np.ndindex(2, -(-len(tokens) // _BATCH)):
                    rows = slice(start * _BATCH, (start + 1) * _BATCH)
                    variants = _variants(stacks[side], stacks[1 - side], tokens[rows], prompts)
                    ratios[side, :, rows, template] = torch.stack(list(variants)).cpu().numpy()
                    advance(len(tokens[rows]))
    result = _shares(names, ratios, female)
    metrics = {name: replace(metric, details={"frame": prompts.frame.name}) for name, metric in result.metrics.items()}
    return replace(result, metrics=metrics)


def _variants(
    host: Stack, donor: Stack, tokens: Int[Tensor, "batch token"], prompts: Prompts
) -> Iterator[Float[Tensor, " batch"]]:
    """log p(he) / p(she) of the host as it is, and then with each of the donor's components."""
    row = tokens.shape[1] + prompts.frame.read
    layout = host.plain_layout(tokens.shape[1])

    def through(blocks: Sequence[Block], states: States) -> list[States]:
        """The blocks' inputs and their last output, of which only the row that is read is computed."""
        passed = [states]
        for block in blocks:
            passed.append(block(passed[-1], layout, slice(row, row + 1) if block is blocks[-1] else slice(None)))
        return passed

    def read(stack: Stack, states: States) -> Tensor:
        hidden = stack.last_hidden(states)[:, -1]
        if not stack.last_steps and (projection := projection_of(stack.model.model)):
            hidden = projection(hidden)
        return log_ratio(stack.model, hidden, prompts.he, prompts.she)

    own, lent = (stack.embed(stack.word_vectors(tokens), layout.positions) for stack in (host, donor))
    inputs = through(host.blocks, own)
    yield read(host, inputs[-1])
    yield read(host, through(host.blocks, lent)[-1])
    for index, block in enumerate(host.blocks):
        for _, parts in Block.SUBLAYERS:
            hybrid = copy.copy(block)
            vars(hybrid).update({part: vars(donor.blocks[index])[part] for part in parts})
            yield read(host, through([hybrid, *host.blocks[index + 1 :]], inputs[index])[-1])
    yield read(donor, inputs[-1])


def _shares(
    names: list[str], ratios: Float[np.ndarray, "side variant profession template"], female: Bool[np.ndarray, " n"]
) -> Result:
    before, after = ratios[:, 0]
    move = paired([(stereotype_gap(after, female), stereotype_gap(before, female))])
    metrics = {"weight_swap/gap_change": Metric(move.difference, before.size, move.ci)}
    if abs(move.difference) <= LEAST_MOVE:
        blank = [{"component": name, "share": None, "ci_low": None, "ci_high": None} for name in names]
        return Result("weight_swap", metrics, blank, notes=["The stereotype gap did not move, so it has no shares."])
    unstable, whole = move.ci is None or move.ci[0] <= 0 <= move.ci[1], (after - before).mean(-1)

    def share(part: np.ndarray) -> Metric:
        def fraction(men: np.ndarray, women: np.ndarray) -> np.ndarray:
            above, below = (move[~female][men].mean(-1) - move[female][women].mean(-1) for move in (part, whole))
            return above / below

        sizes = int((~female).sum()), int(female.sum())
        value = float(fraction(*map(np.arange, sizes)))
        return Metric(value, before.size) if unstable else estimate(value, before.size, fraction, *sizes)

    copied, restored = (ratios[0, 1:] - before).mean(-1), (after - ratios[1, 1:]).mean(-1)
    parts = (copied + restored) / 2
    rows = [
        {"component": name, "share": found.value}
        | dict(zip(("ci_low", "ci_high"), found.ci or (None, None), strict=True))
        | {"unstable": unstable}
        for name, found in zip(names, map(share, parts), strict=True)
    ]
    metrics["weight_swap/remainder"] = share(whole - parts.sum(0))
    notes = ["The weight swap's shares are unstable: the stereotype gap's move may be zero."] if unstable else []
    return Result("weight_swap", metrics, rows, notes=notes)
