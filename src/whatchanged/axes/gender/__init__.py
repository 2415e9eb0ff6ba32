"""Gender swapping for counterfactual data augmentation (Webster et al. 2020), by rules and word lists."""

from whatchanged.axes.gender.pronouns import count_pronouns
from whatchanged.axes.gender.swap import GenderSwap, swap_gender

__all__ = ["GenderSwap", "count_pronouns", "swap_gender"]
