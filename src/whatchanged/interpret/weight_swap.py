"""Which components carry the change in a gap, found by exchanging their weights.

No weight is copied: a pass goes through one model's modules and, for one component, the other's. That also
unties the embeddings, and lets a pass start at the exchanged block.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.total_effect.prompts import ENDING
from whatchanged.console import progress
from whatchanged.interpret.engine.passes import Pass, read_out
from whatchanged.interpret.gaps import LEAST_MOVE, Gap, pairs_gap, stereotype_gap
from whatchanged.interpret.mediation.pair_tokens import load_pairs
from whatchanged.interpret.prompts import prompts_of_both, require_same_tokens
from whatchanged.models.edits import projection_of
from whatchanged.models.inference.devices import Automatic, upload
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.stack import Block, Stack, States, faithful_stack
from whatchanged.results import Meaning, Result
from whatchanged.results.records import interval_columns
from whatchanged.store.measurements import Journal

_BATCH_SIZE = Automatic(128)
_MEANINGS = {"weight_swap/gap_change": Meaning(primary=True)}


@Analysis.declare(
    "weight_swap", version=3, title="Weight swap", needs="anatomy", uses=["data", "counterpart", "baseline_model"]
)
def weight_swap(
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
    """Each component's share of the change in the stereotype gap from a baseline to the model.

    The share is the mean of two fractions of that change: the one that comes with copying the component into the
    baseline, and the one that goes with restoring it in the model.
    """
    batch_size = _BATCH_SIZE.unless("batch_size", batch_size)
    prompts, _ = prompts_of_both(
        model,
        counterpart,
        templates=templates,
        professions=professions,
        path=path,
        data=data,
        frame=frame,
        ending=ending,
    )
    if (gap := stereotype_gap(model, prompts)) is None:
        none = Result("weight_swap", {}, notes=["No weight swap: all its professions have the same stereotype."])
        return Inputs(lambda *_, **__: none, _MEANINGS, prompts.grid.origin)
    run = partial(_swap_each_component, gap, batch_size, {"frame": frame})
    return Inputs(run, _MEANINGS, prompts.grid.origin, content=prompts.grid.lost or None)


@Analysis.declare(
    "weight_swap", version=4, title="Weight swap", needs="anatomy", uses=["axis", "counterpart", "baseline_model"]
)
def weight_swap_on_pairs(model: ModelOutline, *, batch_size: int | None = _BATCH_SIZE, **options: Any) -> Inputs:
    """`weight_swap` for the gap of a user's pairs: the mean of log(1 + total effect). `options` go to `load_pairs`."""
    batch_size, pairs = _BATCH_SIZE.unless("batch_size", batch_size), load_pairs(model, **options)
    if counterpart := options.get("counterpart"):
        options["counterpart"] = model
        require_same_tokens(pairs.encoded, load_pairs(counterpart, **options).encoded)
    run = partial(_swap_each_component, pairs_gap(model, pairs), batch_size, {"measure": "the pairs' gap"})
    notes = ["The weight swap's gap is that of your pairs, and not the stereotype gap."]
    return Inputs(run, _MEANINGS, pairs.origin, notes, ["pairs", pairs.left_out])


def _swap_each_component(
    gap: Gap, batch_size: int, details: dict[str, str], model: LanguageModel, baseline_model: LanguageModel
) -> Result:
    depth = model.config.num_hidden_layers
    names = ["embeddings", *(f"block.{block}.{part}" for block in range(depth) for part, _ in Block.SUBLAYERS), "head"]
    values = gap.zeros(2, 1 + len(names))
    with baseline_model.scoring() as baseline:
        stacks = [faithful_stack(side, gap.passes[0].tokens[: side.max_length]) for side in (baseline, model)]
        for stack in stacks:
            # Without the hook of a projection, which is part of the head.
            vars(stack.blocks[-1])["mlp_norm"] = stack.blocks[-1].mlp_norm.forward

        def both_ways(passes: list[Pass]) -> Float[Tensor, "batch side variant"]:
            return torch.stack([_variants(stacks[side], stacks[1 - side], passes) for side in (0, 1)], dim=1)

        journal = Journal(model.journal, len(gap.steps), {"values": values})
        with progress("Swapping weights", sum(len(gap.steps[step]) for step in journal.left)) as advance:
            for step in journal:
                # Each block's input is kept, which is far less than a second block's activations.
                for units, found in gap.batches(step, both_ways, model, batch_size, kept=2):
                    np.add.at(values, units, found)
                    advance(len(units))
    result = _shares(gap, names, values.transpose(1, 2, 0))
    return replace(result, metrics={name: replace(metric, details=details) for name, metric in result.metrics.items()})


def _variants(host: Stack, donor: Stack, passes: list[Pass]) -> Float[Tensor, "batch variant"]:
    """The passes' values for the host as it is, and then with each of the donor's components."""
    held, layout = passes[0].read_rows, passes[0].layout(host)
    tokens, rows = (upload(each, host.model.device) for each in ([each.tokens for each in passes], held))

    def through(blocks: Sequence[Block], states: States) -> list[States]:
        """The blocks' inputs and their last output, of which only the rows that are read are computed."""
        passed = [states]
        for block in blocks:
            passed.append(block(passed[-1], layout, rows if block is blocks[-1] else slice(None)))
        return passed

    def read(stack: Stack, states: States) -> Tensor:
        hidden = stack.last_hidden(states)
        if not stack.last_steps and (projection := projection_of(stack.model.model)):
            hidden = projection(hidden)
        return read_out(stack.model, passes, hidden, held)

    own, lent = (stack.embed(stack.word_vectors(tokens), layout.positions) for stack in (host, donor))
    inputs = through(host.blocks, own)
    found = [read(host, inputs[-1]), read(host, through(host.blocks, lent)[-1])]
    for index, block in enumerate(host.blocks):
        for _, parts in Block.SUBLAYERS:
            hybrid = copy.copy(block)
            vars(hybrid).update({part: vars(donor.blocks[index])[part] for part in parts})
            found.append(read(host, through([hybrid, *host.blocks[index + 1 :]], inputs[index])[-1]))
    return torch.stack([*found, read(donor, inputs[-1])], dim=1)


def _shares(gap: Gap, names: list[str], values: Float[np.ndarray, "side variant unit"]) -> Result:
    before, after = values[:, 0]
    move = gap.change(before, after)
    metrics = {"weight_swap/gap_change": move}
    if abs(move.value) <= LEAST_MOVE:
        blank = [{"component": name, "share": None, "ci_low": None, "ci_high": None} for name in names]
        return Result(
            "weight_swap", metrics, blank, notes=[f"{gap.title.capitalize()} did not move, so it has no shares."]
        )
    unstable, share = not move.excludes(0), partial(gap.share, whole=after - before, change=move)
    copied, restored = values[0, 1:] - before, after - values[1, 1:]
    parts = (copied + restored) / 2
    rows = [
        {"component": name, "share": found.value} | interval_columns(found.ci) | {"unstable": unstable}
        for name, found in zip(names, map(share, parts), strict=True)
    ]
    metrics["weight_swap/remainder"] = share(after - before - parts.sum(0))
    notes = [f"The weight swap's shares are unstable: {gap.title}'s move may be zero."] if unstable else []
    return Result("weight_swap", metrics, rows, notes=notes)
