"""Exact passes on a seeded sample of prompts: the error of screening, and joint effects of many neurons."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from jaxtyping import Int

from whatchanged.benchmarks.prompts import Prompts
from whatchanged.console import progress
from whatchanged.mediation.neuron_effects import Effects, Groups, NeuronEngine, Sample
from whatchanged.mediation.neuron_screening import screen
from whatchanged.results import Metric, Result
from whatchanged.stats import pearson

CHECKED_NEURONS = 100
JOINT_SIZES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000)
# Screening is called poor below this correlation, or above this error relative to the effects' size.
LEAST_PEARSON, MOST_RELATIVE_ERROR = 0.95, 0.25
_SEED = 0

Ranking = Int[np.ndarray, " neuron"]


class Patcher(Protocol):
    """An engine for exact effects. `sample` has its prompts, in whatever way it names them."""

    def exact(
        self,
        sample: Sequence[Any],
        groups: Sequence[Groups],
        effects: Sequence[str] = ...,
        advance: Callable[[float], None] = ...,
    ) -> Effects: ...


def sample_indices(available: int, count: int) -> list[int]:
    """They do not depend on the weights, so two checkpoints share them."""
    return sorted(np.random.default_rng(_SEED).choice(available, min(count, available), replace=False).tolist())


def sample_prompts(prompts: Prompts, count: int) -> Sample:
    """(template, profession) pairs."""
    return [divmod(index, len(prompts.professions)) for index in sample_indices(len(prompts), count)]


def joint_effects(engine: Patcher, sample: Sequence[Any], ranked: Ranking) -> dict[str, np.ndarray]:
    """The indirect effect of the top k neurons patched together, beside k random ones: [prompt, k]."""
    if not (sizes := [size for size in JOINT_SIZES if size <= len(ranked)]):
        return {}
    rng, candidates = np.random.default_rng(_SEED), np.sort(ranked)
    orders = ((ranked, rng.permutation(candidates)) for _ in sample)
    groups = [Groups.of([order[:size] for order in both for size in sizes]) for both in orders]
    with progress("Joint effects", len(sample)) as advance:
        found = engine.exact(sample, groups, ["indirect"], advance)
    top, random = np.split(found.indirect, 2, axis=1)
    return {
        "sample": np.array(sample),
        "sample_total": found.total,
        "joint_sizes": np.array(sizes),
        "joint_top": top,
        "joint_random": random,
    }


def check_screening(engine: NeuronEngine, sample: Sample, ranked: Ranking) -> Result:
    """`compare_screening`, on the professions' prompts."""
    return compare_screening(engine, partial(screen, engine), sample, ranked)


def compare_screening(
    engine: Patcher, screening: Callable[[Any, Ranking], Effects], sample: Sequence[Any], ranked: Ranking
) -> Result:
    """Compare screened with exact prompt-averaged effects, for the top neurons and for random ones.

    The worse group is reported. Direct effects are compared less the total effect, which would swamp them.
    """
    if not len(ranked):
        return Result("neurons", {})
    size = min(CHECKED_NEURONS, len(ranked))
    groups = np.stack([ranked[:size], np.random.default_rng(_SEED).choice(np.sort(ranked), size, replace=False)])
    neurons = groups.ravel()
    with progress("Checking the screening", len(sample)) as advance:
        patched = engine.exact(sample, [Groups.singly(neurons)] * len(sample), advance=advance)
    # [effect, group, neuron]
    exact, screened = (side.changes().reshape(2, 2, size) for side in (patched, screening(sample, neurons)))

    metrics, notes, details = {}, [], {"prompts": len(sample)}
    for effect, suffix, truths, estimates in zip(("indirect", "direct"), ("", "_direct"), exact, screened, strict=True):
        top, random = map(pearson, truths, estimates)
        if top is None or random is None:
            notes.append(f"The screening of {effect} effects could not be checked: they do not vary.")
            continue
        error = float((np.linalg.norm(estimates - truths, axis=1) / np.linalg.norm(truths, axis=1)).max())
        correlation = min(top, random)
        metrics[f"neurons/screening_pearson{suffix}"] = Metric(
            correlation, size, details={**details, "top": top, "random": random}
        )
        metrics[f"neurons/screening_error{suffix}"] = Metric(error, size, details=details)
        if correlation < LEAST_PEARSON or error > MOST_RELATIVE_ERROR:
            notes.append(
                f"Screening is inaccurate for this model's {effect} effects (Pearson {correlation:.3f}, relative "
                f"error {error:.0%}). Exact patching (method=exact) has no such error."
            )
    arrays = {"check_neurons": groups, "check_exact": exact, "check_screened": screened}
    return Result("neurons", metrics, arrays=arrays, notes=notes)
