"""Dropout as a debiasing method (Webster et al. 2020)."""

from whatchanged.debias.recipe import Recipe
from whatchanged.errors import UserError
from whatchanged.models.dropout import DropoutRates, dropout_kinds
from whatchanged.models.language_model import LanguageModel


def dropout(model: LanguageModel, *, masked: DropoutRates, causal: DropoutRates) -> Recipe:
    """Train on the control's batches, with higher dropout rates."""
    rates = masked if model.masked else causal
    for name, rate in vars(rates).items():
        if not 0 <= rate < 1:
            raise UserError(f"debias.{model.objective}.{name} must be at least 0 and below 1, not {rate}.")
    if not dropout_kinds(model):
        raise UserError(f"{model.name} has no dropout to raise, so debias=dropout would equal the control.")
    return Recipe(dropout=rates)
