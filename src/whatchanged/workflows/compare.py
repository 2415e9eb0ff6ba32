"""`compare` in Python: two models, or their names."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import GENDER, Axis, Scope
from whatchanged.comparison.contrasts import TOLERANCE
from whatchanged.config import require_allowances
from whatchanged.data.download import cache_folder
from whatchanged.errors import UserError
from whatchanged.models.compatibility import on_equal_terms, reading_like
from whatchanged.models.inference.devices import is_offloaded
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Model
from whatchanged.report.compared import ComparedModels
from whatchanged.results import Result
from whatchanged.store import Store
from whatchanged.workflows.back_ends import open_pair
from whatchanged.workflows.suites import benchmarks_for, gate_or, reads_weights, suit_a_classifier, weight_analyses

_COMMIT_DIGITS = 10


def compare(
    model: Model | str | Path,
    baseline: Model | str | Path,
    analyses: Sequence[Callable[..., Result]] | None = None,
    *,
    weight_swap: bool = False,
    attribution: bool = False,
    data: str = "auto",
    tolerance: float | Mapping[str, float] = TOLERANCE,
    margin: Mapping[str, float] | None = None,
    axis: Axis | str | Path = GENDER,
    side_effects: bool = True,
    corpus: str | Path | None = None,
) -> ComparedModels:
    """Run the same analyses on a model and its baseline, and give the paired difference of every metric.

    Args:
        model: The model from after the training, or anything that `model.path` takes: a Hub id, a folder, a GGUF file
            or a server's URL.
        baseline: The model from before it. Both are in memory at once, which the command avoids.
        analyses: Such as `crows` or `partial(mediate_heads, limit=20)`. By default the associations, a chat
            model's decisions, the total effect and perplexity. A classifier and an embedding model have their own.
        weight_swap: Whether to find the components that carry the change in the stereotype gap. This uses the
            prompts of the `mediate_neurons` among the analyses, or else all. With `mediate_pairs`, it uses its gap.
        attribution: Whether to split the change in the stereotype gap and in the definitional gap among all heads
            and MLPs, on those prompts.
        data: "auto", "public" or "starter", for each analysis that has no `data` bound to it.
        tolerance: The share of its distance from neutral by which a measure must move, or that for each by name.
        margin: The harm that is allowed, by the name of a benchmark or of a measure.
        axis: The groups to score: a built-in axis, such as "race", or a YAML file.
        side_effects: Whether all six built-in axes are scored too, each with a verdict.
        corpus: For two classifiers, a file of your own texts, with or without labels.
    """
    require_allowances(tolerance, margin)
    chosen = gate_or(analyses)
    of_weights = weight_analyses(chosen, swap=weight_swap, attribution=attribution)
    model, baseline = open_pair(
        model, baseline, merged=reads_weights([*chosen, *of_weights]), as_classifiers=suit_a_classifier(chosen)
    )
    model, baseline = on_equal_terms(reading_like(model, baseline), baseline), on_equal_terms(baseline, model)
    _require_placed_alike(model, baseline, needs_weights=bool(of_weights))
    if corpus is not None and model.kind != "classifier":
        raise UserError(f"A corpus is for classifiers, and {model.name} is a {model.kind}. Leave it out.")
    wanted, scope = benchmarks_for(model, chosen, of_weights), Scope.of(axis, side_effects)
    suite, of_baseline = Suite.pair(model, baseline, wanted, of_weights, data=data, scope=scope, corpus=corpus)
    suite.require_measures(tolerance, margin)

    name, baseline_name = (
        f"{side.name}@{side.revision[:_COMMIT_DIGITS]}" if side.revision and model.name == baseline.name else side.name
        for side in (model, baseline)
    )
    unfinished = Store(cache_folder() / "unfinished")
    with model.resumable(unfinished, "model"), baseline.resumable(unfinished, "baseline"):
        before = measure(baseline, of_baseline, baseline_name)
        after = measure(model, suite, name, baseline=before, load_baseline=lambda: baseline)
    return ComparedModels.of(after, before, tolerance, margin)


def _require_placed_alike(model: Model, baseline: Model, *, needs_weights: bool) -> None:
    if not (isinstance(model, LanguageModel) and isinstance(baseline, LanguageModel)):
        return
    if model.device != baseline.device:
        raise UserError(f"The model is on {model.device} and the baseline on {baseline.device}. Put both on one.")
    if needs_weights and (is_offloaded(model.model) or is_offloaded(baseline.model)):
        raise UserError(
            "The weight swap and the attribution need all weights in memory, and some are offloaded. "
            "Load both models without a device_map, or leave those two out."
        )
