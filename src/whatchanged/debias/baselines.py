"""The two baselines that every method is compared with."""

from whatchanged.debias.recipe import Recipe
from whatchanged.models.language_model import LanguageModel


def none(model: LanguageModel) -> None:
    """The untouched model."""


def control(model: LanguageModel) -> Recipe:
    """The same training with no method. It separates the effect of a method from that of the text."""
    return Recipe()
