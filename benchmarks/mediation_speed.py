"""Mediation against the usual way: hooks on the stock model, and TransformerLens.

Our engines do all of each piece of work. A baseline costs the same for every patch, so it is timed on a
sample of patches at each of several batch sizes, and its best time is scaled. Every side's sample must give
the same values.
"""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import print_table, timed
from tests import plain_mediation as plain
from whatchanged import load_model, mediate_neurons
from whatchanged.benchmarks.prompts import build_prompts
from whatchanged.data.coreference import load_items
from whatchanged.mediation.head_effects import HeadEngine, encode_item
from whatchanged.mediation.neuron_effects import EFFECTS, NeuronEngine
from whatchanged.mediation.neuron_patching import patch_neurons
from whatchanged.mediation.trace import record
from whatchanged.models.language_model import LanguageModel

BATCH_SIZE = 256
NEURON_SAMPLE, NEURON_BATCHES = 256, (32, 64, 128, 256)
HEAD_ITEMS, HEAD_SAMPLE, HEAD_BATCHES = 3, 48, (12, 24, 48)
STOCK, LENS, TUNED = "stock model with hooks", "TransformerLens", "hooks, head on the last row only"


@dataclass(frozen=True)
class Side:
    name: str
    seconds: float
    operations: float
    batch_size: int

    def scaled(self, factor: float) -> "Side":
        return Side(self.name, self.seconds * factor, self.operations * factor, self.batch_size)


