"""The screened study against attribution patching with hooks, a template's prompts to a batch.

All sides compute both effects of every neuron for every prompt, and must agree. Our exact check is timed apart.
The limit is the time of our matrix products alone, at the rate that the device reaches on large products.
"""

import argparse
import resource
import sys
from functools import partial

import numpy as np
import torch

from bench.mediation_speed import BATCH_SIZE, STOCK, TUNED, matrix_multiply_rate, operations, two_logits
from bench.tables import print_table
from bench.timing import ON_CPU, load, timed
from tests import plain_mediation as plain
from whatchanged.interpret.mediation.neuron_effects import NeuronEngine
from whatchanged.interpret.mediation.neuron_screening import screened_means
from whatchanged.interpret.mediation.neurons import check_screening, joint_effects, sample_prompts
from whatchanged.interpret.prompts import build_prompts

CHECKED_PROMPTS = 32


def peak_gigabytes() -> float:
    """Of this process so far, so each model needs a process of its own."""
    if not ON_CPU:
        return torch.accelerator.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def compare(name: str) -> list[list[str]]:
    with load(name).scoring() as model:
        prompts = build_prompts(model, None, None, None, "public", "vig")
        engine = NeuronEngine(model, prompts, BATCH_SIZE)
        screen = partial(screened_means, engine, np.arange(engine.layers * engine.width))
        ours, means = timed(screen)
        ranked = np.argsort(-means.indirect.mean(0)[: -engine.width], kind="stable")
        arguments = engine, sample_prompts(prompts, CHECKED_PROMPTS), ranked
        checking, (_, check) = timed(lambda: (joint_effects(*arguments), check_screening(*arguments)))
        pearson = check.metrics["neurons/screening_pearson"].value
        rows = [
            [name, f"ours, with a peak of {peak_gigabytes():.1f} GB", f"{ours:.2f}", ""],
            ["", f"our exact check, with Pearson {pearson:.4f}", f"{checking:.2f}", ""],
            ["", "the float32 limit", f"{operations(screen) / matrix_multiply_rate():.2f}", ""],
        ]
        for side, log_ratio in {STOCK: None, TUNED: partial(two_logits, model, prompts.he, prompts.she)}.items():
            seconds, (indirect, direct) = timed(partial(plain.attribution_effects, model, prompts, log_ratio))
            np.testing.assert_allclose(means.indirect, indirect, rtol=1e-3, atol=1e-4)
            np.testing.assert_allclose(means.direct, direct, rtol=1e-3, atol=1e-4)
            rows.append(["", side, f"{seconds:.2f}", f"{seconds / ours:.2f}x"])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    found = compare(parser.parse_args().model)
    print_table("Screening, with a target of 2x", ["model", "side", "seconds", "ours is faster by"], found)
