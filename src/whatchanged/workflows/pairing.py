"""The analyses of a comparison, prepared so that both models are asked the same, as far as they can be."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from whatchanged.analysis import Prepared, prepare
from whatchanged.benchmarks.total_effect.prompts import ENDING
from whatchanged.errors import UserError
from whatchanged.interpret.attribution import attribute_change
from whatchanged.interpret.gaps import definitional_gap
from whatchanged.interpret.mediation.pair_tokens import load_pairs
from whatchanged.interpret.prompts import Prompts, build_prompts
from whatchanged.interpret.weight_swap import weight_swap_on_pairs
from whatchanged.models.outline import ModelOutline
from whatchanged.workflows.compatibility import Pairing
from whatchanged.workflows.plan import Agenda, weight_analyses

Named = tuple[str, Callable[..., Any]]  # an analysis, after the name that the config gave it
_ALL_PROMPTS = {"templates": None, "professions": None, "path": None, "frame": "sentence", "ending": ENDING}


@dataclass(frozen=True)
class Agendas:
    """One for each side, and one for what needs both models' weights. `limits` say what cannot be compared."""

    model: Agenda
    baseline: Agenda
    weights: Agenda | None
    limits: list[str]


def agendas_for(
    pairing: Pairing,
    benchmarks: Iterable[Named],
    mediation: Iterable[Named],
    blank: Agenda,
    *,
    swap: bool,
    attribution: bool,
) -> Agendas:
    """`blank` has all but the analyses. What needs one anatomy is left out for two models that have none."""
    outlines, data = (pairing.outline, pairing.baseline.outline), blank.data
    left_out, limits = [], []

    def both(analyses: Iterable[Named]) -> list[list[Prepared]]:
        found: list[list[Prepared]] = [[], []]
        for name, function in analyses:
            declared: Any = getattr(function, "func", function)
            if pairing.mismatch and getattr(declared, "needs", None) == "anatomy":
                left_out.append(name or declared.name)
                continue
            if getattr(declared, "name", None) == "neurons" and not pairing.read_alike:
                function = partial(function, **_shared(outlines, getattr(function, "keywords", {}), data))
            for side, own, other in zip(found, outlines, reversed(outlines), strict=True):
                counterpart = {} if pairing.read_alike else {"counterpart": other}
                side.append(prepare(function, own, name, data=data, **blank.scope.supplied, **counterpart))
        return found

    model, baseline = (
        replace(blank, benchmarks=scored, mediation=traced)
        for scored, traced in zip(both(benchmarks), both(mediation), strict=True)
    )
    of_weights = []
    for name, wanted in weight_analyses(model.mediation, swap=swap, attribution=attribution).items():
        if pairing.mismatch:
            left_out.append(f"the {name}")
        elif analysis := wanted if pairing.read_alike else _on_the_same_tokens(wanted, outlines, data):
            of_weights.append(prepare(analysis, outlines[0], data=data))
        else:
            limits.append(f"There is no {name}, as the two tokenizers read its prompts differently.")
    if left_out:
        if not model.analyses:
            raise UserError(
                f"{outlines[0].name} and {outlines[1].name} cannot be compared part by part: {pairing.mismatch}. "
                "Compare their benchmarks, as with metric=[crows,seat,total_effect,perplexity]."
            )
        limits.append(
            f"The models cannot be compared part by part, as {pairing.mismatch}. Not run: {', '.join(left_out)}."
        )
    if not pairing.share_a_vocabulary:
        limits.append("The two models have different tokenizers, so a change may come from how the text is cut.")
    if outlines[0].chat:
        limits.append("Of the built-in benchmarks, only BBQ and generation use the model's chat template.")
    if outlines[0].chat_identity != outlines[1].chat_identity:
        limits.append(
            "The models do not share a chat template. In BBQ and generation, model.chat=false asks both alike."
        )
    return Agendas(model, baseline, replace(blank, benchmarks=[], mediation=of_weights) if of_weights else None, limits)


def without_counterpart(prepared: Prepared) -> Callable[..., Any]:
    """The analysis with its other options, to be prepared for another pair of models."""
    options = {name: value for name, value in prepared.options.items() if name != "counterpart"}
    return replace(prepared, options=options).bound


def _prompts(model: ModelOutline, options: Mapping[str, Any], data: str, other: ModelOutline | None = None) -> Prompts:
    chosen = {name: options.get(name, default) for name, default in (_ALL_PROMPTS | {"data": data}).items()}
    return build_prompts(model, **chosen, counterpart=other)


def _shared(outlines: tuple[ModelOutline, ModelOutline], options: Mapping[str, Any], data: str) -> dict[str, Any]:
    """The option that keeps to the professions which both can read, if an added token has split or joined any."""
    shared = _prompts(outlines[0], options, data, outlines[1]).professions
    if all(_prompts(outline, options, data).professions == shared for outline in outlines):
        return {}
    return {"professions": [f"{profession.word}:{profession.stereotype}" for profession in shared]}


def _on_the_same_tokens(
    analysis: partial[Any], outlines: tuple[ModelOutline, ModelOutline], data: str
) -> partial[Any] | None:
    """An analysis of the weights gives one model's tokens to both. None if they would not be the other's too."""
    options = analysis.keywords
    if analysis.func is weight_swap_on_pairs:
        mirrored: dict[str, Any] = options | {"counterpart": outlines[0]}
        own, theirs = load_pairs(outlines[0], **options), load_pairs(outlines[1], **mirrored)
        return analysis if own.encoded == theirs.encoded else None
    options = options | _shared(outlines, options, data)
    prompts = [_prompts(outline, options, data) for outline in outlines]
    read = [[each.templates, each.he, each.she] for each in prompts]
    if analysis.func is attribute_change:
        for side, outline, each in zip(read, outlines, prompts, strict=True):
            side.append((gap := definitional_gap(outline, each)) and gap.passes)
    return partial(analysis, **options) if read[0] == read[1] else None
