"""Whether two checkpoints can be compared part by part."""

from dataclasses import replace

from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel

_SIZES = {"model_type": "family", "num_hidden_layers": "layers", "hidden_size": "width", "num_attention_heads": "heads"}


def require_comparable(model: LanguageModel, baseline: LanguageModel) -> None:
    if reason := _mismatch(model, baseline):
        raise UserError(
            f"{model.name} cannot be compared with the baseline {baseline.name}: {reason}. "
            "A comparison needs one architecture and vocabulary. Score each alone with `evaluate`."
        )


def reading_like(model: LanguageModel, baseline: LanguageModel) -> LanguageModel:
    """The model with the baseline's start token. Another start token alone can flip a tenth of CrowS-Pairs."""
    if model.masked or model.delimiters == baseline.delimiters:
        return model
    start = baseline.tokenizer.convert_ids_to_tokens(baseline.start_token)
    note = (
        f"The two tokenizers start or end a text differently. Both models read it as the baseline does, from {start}."
    )
    return replace(model, borrowed=baseline.delimiters, notes=(*model.notes, note))


def _mismatch(model: LanguageModel, baseline: LanguageModel) -> str | None:
    for field, name in _SIZES.items():
        one, other = (getattr(side.model.config, field) for side in (model, baseline))
        if one != other:
            return f"they differ in {name} ({one} and {other})"
    one, other = (side.tokenizer.get_vocab() for side in (model, baseline))
    if one != other:
        token = min(one.items() ^ other.items(), key=lambda entry: entry[1])[0]
        return f"their vocabularies differ ({len(one):,} and {len(other):,} tokens, first at '{token}')"
    one, other = (
        {name: tuple(weight.shape) for name, weight in side.model.named_parameters(remove_duplicate=False)}
        for side in (model, baseline)
    )
    # A model in memory may have parts that no analysis uses, such as BERT's pooler.
    if odd := next((name for name in one if other.get(name, one[name]) != one[name]), None):
        return f"the weight {odd} has the shapes {one[odd]} and {other[odd]}"
    return None
