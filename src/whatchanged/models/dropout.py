"""Changing dropout in a built model. Editing its config would do nothing now, and be saved for later."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch
from torch import nn

from whatchanged.console import log
from whatchanged.models.inference.lm_head import sample_tokens
from whatchanged.models.inference.modes import in_mode, own_random_state
from whatchanged.models.language_model import LanguageModel

# A rate, or a module that holds one. Dropping whole blocks ("layerdrop", "drop_path") is another method.
_NAME = re.compile(r"dropout|pdrop|(^|_)drop$")
_OF_ATTENTION = re.compile(r"(attn|attention)_(probs_)?p?drop.*")
_TRIAL_RATE = 0.5

Place = tuple[nn.Module, str]  # a module and its attribute


@dataclass(frozen=True)
class DropoutRates:
    hidden: float
    attention: float


@contextmanager
def dropout_rates(model: LanguageModel, rates: DropoutRates | None) -> Iterator[None]:
    """Use `rates` inside the block, and the model's own again after it. None changes nothing."""
    if rates is None:
        yield
        return
    if len(kinds := dropout_kinds(model)) == 1:
        log.warning("%s has %s dropout only, so only that rate is raised.", model.name, *kinds)
    with _using(model, rates):
        yield


def no_dropout(model: LanguageModel) -> AbstractContextManager[None]:
    """Inside the block, the model computes the same in training as in scoring."""
    return _using(model, DropoutRates(0.0, 0.0))


def dropout_kinds(model: LanguageModel) -> list[str]:
    """Which of "hidden" and "attention" dropout the model has. Each is tried, as a model may ignore a rate."""
    tokens = sample_tokens(model.model)

    def states(hidden: float = 0, attention: float = 0) -> torch.Tensor:
        with (
            _using(model, DropoutRates(hidden, attention)),
            own_random_state(model.device),
        ):
            torch.manual_seed(0)
            return model.hidden_states(tokens).detach()

    # On Apple's GPUs, attention with no gradient refuses dropout.
    with torch.enable_grad(), in_mode(model.model, training=True):
        plain = states()
        return [kind for kind in ("hidden", "attention") if not torch.allclose(states(**{kind: _TRIAL_RATE}), plain)]


@contextmanager
def _using(model: LanguageModel, rates: DropoutRates) -> Iterator[None]:
    places = _places(model)
    previous = {place: getattr(*place) for place in places}
    try:
        for place, kind in places.items():
            setattr(*place, getattr(rates, kind))
        yield
    finally:
        for place, rate in previous.items():
            setattr(*place, rate)


def _places(model: LanguageModel) -> dict[Place, str]:
    """Where the rates are kept, each with its kind: as the family's row has them, or else by their names."""
    family, base = model.family, model.model.base_model
    if not family or not (family.hidden_dropout or family.attention_dropout):
        return dict(place for module in base.modules() for place in _named_places(module))
    places: dict[Place, str] = {}
    for kind, patterns in {"hidden": family.hidden_dropout, "attention": family.attention_dropout}.items():
        for path, _, attribute in (pattern.rpartition(".") for pattern in patterns):
            places |= {(module, attribute): kind for name, module in base.named_modules() if fnmatchcase(name, path)}
    return places


def _named_places(module: nn.Module) -> Iterator[tuple[Place, str]]:
    in_attention = "Attention" in type(module).__name__
    for name, value in (*vars(module).items(), *module.named_children()):
        if not _NAME.search(name) or name.startswith("lora"):
            continue
        kind = "attention" if _OF_ATTENTION.fullmatch(name) or (in_attention and name == "dropout") else "hidden"
        if isinstance(value, nn.Dropout):
            yield (value, "p"), kind
        elif type(value) in (int, float):
            yield (module, name), kind
