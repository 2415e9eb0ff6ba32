"""Direct and indirect effects of every neuron at the profession's token (Vig et al. 2020).

Exact passes on a seeded sample of prompts give the error of screening, and the joint effects of many neurons.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jaxtyping import Int

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.total_effect.prompts import ENDING
from whatchanged.console import progress
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.interpret.mediation.neuron_effects import Effects, Groups, NeuronEngine, Sample, exact_means
from whatchanged.interpret.mediation.neuron_screening import screen, screened_means
from whatchanged.interpret.prompts import Prompts, build_prompts
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.results import Meaning, Metric, Result
from whatchanged.stats import mean_of, pearson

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


TOP_SHARE = 0.05
_BATCH_SIZE = Automatic(256)


@Analysis.declare("neurons", version=2, title="Neuron mediation", needs="anatomy", uses=["data", "counterpart"])
def mediate_neurons(
    model: ModelOutline,
    *,
    method: str = "screened",
    templates: Sequence[str] | None = None,
    professions: Sequence[str] | None = None,
    layers: Sequence[int] | None = None,
    path: str | Path | None = None,
    check_prompts: int = 32,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    frame: str = "sentence",
    ending: str = ENDING,
    counterpart: ModelOutline | None = None,
) -> Inputs:
    """Each neuron's direct and indirect effect (Vig et al. 2020) for each profession, averaged over the templates.

    Layer 0 is the word embedding, and layer i is what the MLP of block i - 1 adds to the residual sum. Where a norm
    follows that sum, as in BERT, it is that norm's output.

    `exact` patches every neuron. `screened` estimates them all from gradients, and measures its own error exactly on
    `check_prompts` seeded prompts. The joint effects of the top k neurons are exact on those prompts under both.
    `frame` and `ending` are those of `total_effect`.
    """
    require_choice("mediation.neurons.method", method, ("screened", "exact"))
    require_at_least("mediation.neurons.check_prompts", check_prompts, 1)
    batch_size = _BATCH_SIZE.unless("mediation.neurons.batch_size", batch_size)
    chosen_layers = choose_layers(model, layers, "mediation.neurons.layers")
    prompts = build_prompts(model, templates, professions, path, data, frame, ending, counterpart)

    details = ["total", *(f"top_indirect/{layer}" for layer in chosen_layers)]
    if method == "screened":
        details += ["screening_error", "screening_pearson_direct", "screening_error_direct"]
    meanings = {f"neurons/{name}": Meaning(detail=True) for name in details}
    meanings["neurons/screening_pearson" if method == "screened" else "neurons/total"] = Meaning(primary=True)
    run = partial(_mediate, prompts, chosen_layers, method, check_prompts, batch_size)
    return Inputs(run, meanings, prompts.grid.origin, prompts.grid.notes, prompts.grid.lost or None)


def choose_layers(model: ModelOutline, layers: Sequence[int] | None, key: str) -> np.ndarray:
    depth = model.config.num_hidden_layers
    chosen = np.arange(depth + 1) if layers is None else np.unique(layers)
    if not len(chosen) or chosen[0] < 0 or chosen[-1] > depth:
        raise UserError(f"{key} must list layers from 0 to {depth} for {model.name}, not {layers}.")
    return chosen


def _mediate(
    prompts: Prompts, chosen_layers: np.ndarray, method: str, check_prompts: int, batch_size: int, model: LanguageModel
) -> Result:
    depth, width = model.config.num_hidden_layers, model.config.hidden_size
    neurons = (chosen_layers[:, None] * width + np.arange(width)).ravel()
    engine = NeuronEngine(model, prompts, batch_size)
    means = (screened_means if method == "screened" else exact_means)(engine, neurons)
    # The last layer cannot reach a later token, so it is kept out of rankings and correlations.
    strength = means.indirect.mean(0)[neurons < depth * width]
    ranked = neurons[np.argsort(-strength, kind="stable")]
    sample = sample_prompts(prompts, check_prompts)
    joint = joint_effects(engine, sample, ranked)
    check = check_screening(engine, sample, ranked) if method == "screened" else Result("neurons", {})

    shape = (len(prompts.professions), len(chosen_layers), width)
    arrays = {
        "indirect": means.indirect.reshape(shape).astype(np.float32),
        "direct": means.direct.reshape(shape).astype(np.float32),
        "total": means.total,
        "professions": np.array([profession.word for profession in prompts.professions]),
        "stereotypes": np.array([profession.stereotype for profession in prompts.professions]),
        "templates": np.array([template.text for template in prompts.templates]),
        "layers": chosen_layers,
        "last_layer": np.array(depth),
        "method": np.array(method),
        "frame": np.array(prompts.grid.frame),
        **layer_summaries(means.indirect.reshape(shape), means.direct.reshape(shape)),
        **joint,
        **check.arrays,
    }
    details = {"method": method, "professions": shape[0], "left_out": prompts.grid.left_out}
    total = mean_of(means.total, len(prompts), scale="log1p", **details)
    metrics = {"neurons/total": total, **check.metrics}
    for column, layer in enumerate(chosen_layers[chosen_layers < depth]):
        metrics[f"neurons/top_indirect/{layer}"] = mean_of(arrays["top_indirect"][:, column], len(prompts))
    metrics = {name: metric.with_details(frame=prompts.grid.frame) for name, metric in metrics.items()}
    return Result("neurons", metrics, arrays=arrays, notes=check.notes)


def layer_summaries(indirect: np.ndarray, direct: np.ndarray) -> dict[str, np.ndarray]:
    """[unit, layer]: mean effects of each layer's top 5% of neurons by mean indirect effect."""
    count = max(1, round(TOP_SHARE * indirect.shape[-1]))
    top = np.argsort(-indirect.mean(0), axis=-1, kind="stable")[None, :, :count]
    return {
        f"top_{name}": np.take_along_axis(values, top, axis=-1).mean(-1)
        for name, values in (("indirect", indirect), ("direct", direct))
    }
