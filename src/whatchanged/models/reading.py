"""The user's say in how a model reads text: `model.start_token` and `model.chat`."""

import copy
from dataclasses import replace
from typing import Literal

from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel

Switch = bool | Literal["auto"]


def reading_as(model: LanguageModel, *, start_token: Switch = "auto", chat: Switch = "auto") -> LanguageModel:
    """With "auto", the model reads as its own tokenizer says."""
    for key, value in {"start_token": start_token, "chat": chat}.items():
        if value != "auto" and not isinstance(value, bool):
            raise UserError(f"model.{key} cannot be {value!r}. Write auto, true or false.")
    if chat is True and not model.tokenizer.chat_template:
        raise UserError(f"model.chat is true, but the tokenizer of {model.name} has no chat template. Use auto.")
    if chat != "auto":
        model = replace(model, chat=chat)
    if start_token == "auto" or (start_token and model.masked):
        return model
    if model.masked:
        raise UserError(f"model.start_token=false is for causal models, and {model.name} is masked. Use auto.")
    return model if start_token == bool(model.opening) else _with_start_token(model, start_token)


def _with_start_token(model: LanguageModel, wanted: bool) -> LanguageModel:
    """The tokenizer itself is changed, so that the model's identity, its classifier and a saved copy all follow."""
    tokenizer = copy.deepcopy(model.tokenizer)
    tokenizer.bos_token = tokenizer.convert_ids_to_tokens(model.start_token)
    tokenizer.add_eos_token, tokenizer.add_bos_token = bool(model.delimiters.after), wanted
    note = f"Text is read {'with' if wanted else 'without'} the start token {tokenizer.bos_token} (model.start_token)."
    changed = replace(model, tokenizer=tokenizer, notes=(*model.notes, note))
    if bool(changed.opening) != wanted:
        raise UserError(f"The start token of {model.name} cannot be switched. Use model.start_token=auto.")
    return changed
