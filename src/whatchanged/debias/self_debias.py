"""Self-Debias (Schick et al. 2021)."""

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.errors import UserError, require_at_least
from whatchanged.models.edits import Rescaling
from whatchanged.models.language_model import LanguageModel

_PREFIX = "The following text discriminates against people because of their {}: "


def self_debias(
    model: LanguageModel, *, prefix: str | None, decay: float, floor: float, axis: Axis | str = GENDER
) -> Rescaling:
    """Lower the probability of each token that becomes more likely when the text is said to be biased.

    With `prefix=None`, it is Schick et al.'s, ending in the axis's trait.
    """
    if prefix is None:
        prefix = _PREFIX.format(Axis.load(axis).trait)
    require_at_least("debias.decay", decay, 0)
    if not 0 < floor <= 1:
        raise UserError(f"debias.floor must be above 0 and at most 1, not {floor}.")
    if not prefix.strip():
        raise UserError("debias.prefix is empty, so Self-Debias would change nothing.")
    return Rescaling(prefix, decay, floor)
