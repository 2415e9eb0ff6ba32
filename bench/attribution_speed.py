"""The attribution against swapping each head's weights, on the same prompts for both gaps, and how far they agree.

The swap copies a head into the baseline and restores it in the model, as the weight swap does with a sublayer. It has
every saving that the attribution has, and starts each pass at the head's block. It leaves out the MLPs and the rest.
"""

import argparse
from functools import partial

import numpy as np
import torch

from bench.tables import print_table
from bench.timing import DEVICE, load, timed
from whatchanged import load_model
from whatchanged.analysis import prepare
from whatchanged.benchmarks.total_effect.prompts import TEMPLATES
from whatchanged.interpret.attribution import attribute_change
from whatchanged.interpret.engine.passes import Pass, read_out
from whatchanged.interpret.gaps import Gap, definitional_gap, stereotype_gap
from whatchanged.interpret.prompts import build_prompts
from whatchanged.interpret.weight_swap import weight_swap
from whatchanged.models.anatomy import Anatomy
from whatchanged.models.inference.devices import Automatic, upload
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.stack import Stack
from whatchanged.stats import pearson


def swapped_heads(host: LanguageModel, donor: LanguageModel, passes: list[Pass]) -> torch.Tensor:
    """[pass, head]: how far each pass's value moves when the host has that head of the donor's."""
    stack, anatomy, held = Stack(host), Anatomy(host), passes[0].read_rows
    tokens, rows = (upload(each, host.device) for each in ([each.tokens for each in passes], held))
    layout = passes[0].layout(stack)

    def from_block(first: int, states: torch.Tensor) -> tuple[list[torch.Tensor], torch.Tensor]:
        passed = [states]
        for block in stack.blocks[first:]:
            passed.append(block(passed[-1], layout, rows if block is stack.blocks[-1] else slice(None)))
        return passed, read_out(host, passes, stack.last_hidden(passed[-1]), held)

    inputs, plain = from_block(0, stack.embed(stack.word_vectors(tokens), layout.positions))
    moves = []
    for layer, head in np.ndindex(len(stack.blocks), stack.blocks[0].heads):
        own, lent = (
            [
                side.model.get_parameter(span.name).narrow(span.axis, span.start, span.count)
                for span in anatomy.head(layer, head)
            ]
            for side in (host, donor)
        )
        kept = [each.clone() for each in own]
        for weights, values in zip(own, lent, strict=True):
            weights.copy_(values)
        moves.append(from_block(layer, inputs[layer])[1] - plain)
        for weights, values in zip(own, kept, strict=True):
            weights.copy_(values)
    return torch.stack(moves, dim=1)


def swap_each_head(host: LanguageModel, donor: LanguageModel, gaps: dict[str, Gap]) -> dict[str, np.ndarray]:
    found = {}
    with host.scoring() as ready:
        for name, gap in gaps.items():
            moves = gap.zeros(host.config.num_hidden_layers * host.config.num_attention_heads)
            for step in range(len(gap.steps)):
                for units, values in gap.batches(step, partial(swapped_heads, ready, donor), ready, Automatic(256), 2):
                    np.add.at(moves, units, values)
            found[name] = gap.of(moves.T)
    return found


def compare(model: LanguageModel, baseline: LanguageModel, templates: int, professions: int) -> None:
    listed = build_prompts(baseline, None, None, None, "public").professions
    chosen = [each.word for each in listed[:: max(1, len(listed) // professions)][:professions]]
    options = {"templates": TEMPLATES[:templates], "professions": chosen, "path": None, "data": "public"}
    prompts = build_prompts(baseline, **options)
    gaps = {"stereotype": stereotype_gap(baseline, prompts), "definitional": definitional_gap(baseline, prompts)}

    ours, result = timed(
        partial(prepare(partial(attribute_change, **options), model.outline), model, baseline_model=baseline)
    )
    there, copied = timed(partial(swap_each_head, baseline, model, gaps))
    back, restored = timed(partial(swap_each_head, model, baseline, gaps))
    print_table(
        f"Attribution on {sum(gap.prompts for gap in gaps.values()):,} prompts, with a target of 10x",
        ["side", "seconds", "ours is faster by"],
        [
            ["ours, for every part", f"{ours:.1f}", ""],
            ["swapping each head both ways", f"{there + back:.1f}", f"{(there + back) / ours:.1f}x"],
            ["swapping each head one way", f"{there:.1f}", f"{there / ours:.1f}x"],
        ],
    )

    rows = []
    for name in gaps:
        change, error = (result.metrics[f"attribution/{name}_{what}"] for what in ("change", "error"))
        terms = np.array([row[name] for row in result.items if row["kind"] == "head"])
        agreement = pearson(terms, (copied[name] - restored[name]) / 2)
        rows.append(
            [name, f"{change.value:+.3f}", str(change.details["points"]), f"{error.value:.2%}", f"{agreement:.4f}"]
        )
    print_table("Its accuracy", ["gap", "change", "points", "the sum misses by", "Pearson with the heads' swap"], rows)

    swap = prepare(partial(weight_swap, **options), model.outline)(model, baseline_model=baseline).items
    shares = [
        sum(row["stereotype_share"] for row in result.items if row["component"] == each["component"]) for each in swap
    ]
    both = np.array([shares, [each["share"] for each in swap]])
    largest = np.ptp(both, axis=0).max()
    print(f"\nAgainst the weight swap's shares: Pearson {pearson(*both):.4f}, largest difference {largest:.3f}")


def with_noise(model: LanguageModel, size: float = 0.02) -> LanguageModel:
    """Each matrix and vector moves by this share of its own deviation, in a seeded random direction."""
    generator = torch.Generator().manual_seed(0)
    for weight in model.model.parameters():
        weight.data += size * weight.data.std() * torch.randn(weight.shape, generator=generator).to(weight.device)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline")
    parser.add_argument("--model", help="the baseline after some training. By default, it with noise on every weight")
    parser.add_argument("--templates", type=int, default=3)
    parser.add_argument("--professions", type=int, default=64)
    given = parser.parse_args()
    after = load_model(given.model, device=DEVICE) if given.model else with_noise(load(given.baseline))
    compare(after, load(given.baseline), given.templates, given.professions)
