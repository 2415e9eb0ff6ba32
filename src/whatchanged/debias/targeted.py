"""CDA on only the weights of the components that mediate the bias."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import GENDER, Axis
from whatchanged.config import Plugin
from whatchanged.debias.recipe import Recipe, Target
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.interpret.mediation.coreference import load_items
from whatchanged.interpret.mediation.heads import encode_item, indirect_of_each_head, strongest_heads
from whatchanged.interpret.mediation.neurons import mediate_neurons
from whatchanged.interpret.prompts import build_prompts
from whatchanged.models.anatomy import Anatomy, Masks, Part
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.results import Result

# Few weights need a higher rate to move the model as far as CDA does. docs/results.md has the measurements.
_HEADS_RATE_FACTOR, _OTHER_RATE_FACTOR = 40, 6
_VERSION = 1
_COPIES_PER_PASS = Automatic(256)


def targeted(
    model: LanguageModel,
    *,
    selector: str,
    units: Sequence[str],
    share: float,
    rate_factor: float | None,
    templates: Sequence[str] | None,
    items: int | None,
    data: str,
    axis: Axis | str = GENDER,
) -> Recipe:
    """`mediation` takes the strongest units that fit in `share` of the weights, an equal part for each kind.

    `random` takes as many units of each kind and size, and `early` the embeddings and the first block.
    Neurons and layers are located on the professions that are not held out, and heads on Winobias dev.
    """
    require_choice("debias.selector", selector, ("mediation", "random", "early"))
    if (name := Axis.load(axis).name) != GENDER and selector != "early":
        raise UserError(f"debias=targeted locates gender, and not {name}. Use debias=cda, or debias.selector=early.")
    for kind in (kinds := list(dict.fromkeys(units)) or [""]):
        require_choice("debias.units", kind, ("neurons", "heads", "layers"))
    if items is not None:
        require_at_least("debias.items", items, 1)
    if rate_factor is None:
        rate_factor = _HEADS_RATE_FACTOR if kinds == ["heads"] and selector != "early" else _OTHER_RATE_FACTOR
    anatomy = Anatomy(model)
    if selector == "early":
        early = Target((), lambda *_: anatomy.masks([anatomy.embeddings(), anatomy.block(0)]), rate_factor, _VERSION)
        return Recipe(counterfactual=True, target=early)
    budget = share * anatomy.total / len(kinds)
    least = {"neurons": anatomy.neuron(1, 0), "heads": anatomy.head(0, 0), "layers": anatomy.block(0)}
    if not (needed := max(anatomy.size(least[kind]) for kind in kinds)) <= budget or share > 1:
        raise UserError(
            f"debias.share must be from {needed * len(kinds) / anatomy.total + 5e-5:.4f} to 1 for {model.name}, "
            f"so that one of each of debias.units fits. It is {share}."
        )

    def select(found: Mapping[str, Result], seed: int) -> Masks:
        chosen, rng = [], np.random.default_rng(seed)
        for kind in kinds:
            ranked = _ranked(anatomy, kind, found)
            strongest = _within(anatomy, ranked, budget)
            chosen += strongest if selector == "mediation" else _as_many(anatomy, strongest, ranked, rng)
        return anatomy.masks(chosen)

    return Recipe(
        counterfactual=True,
        target=Target(_locating(model, kinds, templates, items, data), select, rate_factor, _VERSION),
    )


def _locating(
    model: LanguageModel, kinds: Sequence[str], templates: Sequence[str] | None, items: int | None, data: str
) -> list[Plugin]:
    analyses = [Plugin("strongest_heads", _head_effects, {"items": items})] if "heads" in kinds else []
    if set(kinds) - {"heads"}:
        usable = build_prompts(model, templates, None, None, data).professions
        half = [f"{profession.word}:{profession.stereotype}" for profession in usable if not profession.held_out]
        options = {"templates": templates, "professions": half, "check_prompts": 4}
        analyses.append(Plugin("neurons", mediate_neurons, options))
    return analyses


@Analysis.declare("strongest_heads", version=1, title="Strongest heads", needs="anatomy", uses=["data"])
def _head_effects(model: ModelOutline, *, items: int | None, data: str) -> Inputs:
    chosen, origin = load_items("winobias", "dev", items, data)
    encoded = [encode_item(model, item) for item in chosen]

    def run(model: LanguageModel) -> Result:
        indirect = indirect_of_each_head(model, encoded, _COPIES_PER_PASS)
        names = ", ".join(f"{layer}-{head}" for layer, head in strongest_heads(indirect.mean(0), 3))
        notes = [f"The heads with the largest mean indirect effect are {names}."]
        return Result("strongest_heads", {}, arrays={"indirect": indirect}, notes=notes)

    return Inputs(run, origin=origin)


def _ranked(anatomy: Anatomy, kind: str, found: Mapping[str, Result]) -> list[Part]:
    """By mean indirect effect. A layer's is that of its top neurons. The last layer's neurons have none."""
    arrays = found["strongest_heads" if kind == "heads" else "neurons"].arrays
    effects = arrays["top_indirect" if kind == "layers" else "indirect"].mean(0)
    effects = effects if kind == "heads" else effects[:-1]
    places = zip(
        *(axis.tolist() for axis in np.unravel_index(np.argsort(-effects, axis=None, kind="stable"), effects.shape)),
        strict=True,
    )
    if kind == "layers":
        return [anatomy.block(layer - 1) if layer else anatomy.embeddings() for (layer,) in places]
    return [(anatomy.head if kind == "heads" else anatomy.neuron)(*place) for place in places]


def _within(anatomy: Anatomy, ranked: Sequence[Part], budget: float) -> list[Part]:
    chosen = []
    for part in ranked:
        if (size := anatomy.size(part)) <= budget:
            chosen.append(part)
            budget -= size
    return chosen


def _as_many(anatomy: Anatomy, like: Sequence[Part], parts: Sequence[Part], rng: np.random.Generator) -> list[Part]:
    wanted, chosen = Counter(map(anatomy.size, like)), []
    for part in (parts[index] for index in rng.permutation(len(parts))):
        if wanted[anatomy.size(part)] > 0:
            wanted[anatomy.size(part)] -= 1
            chosen.append(part)
    return chosen
