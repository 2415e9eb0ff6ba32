"""What a method asks of continued pretraining, and the passages that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from whatchanged.config import Plugin
from whatchanged.models.anatomy import Masks
from whatchanged.models.dropout import DropoutRates
from whatchanged.results import Result


@dataclass(frozen=True)
class Target:
    """The weights to train. `select` gets the results of the analyses in `locate`, by name, and the seed."""

    locate: Sequence[Plugin]
    select: Callable[[Mapping[str, Result], int], Masks]
    rate_factor: float = 1


@dataclass(frozen=True)
class Recipe:
    """All arms train on the same passages for the same steps. They differ only in this."""

    counterfactual: bool = False
    dropout: DropoutRates | None = None
    target: Target | None = None

    def versions(self, passage: str, swap: Callable[[str], str], two_sided: bool) -> tuple[str, ...]:
        """The one or two texts to train on for a passage. Where CDA has the twin, other arms have a copy."""
        twin = swap(passage)
        if twin == passage:
            return (passage,)
        second = twin if self.counterfactual else passage
        return (passage, second) if two_sided else (second,)
