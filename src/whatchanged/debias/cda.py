"""Counterfactual data augmentation (Webster et al. 2020)."""

from whatchanged.debias.recipe import Recipe
from whatchanged.models.language_model import LanguageModel


def cda(model: LanguageModel) -> Recipe:
    """Train on each passage's counterfactuals, in which the axis's groups have changed places."""
    return Recipe(counterfactual=True)
