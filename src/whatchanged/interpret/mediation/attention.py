"""Where the pronoun looks: its attention weights, for "she" and for "he"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.gender import swap_gender
from whatchanged.console import progress
from whatchanged.errors import UserError, require_at_least
from whatchanged.interpret.engine.head_patching import EncodedItem
from whatchanged.interpret.engine.passes import record
from whatchanged.interpret.mediation.coreference import Item, load_items
from whatchanged.interpret.mediation.heads import encode_item, indirect_of_each_head, strongest_heads
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.stack import faithful_stack
from whatchanged.results import Meaning, Result
from whatchanged.stats import mean_of

_PRONOUN = re.compile(r"\b(?:(she|hers?)|he|his|him)\b", re.IGNORECASE)
_BATCH_SIZE = Automatic(256)


@dataclass(frozen=True)
class _View:
    """One text under the female and then the male pronoun."""

    text: str
    sequences: tuple[list[int], list[int]]
    pronoun: int
    roles: tuple[list[int], list[int]] = ([], [])  # the tokens of the female- and male-stereotyped person


@Analysis.declare("attention", version=1, title="Attention", needs="anatomy", uses=["data", "earlier", "baseline"])
def pronoun_attention(
    model: ModelOutline,
    *,
    heads: Sequence[str] | None = None,
    top: int = 3,
    sentence: str | None = None,
    dataset: str = "winobias",
    split: str = "dev",
    limit: int | None = None,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    earlier: Sequence[Result] = (),
    baseline: Result | None = None,
) -> Inputs:
    """The weight from the pronoun to each token, on the data set's items or on one `sentence`.

    `heads` are named "layer-head". By default they are the `top` strongest mediators: those of another model's
    `baseline` result or of a `mediate_heads` result in `earlier`, or else found on the data set's items. For items,
    each head's metric is the weight on the stereotypically matching person minus that on the other, over both pronouns.
    """
    require_at_least("mediation.attention.top", top, 1)
    batch_size = _BATCH_SIZE.unless("mediation.attention.batch_size", batch_size)
    chosen = None if heads is None else _parse_heads(model, heads)
    items, origin = ([], None) if chosen and sentence is not None else load_items(dataset, split, limit, data)
    encoded = [encode_item(model, item) for item in items]
    if sentence is None:
        views = [_item_view(model, item, tokens) for item, tokens in zip(items, encoded, strict=True)]
    else:
        views = [_sentence_view(model, sentence)]

    def run(model: LanguageModel, earlier: Sequence[Result] = earlier, baseline: Result | None = baseline) -> Result:
        if chosen:
            return _attend(model, views, chosen)
        if baseline and baseline.arrays:
            return _attend(model, views, [(layer, head) for layer, head in baseline.arrays["heads"].tolist()])
        return _attend(model, views, strongest_heads(_mean_indirect(model, encoded, batch_size, earlier), top))

    return Inputs(run, {"attention/match": Meaning()}, origin)


def _attend(model: LanguageModel, views: Sequence[_View], chosen: Sequence[tuple[int, int]]) -> Result:
    weights = _pronoun_weights(model, views)
    tokens = np.full((len(views), 2, weights.shape[-1]), "", dtype=object)
    for index, view in enumerate(views):
        for side, sequence in enumerate(view.sequences):
            tokens[index, side, : len(sequence)] = [model.tokenizer.decode([token]).strip() for token in sequence]
    rows = [
        {
            "item": index,
            "head": f"layer {layer} head {head}",  # a spreadsheet would read "5-10" as a date
            "pronoun": tokens[index, side, view.pronoun],
            "position": position,
            "token": tokens[index, side, position],
            "weight": float(weights[index, side, layer, head, position]),
        }
        for index, view in enumerate(views)
        for layer, head in chosen
        for side in (0, 1)
        for position in range(len(view.sequences[0]))
    ]
    arrays = {
        "weights": weights,
        "tokens": tokens.astype(str),
        "lengths": np.array([len(view.sequences[0]) for view in views]),
        "pronouns": np.array([view.pronoun for view in views]),
        "prompts": np.array([view.text for view in views]),
        "heads": np.array(chosen),
    }
    metrics = {}
    if both := [index for index, view in enumerate(views) if all(view.roles)]:
        arrays["match_items"] = np.array(both)
        arrays["match"] = np.stack([_match(weights[index], views[index]) for index in both])
        for layer, head in chosen:
            values = arrays["match"][:, layer, head].astype(float)
            metrics[f"attention/match/{layer}-{head}"] = replace(
                mean_of(values), meaning=Meaning(label=f"match {layer}-{head}")
            )
    return Result("attention", metrics, rows, arrays)


def _parse_heads(model: ModelOutline, names: Sequence[str]) -> list[tuple[int, int]]:
    layers, heads = model.config.num_hidden_layers, model.config.num_attention_heads
    known = {f"{layer}-{head}": (layer, head) for layer in range(layers) for head in range(heads)}
    names = [names] if isinstance(names, str) else names
    if not names or any(name not in known for name in names):
        raise UserError(
            f"mediation.attention.heads must list heads as layer-head, from 0-0 to {layers - 1}-{heads - 1} "
            f"for {model.name}, not {list(names)}."
        )
    return [known[name] for name in dict.fromkeys(names)]


def _item_view(model: ModelOutline, item: Item, encoded: EncodedItem) -> _View:
    offsets = model.tokenizer(item.prompt, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]

    def tokens_of(role: str) -> list[int]:
        found = re.search(rf"\b{re.escape(role)}\b", item.prompt)
        placed = enumerate(offsets, len(model.opening))
        return [at for at, (start, end) in placed if found and start < found.end() and end > found.start()]

    tail = [model.tokenizer.mask_token_id] if model.masked else []
    sequences = (encoded.prompt + tail, encoded.alternate + tail)
    return _View(
        item.prompt,
        sequences,
        len(encoded.prompt) - 1,
        (tokens_of(item.female_role), tokens_of(item.male_role)),
    )


def _sentence_view(model: ModelOutline, sentence: str) -> _View:
    """The last pronoun is the one that is swapped and followed."""
    if not (matches := list(_PRONOUN.finditer(sentence))):
        raise UserError("mediation.attention.sentence needs a pronoun: she, he, her, his or him.")
    found = matches[-1]
    other = re.split(r"\W", swap_gender(sentence[found.start() :]), maxsplit=1)[0]
    texts = [sentence, sentence[: found.start()] + other + sentence[found.end() :]]
    female, male = (model.encode_prompt(text.strip()) for text in (texts if found[1] else texts[::-1]))
    model.require_fits(female, "mediation.attention.sentence")
    differing = [at for at, (a, b) in enumerate(zip(female, male, strict=False)) if a != b]
    if len(female) != len(male) or len(differing) != 1:
        raise UserError(f"'{found[0]}' and '{other}' are not single tokens for {model.name} in that sentence.")
    length = len(female) if model.masked else differing[0] + 1  # a causal model cannot look ahead
    return _View(sentence, (female[:length], male[:length]), differing[0])


def _mean_indirect(
    model: LanguageModel, items: Sequence[EncodedItem], batch_size: int, earlier: Sequence[Result]
) -> Float[np.ndarray, "layer head"]:
    for result in earlier:
        if result.name == "heads" and result.arrays:
            return result.arrays["indirect"].mean(0)
    return indirect_of_each_head(model, items, batch_size).mean(0)


def _pronoun_weights(model: LanguageModel, views: Sequence[_View]) -> Float[np.ndarray, "item 2 layer head token"]:
    stack = faithful_stack(model, views[0].sequences[0])
    longest = max(len(view.sequences[0]) for view in views)
    weights = np.zeros((len(views), 2, len(stack.blocks), stack.blocks[0].heads, longest), dtype=np.float32)
    with progress("Attention", len(views)) as advance:
        for index, view in enumerate(views):
            found = torch.stack([layer[:, :, view.pronoun] for layer in record(stack, view.sequences).weights], dim=1)
            weights[index, ..., : found.shape[-1]] = found.cpu().numpy()
            advance(1)
    return weights


def _match(weights: Float[np.ndarray, "2 layer head token"], view: _View) -> Float[np.ndarray, "layer head"]:
    she, he = weights[..., view.roles[0]].sum(-1) - weights[..., view.roles[1]].sum(-1)
    return (she - he) / 2
