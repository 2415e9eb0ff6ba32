"""What a method asks of continued pretraining, and the passages that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass

from whatchanged.models.dropout import DropoutRates


@dataclass(frozen=True)
class Recipe:
    """All arms train on the same passages for the same steps. They differ only in this."""

    counterfactual: bool = False
    dropout: DropoutRates | None = None

    def versions(self, passage: str, swap: Callable[[str], str], two_sided: bool) -> tuple[str, ...]:
        """The one or two texts to train on for a passage. Where CDA has the twin, other arms have a copy."""
        twin = swap(passage)
        if twin == passage:
            return (passage,)
        second = twin if self.counterfactual else passage
        return (passage, second) if two_sided else (second,)
