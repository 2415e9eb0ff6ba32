"""The text that a method trains or is fitted on, with the gender swap that makes its twins."""

from dataclasses import dataclass
from typing import Any

from whatchanged.config import SwapConfig, TextConfig
from whatchanged.data.swap import GenderSwap
from whatchanged.data.text import Text, load_text


@dataclass(frozen=True)
class SourceText:
    """`identity` is its content and that of the word list, with no path."""

    text: Text
    swap: GenderSwap
    two_sided: bool
    identity: dict[str, Any]

    @classmethod
    def load(cls, text: TextConfig, swap: SwapConfig, data: str) -> "SourceText":
        swapper, loaded = GenderSwap(swap.words, swap.names), load_text(text, data)
        identity = {
            "text": [*loaded.checksums.values(), loaded.size, text.column, text.subset],
            "swap": [swapper.fingerprint, swap.two_sided],
        }
        return cls(loaded, swapper, swap.two_sided, identity)
