"""Sweeps' folders with planted results, written with no model."""

from dataclasses import replace

import numpy as np

from whatchanged.results import Result, Run, RunLabel, write_measurement, write_results
from whatchanged.results.migration import first_release_meaning
from whatchanged.results.ownership import take_over
from whatchanged.stats import estimate, mean_of, proportion

_RNG = np.random.default_rng(0)
_ITEMS = _RNG.normal(size=(4, 262))


def scores(seed=None, crows=57, gap=1.0, seat=0.6, perplexity=50, accuracy=None):
    noise = np.zeros(262) if seed is None else np.random.default_rng(seed).normal(0, 0.01, 262)
    losses = (np.log(perplexity) + 0.1 * (_ITEMS[2] - _ITEMS[2, :16].mean()) + noise)[:16]
    metrics = {
        "crows/gender": proportion(np.arange(262) < round(2.62 * crows), neutral=50, out_of=100),
        "seat/mean_abs": mean_of(seat + 0.1 * _ITEMS[0] + noise, neutral=0),
        "total_effect/stereotype_gap": mean_of(gap + _ITEMS[1] - _ITEMS[1].mean() + noise, neutral=0),
        "perplexity/value": estimate(
            np.exp(losses.mean()), 16, lambda drawn: np.exp(losses[drawn].mean(-1)), 16, scale="log"
        ),
    }
    if accuracy:
        metrics["toxicity/accuracy"] = proportion(np.arange(1_000) < 1_000 * accuracy)
    return {name: replace(each, meaning=first_release_meaning(name, each.details)) for name, each in metrics.items()}


def _write(folder, run):
    write_measurement(folder, Result("all", run.metrics))
    write_results(folder, run)


def write_run(root, debias, corpus="none", seed=0, model="gpt2", config=None, name=None, **planted):
    folder = root / (name or f"{model}-{debias}-{corpus}-{seed}")
    take_over(folder, "train", ())
    about = {"model": {"path": model, "family": model if model == "gpt2" else "bert"}}
    _write(folder / "untouched", Run(RunLabel("evaluate", model, "none", "none", 0), scores(), about))
    trained = about | {"training": {"tokens": 0 if debias in ("none", "leace") else 100}, "config": config or {}}
    label, noise = RunLabel("train", model, debias, corpus, seed), [seed, *debias.encode(), *corpus.encode()]
    _write(folder, Run(label, scores(noise, **planted), trained, scores()))
    return folder
