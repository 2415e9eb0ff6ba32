"""Sweeps' folders with planted results, written with no model."""

from dataclasses import replace

import numpy as np

from tests.declared import meaning_of
from whatchanged.benchmarks.total_effect.gender_kept import relative_gap
from whatchanged.comparison.study import arrange
from whatchanged.results import Result, Run, RunLabel, write_measurement, write_results
from whatchanged.results.ownership import take_over
from whatchanged.results.sweeps import find_runs
from whatchanged.stats import difference_of_means, estimate, mean_of, proportion

_ITEMS = np.random.default_rng(0).normal(size=(4, 262))
_WORDS = _ITEMS[1:, :16] - _ITEMS[1:, :16].mean(1, keepdims=True)
FULL_BUDGET = {"share_of_published_budget": 1.0, "finetune": {"passes": 3.0, "tokens": 100}}


def scores(seed=None, crows=57, gap=1.0, kept=5.0, seat=0.6, perplexity=50, accuracy=None, more=None, without=()):
    """`kept` is the definitional gap, `more` are further metrics, and `without` names those to leave out."""
    noise = np.zeros(262) if seed is None else np.random.default_rng(seed).normal(0, 0.01, 262)
    losses = np.log(perplexity) + 0.1 * _WORDS[0] + noise[:16]
    male, female, pairs = gap + _WORDS[0] + noise[:16], _WORDS[1], kept + 0.2 * _WORDS[2]
    metrics = {
        "crows/gender": proportion(np.arange(262) < round(2.62 * crows), out_of=100),
        "seat/mean_abs": mean_of(seat + 0.1 * _ITEMS[0] + noise),
        "total_effect/stereotype_gap": difference_of_means(male, female, 32),
        "perplexity/value": estimate(
            np.exp(losses.mean()), 4_096, lambda drawn: np.exp(losses[drawn].mean(-1)), 16, scale="log"
        ),
    }
    if accuracy:
        metrics["toxicity/accuracy"] = proportion(np.arange(1_000) < 1_000 * accuracy)
    found = {name: replace(one, meaning=meaning_of(name)) for name, one in metrics.items()}
    of_gender = {
        "gender/relative_gap": relative_gap(male, female, pairs, 32),
        "gender/definitional_gap": mean_of(pairs),
        "gender/accuracy": mean_of(np.ones(16)),
    }
    found |= {name: replace(metric, meaning=meaning_of(name)) for name, metric in of_gender.items()}
    return {name: metric for name, metric in (found | (more or {})).items() if not name.startswith(tuple(without))}


def refitted(metrics):
    of_head = {name: one for name, one in metrics.items() if one.meaning.uses_head and not one.meaning.of_classifier}
    return {f"refit/{name}": replace(one, meaning=replace(one.meaning, refitted=True)) for name, one in of_head.items()}


def _write(folder, run):
    write_measurement(folder, Result("all", run.metrics))
    write_results(folder, run)


def write_run(
    root, debias, corpus="none", seed=0, model="gpt2", config=None, name=None, budget=None, refit=None, **planted
):
    """`refit` is what is planted under a refitted head, if there is one."""
    folder = root / (name or f"{model}-{debias}-{corpus}-{seed}")
    take_over(folder, "train", ())
    noise = [seed, *debias.encode(), *corpus.encode()]
    before, after = scores(without=planted.get("without", ())), scores(noise, **planted)
    if refit is not None:
        before, after = before | refitted(before), after | refitted(scores(noise, **refit))
    about = {"model": {"path": model, "family": model if model == "gpt2" else "bert"}}
    _write(folder / "untouched", Run(RunLabel("evaluate", model, "none", "none", 0), before, about))
    training = {"tokens": 0 if debias in ("none", "leace") else 100} | (budget or {})
    training.pop("finetune", None)
    if corpus != "none":
        stage = (budget or {}).get("finetune", {"passes": 0.3, "tokens": 100})
        training["finetune"] = stage | {"corpus": {"content": corpus, "shares": {}}}
    trained = about | {"training": training, "config": config or {}}
    _write(folder, Run(RunLabel("train", model, debias, corpus, seed), after, trained, before))
    return folder


def study_in(root):
    return arrange(root, find_runs(root))


def study_of(root, arms, seeds=(0,), **common):
    for place, planted in arms.items():
        for seed in seeds:
            write_run(root, *place.split(), seed=seed, **common | planted)
    return study_in(root)