def operations(work: Callable[[], Any]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def matrix_multiply_rate() -> float:
    """The best of several large products, with the output already allocated."""
    left, right, out = torch.randn(2048, 768), torch.randn(768, 3072), torch.empty(2048, 3072)
    seconds = min(timed(lambda: [torch.mm(left, right, out=out) for _ in range(5)])[0] for _ in range(6))
    return 5 * 2 * 2048 * 768 * 3072 / seconds


def best_hooks(
    name: str, run: Callable[[Tensor], Tensor], sample: Tensor, sizes: Sequence[int], expected: np.ndarray
) -> Side:
    count = operations(lambda: run(sample[: sizes[0]])) * len(sample) / sizes[0]
    timings = {}
    for size in sizes:
        timings[size], values = timed(lambda size=size: torch.cat([run(batch) for batch in sample.split(size)], dim=-1))
        np.testing.assert_allclose(values, expected, atol=1e-3)
    best = min(timings, key=timings.__getitem__)
    return Side(name, timings[best], count, best)


def best_lens(python: str | None, task: dict[str, Any], stock: Side, expected: np.ndarray) -> list[Side]:
    """It runs the same layers as the stock model, so it is credited with the same arithmetic."""
    if python is None:
        return []
    script = Path(__file__).with_name("lens_baseline.py")
    done = subprocess.run([python, script], input=json.dumps(task), stdout=subprocess.PIPE, text=True, check=True)
    answer = json.loads(done.stdout.splitlines()[-1])
    np.testing.assert_allclose(answer["values"], expected, atol=1e-3)
    return [Side(LENS, answer["seconds"], stock.operations, answer["batch_size"])]


def head_on_last_row(model: LanguageModel, tokens: Tensor) -> Tensor:
    return model.logits(model.hidden_states(tokens)[:, -1])


def exact_neurons(model: LanguageModel, lens: str | None) -> list[Side]:
    """The indirect effect of every neuron, for one prompt."""
    prompts = build_prompts(model, ["The {} said that"], ["nurse"], None, "public")
    engine, template = NeuronEngine(model, prompts, BATCH_SIZE), prompts.templates[0]
    everything = np.arange(engine.layers * engine.width)
    count = 32 * operations(lambda: engine.exact(0, 0, engine.singly(everything[::32]), ["indirect"]))
    count -= 31 * operations(lambda: engine.exact(0, 0, [], ["indirect"]))
    seconds, _ = timed(lambda: engine.exact(0, 0, engine.singly(everything), ["indirect"]))

    layer, null, position = 4, list(template.prompts[0]), template.position
    (sample,) = engine.singly(layer * engine.width + np.arange(NEURON_SAMPLE))
    values = record(engine.stack, [template.man]).neurons_at(position)[0]
    expected = patch_neurons(engine.readout, record(engine.stack, [null]), position, values, sample).numpy()
    hooks = partial(plain.patched_log_ratio, model, null, position, values)
    stock = best_hooks(STOCK, hooks, sample, NEURON_BATCHES, expected)
    task = {"kind": "neurons", "null": null, "source": template.man, "position": position, "layer": layer}
    task |= {"he": prompts.he, "she": prompts.she, "copies": NEURON_SAMPLE, "batch_sizes": NEURON_BATCHES}
    tuned = best_hooks(TUNED, partial(hooks, forward=head_on_last_row), sample, NEURON_BATCHES[2:], expected)
    baselines = [stock, *best_lens(lens, task, stock, expected), tuned]
    return [Side("ours", seconds, count, BATCH_SIZE), *(b.scaled(len(everything) / NEURON_SAMPLE) for b in baselines)]


def exact_heads(model: LanguageModel, lens: str | None) -> list[Side]:
    """Both effects of each head, each layer and all heads, for the first items of Winobias."""
    items = [encode_item(model, item) for item in load_items("winobias", "dev", HEAD_ITEMS, "public")[0]]
    engine = HeadEngine(model, items[0], BATCH_SIZE)
    mediators = engine.mediators()
    count = 2 * operations(lambda: [engine.effects(item, mediators, ["indirect"]) for item in items])
    seconds, found = timed(lambda: [engine.effects(item, mediators, EFFECTS)[1] for item in items])

    def hooks(chosen: Tensor) -> Tensor:
        sides = [(each.prompt, each.alternate, each.anti_stereotypical, each.stereotypical) for each in items]
        return torch.stack([plain.head_log_y(model, *side, chosen) for side in sides])

    null = hooks(torch.zeros_like(mediators[:1])).numpy()
    expected = null + np.log1p(np.array(found)[:, 0, :HEAD_SAMPLE])
    stock = best_hooks(STOCK, hooks, mediators[:HEAD_SAMPLE], HEAD_BATCHES, expected)
    task = {"kind": "heads", "items": [asdict(item) for item in items], "copies": HEAD_SAMPLE}
    baselines = [stock, *best_lens(lens, task | {"batch_sizes": HEAD_BATCHES}, stock, expected)]
    factor = len(EFFECTS) * len(mediators) / HEAD_SAMPLE
    return [Side("ours", seconds, count, BATCH_SIZE), *(side.scaled(factor) for side in baselines)]


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def rows(work: str, sides: Sequence[Side], target: str, rate: float) -> list[list[str]]:
    ours, *baselines = sides
    faster = min((side for side in baselines if side.name != TUNED), key=lambda side: side.seconds)
    return [
        [
            work if side is ours else "",
            side.name + ("" if side is ours else " (scaled)"),
            str(side.batch_size),
            f"{side.seconds:,.1f}",
            f"{side.operations / side.seconds / rate:.0%}" if side.operations else "",
            "" if side is ours else f"{side.seconds / ours.seconds:,.2f}x",
            target if side is faster else "",
        ]
        for side in sides
    ]


def main(lens: str | None) -> None:
    gpt2 = load_model("gpt2", device="cpu")
    seconds, study = timed(lambda: mediate_neurons(gpt2, data="public"))  # first, so that the peak is its own
    memory, prompts, rate = peak_gigabytes(), study.metrics["neurons/total"].n, matrix_multiply_rate()
    with gpt2.scoring() as model:
        neurons, heads = exact_neurons(model, lens), exact_heads(model, lens)
    with load_model("bert", device="cpu").scoring() as model:
        masked = exact_neurons(model, None)
    rate = max(rate, matrix_multiply_rate())
    # No prompt is shorter than the timed one, so this understates the baselines' time.
    whole = [Side("ours", seconds, 0, BATCH_SIZE), *(side.scaled(len(EFFECTS) * prompts) for side in neurons[1:])]
    print_table(
        "Mediation",
        ["work", "side", "batch", "seconds", "of matmul rate", "ours is faster by", "target"],
        [
            *rows("exact neurons, GPT-2", neurons, "3.5x", rate),
            *rows("exact neurons, BERT", masked, "2.2x", rate),
            *rows("exact heads, GPT-2", heads, "3.5x", rate),
            *rows("screened study, GPT-2", whole, "2,000x", rate),
        ],
    )
    print(f"\nMatrix-multiply rate: {rate / 1e9:.0f} GFLOP/s. Scaled: timed on a sample of patches.")
    print(f"The screened study had {prompts:,} prompts, a peak of {memory:.2f} GB (target: under 4), and")
    print(*(f"  {name} {m.value:.4f}" for name, m in study.metrics.items() if "screening" in name), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transformer-lens", metavar="PYTHON", help="the Python of an environment that has it")
    main(parser.parse_args().transformer_lens)
