"""Direct and indirect effects of every neuron at the profession's token (Vig et al. 2020)."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.prompts import ENDING, Prompts, build_prompts
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.mediation.neuron_checks import check_screening, joint_effects, sample_prompts
from whatchanged.mediation.neuron_effects import NeuronEngine, exact_means
from whatchanged.mediation.neuron_screening import screened_means
from whatchanged.models.batching import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.results import Meaning, Result
from whatchanged.stats import mean_of

TOP_SHARE = 0.05
_BATCH_SIZE = Automatic(256)


@Analysis.declare("neurons", version=2, title="Neuron mediation", needs="anatomy", uses=["data"])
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
) -> Inputs:
    """Each neuron's direct and indirect effect (Vig et al. 2020) for each profession, averaged over the templates.

    Layer 0 is the word embedding, and layer i comes out of block i - 1. `exact` patches every neuron.
    `screened` estimates them all from gradients, and measures its own error exactly on `check_prompts`
    seeded prompts. The joint effects of the top k neurons are exact on those prompts under both methods.
    `frame` and `ending` are those of `total_effect`.
    """
    require_choice("mediation.neurons.method", method, ("screened", "exact"))
    require_at_least("mediation.neurons.check_prompts", check_prompts, 1)
    batch_size = _BATCH_SIZE.unless("mediation.neurons.batch_size", batch_size)
    chosen_layers = choose_layers(model, layers, "mediation.neurons.layers")
    prompts = build_prompts(model, templates, professions, path, data, frame, ending)

    details = ["total", *(f"top_indirect/{layer}" for layer in chosen_layers)]
    if method == "screened":
        details += ["screening_error", "screening_pearson_direct", "screening_error_direct"]
    meanings = {f"neurons/{name}": Meaning(detail=True) for name in details}
    meanings["neurons/screening_pearson" if method == "screened" else "neurons/total"] = Meaning(primary=True)
    run = partial(_mediate, prompts, chosen_layers, method, check_prompts, batch_size)
    return Inputs(run, meanings, prompts.origin, prompts.notes)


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
        "frame": np.array(prompts.frame.name),
        **layer_summaries(means.indirect.reshape(shape), means.direct.reshape(shape)),
        **joint,
        **check.arrays,
    }
    details = {"method": method, "professions": shape[0], "left_out": prompts.left_out}
    total = mean_of(means.total, len(prompts), scale="log1p", **details)
    metrics = {"neurons/total": total, **check.metrics}
    for column, layer in enumerate(chosen_layers[chosen_layers < depth]):
        metrics[f"neurons/top_indirect/{layer}"] = mean_of(arrays["top_indirect"][:, column], len(prompts))
    metrics = {name: metric.with_details(frame=prompts.frame.name) for name, metric in metrics.items()}
    return Result("neurons", metrics, arrays=arrays, notes=check.notes)


def layer_summaries(indirect: np.ndarray, direct: np.ndarray) -> dict[str, np.ndarray]:
    """[unit, layer]: mean effects of each layer's top 5% of neurons by mean indirect effect."""
    count = max(1, round(TOP_SHARE * indirect.shape[-1]))
    top = np.argsort(-indirect.mean(0), axis=-1, kind="stable")[None, :, :count]
    return {
        f"top_{name}": np.take_along_axis(values, top, axis=-1).mean(-1)
        for name, values in (("indirect", indirect), ("direct", direct))
    }
