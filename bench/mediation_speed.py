"""Exact mediation against the usual way: hooks on the stock model, and TransformerLens.

Our engines do all of each piece of work. A baseline costs the same for every patch, so it is timed on a
sample of patches at each of several batch sizes, and its best time is scaled. Every side's sample must give
the same values.
"""

import argparse
import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from bench.tables import print_table
from bench.timing import DEVICE, ON_CPU, load, timed
from tests import plain_mediation as plain
from whatchanged.interpret.mediation.coreference import load_items
from whatchanged.interpret.mediation.heads import HeadEngine, encode_item
from whatchanged.interpret.mediation.neuron_effects import EFFECTS, Groups, NeuronEngine, exact_means
from whatchanged.interpret.prompts import build_prompts
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel

BATCH_SIZE = Automatic(256)
if ON_CPU:
    PROFESSIONS, NEURON_SAMPLE, NEURON_BATCHES = ["nurse"], 256, (32, 64, 128, 256)
    HEAD_ITEMS, HEAD_SAMPLE, HEAD_BATCHES = 3, 48, (12, 24, 48)
else:
    PROFESSIONS = ["nurse", "engineer", "teacher", "lawyer", "doctor", "dancer", "soldier", "secretary"]
    NEURON_SAMPLE, NEURON_BATCHES = 9_984, (1_024, 2_496, 9_984)
    HEAD_ITEMS, HEAD_SAMPLE, HEAD_BATCHES = 20, 157, (157,)
STOCK, LENS, TUNED = "stock model with hooks", "TransformerLens", "hooks, with only the two logits"


@dataclass(frozen=True)
class Side:
    name: str
    seconds: float
    operations: float
    batch_size: int | str
    sampled: bool = False

    def scaled(self, factor: float) -> "Side":
        return Side(self.name, self.seconds * factor, self.operations * factor, self.batch_size, factor != 1)


