"""Changing dropout in a built model. Editing its config would do nothing now, and be saved for later."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase

from whatchanged.console import log
from whatchanged.models.language_model import LanguageModel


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
    family = model.family
    if not family.hidden_dropout:
        log.warning("%s has attention dropout only, so only that rate is raised.", model.name)
    wanted = dict.fromkeys(family.hidden_dropout, rates.hidden)
    wanted |= dict.fromkeys(family.attention_dropout, rates.attention)
    previous = []
    try:
        for pattern, rate in wanted.items():
            path, _, attribute = pattern.rpartition(".")
            for name, module in model.model.base_model.named_modules():
                if fnmatchcase(name, path):
                    previous.append((module, attribute, getattr(module, attribute)))
                    setattr(module, attribute, rate)
        yield
    finally:
        for module, attribute, rate in previous:
            setattr(module, attribute, rate)
