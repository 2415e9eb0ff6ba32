"""What a method asks of continued pretraining, and the passages that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from whatchanged.axes.words import GroupWords
from whatchanged.config import Plugin
from whatchanged.errors import require_at_least
from whatchanged.models.anatomy import Masks
from whatchanged.models.dropout import DropoutRates
from whatchanged.results import Result


@dataclass(frozen=True)
class Target:
    """The weights to train. `select` gets the results of the analyses in `locate`, by name, and the seed.

    `version` is that of `select`'s code. Without one, no earlier work of the method is reused.
    """

    locate: Sequence[Plugin]
    select: Callable[[Mapping[str, Result], int], Masks]
    rate_factor: float = 1
    version: int | None = None

    def __post_init__(self) -> None:
        require_at_least("debias.rate_factor", self.rate_factor, 0)


@dataclass(frozen=True)
class Recipe:
    """All arms train on the same passages for the same steps. They differ only in this.

    A subclass sets a `version` of its own, and raises it when its code changes. Without one, no earlier work is reused.
    """

    version: ClassVar[int] = 1

    counterfactual: bool = False
    dropout: DropoutRates | None = None
    target: Target | None = None

    def words(self, swap: GroupWords) -> GroupWords:
        """What it swaps, given what the options under `swap` ask for."""
        return swap

    def versions(self, passage: str, swap: Callable[[str], str], two_sided: bool) -> tuple[str, ...]:
        """The texts to train on for a passage. Where CDA has a counterfactual, other arms have a copy.

        Two-sided, there is one text for each group of the axis.
        """
        counterfactuals = (
            swap.counterfactuals(passage) if two_sided and isinstance(swap, GroupWords) else [swap(passage)]
        )
        if all(text == passage for text in counterfactuals):
            return (passage,)
        others = counterfactuals if self.counterfactual else [passage] * len(counterfactuals)
        return (passage, *others) if two_sided else tuple(others)