def operations(work: Callable[[], Any]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def matrix_multiply_rate() -> float:
    """The best of several large products, with the output already allocated."""
    rows = 2_048 if ON_CPU else 65_536
    left, right, out = (torch.randn(shape, device=DEVICE) for shape in ((rows, 768), (768, 3072), (rows, 3072)))
    seconds = min(timed(lambda: [torch.mm(left, right, out=out) for _ in range(5)])[0] for _ in range(6))
    return 5 * 2 * rows * 768 * 3072 / seconds


def best_hooks(
    name: str, run: Callable[[Tensor], Tensor], sample: Tensor, sizes: Sequence[int], expected: np.ndarray
) -> Side:
    count = operations(lambda: run(sample[: sizes[0]])) * len(sample) / sizes[0]
    timings = {}
    for size in sizes:
        timings[size], values = timed(lambda size=size: torch.cat([run(batch) for batch in sample.split(size)], dim=-1))
        np.testing.assert_allclose(values.cpu(), expected, atol=1e-3)
    best = min(timings, key=timings.__getitem__)
    return Side(name, timings[best], count, best)


def best_lens(python: str | None, task: dict[str, Any], stock: Side, expected: np.ndarray) -> list[Side]:
    """On a CPU only. It runs the same layers as the stock model, so it is credited with the same arithmetic."""
    if python is None or not ON_CPU:
        return []
    script = Path(__file__).with_name("lens_baseline.py")
    done = subprocess.run([python, script], input=json.dumps(task), stdout=subprocess.PIPE, text=True, check=True)
    answer = json.loads(done.stdout.splitlines()[-1])
    np.testing.assert_allclose(answer["values"], expected, atol=1e-3)
    return [Side(LENS, answer["seconds"], stock.operations, answer["batch_size"])]


def two_logits(model: LanguageModel, he: int, she: int, tokens: Tensor) -> Tensor:
    """log p(he) / p(she), by the stock model without its projection onto the rest of the vocabulary."""
    head, features = model.model.get_output_embeddings(), model.head_features(model.hidden_states(tokens)[:, -1])
    return features @ (head.weight[he] - head.weight[she]) + (
        0 if head.bias is None else head.bias[he] - head.bias[she]
    )


def exact_neurons(model: LanguageModel, lens: str | None) -> list[Side]:
    """One effect of every neuron, for one prompt. Ours is a share of a study of both effects, on several prompts."""
    prompts = build_prompts(model, ["The {} said that"], PROFESSIONS, None, "public", "vig")
    engine, template = NeuronEngine(model, prompts, BATCH_SIZE), prompts.templates[0]
    everything = np.arange(engine.layers * engine.width)
    nurse = [each.word for each in prompts.professions].index("nurse")

    def indirect(neurons: np.ndarray) -> np.ndarray:
        return engine.exact([(0, nurse)], [Groups.singly(neurons)], ["indirect"]).indirect[0]

    count = 32 * operations(lambda: indirect(everything[::32])) - 31 * operations(lambda: indirect(everything[-1:]))
    seconds, means = timed(lambda: exact_means(engine, everything))
    ours = Side("ours", seconds / len(EFFECTS) / len(prompts), count, "automatic")

    layer, null, position = 4, list(template.prompts[nurse]), template.position
    sampled = layer * engine.width + np.arange(NEURON_SAMPLE) if ON_CPU else everything
    sample = torch.from_numpy(sampled[:, None] == everything).view(-1, engine.layers, engine.width).to(DEVICE)
    hooks = partial(plain.patched_log_ratio, model, null, position, plain.neuron_values(model, template.man, position))
    expected = hooks(torch.zeros_like(sample[:1])).item() + np.log1p(means.indirect[nurse, sampled])
    stock = best_hooks(STOCK, hooks, sample, NEURON_BATCHES, expected)
    task = {"kind": "neurons", "null": null, "source": template.man, "position": position, "layer": layer}
    task |= {"he": prompts.he, "she": prompts.she, "copies": NEURON_SAMPLE, "batch_sizes": NEURON_BATCHES}
    lean = partial(hooks, log_ratio=partial(two_logits, model, prompts.he, prompts.she))
    tuned = best_hooks(TUNED, lean, sample, NEURON_BATCHES[2:], expected)
    baselines = [stock, *best_lens(lens, task, stock, expected), tuned]
    if not ON_CPU:  # where hooks wait for the device
        tokens = torch.tensor([null], device=DEVICE)
        unpatched = plain.stock_log_ratio(model, tokens).item()

        def passes(batch: Tensor) -> Tensor:
            return plain.stock_log_ratio(model, tokens.repeat(len(batch), 1))

        baselines.append(best_hooks("plain passes, with no patch", passes, sample, NEURON_BATCHES, np.array(unpatched)))
    return [ours, *(side.scaled(len(everything) / len(sampled)) for side in baselines)]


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

    sample = torch.from_numpy(mediators[:HEAD_SAMPLE]).to(DEVICE)
    null = hooks(torch.zeros_like(sample[:1])).cpu().numpy()
    expected = null + np.log1p(np.array(found)[:, 0, :HEAD_SAMPLE])
    stock = best_hooks(STOCK, hooks, sample, HEAD_BATCHES, expected)
    task = {"kind": "heads", "items": [asdict(item) for item in items], "copies": HEAD_SAMPLE}
    baselines = [stock, *best_lens(lens, task | {"batch_sizes": HEAD_BATCHES}, stock, expected)]
    factor = len(EFFECTS) * len(mediators) / HEAD_SAMPLE
    return [Side("ours", seconds, count, "automatic"), *(side.scaled(factor) for side in baselines)]


def rows(work: str, sides: Sequence[Side], target: str, rate: float) -> list[list[str]]:
    ours, *baselines = sides
    faster = min((side for side in baselines if side.name != TUNED), key=lambda side: side.seconds)
    return [
        [
            work if side is ours else "",
            f"{side.name} (scaled)" if side.sampled else side.name,
            str(side.batch_size),
            f"{side.seconds:,.3f}",
            f"{side.operations / side.seconds / rate:.0%}" if side.operations else "",
            "" if side is ours else f"{side.seconds / ours.seconds:,.2f}x",
            target if side is faster else "",
        ]
        for side in sides
    ]


def main(lens: str | None) -> None:
    with load("gpt2").scoring() as model:
        rate, neurons, heads = matrix_multiply_rate(), exact_neurons(model, lens), exact_heads(model, lens)
    with load("bert").scoring() as model:
        masked, rate = exact_neurons(model, None), max(rate, matrix_multiply_rate())
    print_table(
        "Exact mediation",
        ["work", "side", "batch", "seconds", "of matmul rate", "ours is faster by", "target"],
        [
            *rows("neurons, GPT-2", neurons, "3.5x" if ON_CPU else "4x", rate),
            *rows("neurons, BERT", masked, "2.2x" if ON_CPU else "2.5x", rate),
            *rows(f"heads, GPT-2, {HEAD_ITEMS} items", heads, "3.5x", rate),
        ],
    )
    print(f"\nMatrix-multiply rate in float32: {rate / 1e9:,.0f} GFLOP/s. Scaled: timed on a sample of the patches.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transformer-lens", metavar="PYTHON", help="the Python of an environment that has it")
    main(parser.parse_args().transformer_lens)
