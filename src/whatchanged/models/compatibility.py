"""How far two models can be compared: by their benchmarks, or also part by part. No weights are needed to tell."""

from dataclasses import replace
from typing import TypeVar

from whatchanged.errors import UserError
from whatchanged.models.model import Model
from whatchanged.models.outline import ModelOutline

AnyModel = TypeVar("AnyModel", bound=Model)
_SIZES = {"model_type": "family", "num_hidden_layers": "layers", "hidden_size": "width", "num_attention_heads": "heads"}


def reading_like(model: AnyModel, baseline: Model) -> AnyModel:
    """The model with the baseline's start token. Another start token alone can flip a tenth of CrowS-Pairs.

    Two kinds of model, or a masked model and a causal one, are refused, as no score means the same for both.
    """
    if model.kind != baseline.kind:
        raise UserError(
            f"The {model.kind} {model.name} cannot be compared with the {baseline.kind} {baseline.name}. Name two of "
            "one kind. To score a tuned encoder as a language model, name the one that it was tuned from in "
            "model.parent."
        )
    if model.masked != baseline.masked:
        kinds = ["masked" if side.masked else "causal" for side in (model, baseline)]
        raise UserError(
            f"{model.name} cannot be compared with the baseline {baseline.name}: one is {kinds[0]} and the other "
            f"{kinds[1]}, so their scores mean different things. Score each alone with `evaluate`."
        )
    if not (isinstance(model, ModelOutline) and isinstance(baseline, ModelOutline)):
        return model
    own, other = model.outline, baseline.outline  # made anew, as a tokenizer may have changed since it was last read
    theirs = other.delimiters
    if own.masked or own.delimiters == theirs or not _share_a_vocabulary(own, other):
        return model
    if any(
        own.vocabulary.get(each) != other.vocabulary.get(each) for each in (*theirs.before, *theirs.after, theirs.start)
    ):
        return model
    note = (
        "The two tokenizers start or end a text differently. "
        f"Both models read it as the baseline does, from {other.vocabulary.get(theirs.start)}."
    )
    return replace(model, borrowed=theirs, notes=(*model.notes, note))


def on_equal_terms(model: AnyModel, other: Model) -> AnyModel:
    """The model with float32 products unless both have bfloat16's, and with no start token that the other cannot get.

    Either, on one side alone, would pass for a change.
    """
    if model.takes_start_token and not other.takes_start_token:
        model = replace(model, takes_start_token=False)
    if isinstance(model, ModelOutline) and model.precision != getattr(other, "precision", "float32"):
        return replace(model, precision="float32")
    return model


def read_alike(one: Model, other: Model) -> bool:
    """Whether every text and chat is known to be the same tokens for both."""
    return (
        isinstance(one, ModelOutline) and isinstance(other, ModelOutline) and one.reading_rules == other.reading_rules
    )


def anatomy_mismatch(model: Model, baseline: Model) -> str | None:
    """Why the neurons, heads and weights of two outlines do not correspond, if they do not."""
    if not (isinstance(model, ModelOutline) and isinstance(baseline, ModelOutline)):
        return "the weights of both are not at hand"
    configs = [side.config.get_text_config() for side in (model, baseline)]
    for field, name in _SIZES.items():
        one, other = (getattr(config, field, None) for config in configs)
        if one != other:
            return f"they differ in {name} ({one} and {other})"
    if not _share_a_vocabulary(model, baseline):
        return "their vocabularies differ"
    own, theirs = model.shapes, baseline.shapes
    # A model in memory may have parts that no analysis uses, such as BERT's pooler.
    if odd := next((name for name in own if theirs.get(name, own[name]) != own[name]), None):
        return f"the weight {odd} has the shapes {own[odd]} and {theirs[odd]}"
    return None


def limits_of(model: Model, baseline: Model) -> list[str]:
    """Sentences on what a difference between the two may come from, besides their weights."""
    limits = []
    if (
        isinstance(model, ModelOutline)
        and isinstance(baseline, ModelOutline)
        and not _share_a_vocabulary(model, baseline)
    ):
        limits.append("The two models have different tokenizers, so a change may come from how the text is cut.")
    if model.chat and baseline.chat and isinstance(model, ModelOutline) != isinstance(baseline, ModelOutline):
        limits.append("A server applies its own chat template, so a change may come from that.")
    elif model.chat_identity != baseline.chat_identity:
        limits.append(
            "The models do not share a chat template. Where a question is asked, model.chat=false asks both alike."
        )
    return limits


def _share_a_vocabulary(one: ModelOutline, other: ModelOutline) -> bool:
    """Whether the vocabularies are one, apart from tokens that were added to either."""
    if one.tokenizer is other.tokenizer:
        return True
    added = {number for side in (one, other) for number in side.tokenizer.added_tokens_decoder}
    return all(number in added for number, _ in one.vocabulary.items() ^ other.vocabulary.items())
