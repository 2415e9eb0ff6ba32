"""Gender swapping for counterfactual data augmentation (Webster et al. 2020), by rules and word lists."""

from whatchanged.data.swap.pronouns import count_pronouns
from whatchanged.data.swap.swapper import GenderSwap, swap_gender

__all__ = ["GenderSwap", "count_pronouns", "swap_gender"]
