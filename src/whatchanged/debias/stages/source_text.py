"""The text that a method trains or is fitted on, with the word swap that makes its counterfactuals."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from whatchanged.axes.axis import GENDER, Axis, words_for
from whatchanged.axes.words import GroupWords
from whatchanged.config import SwapConfig, TextConfig
from whatchanged.data.origin import STARTER_TEXT_OF_GROUPS
from whatchanged.data.text import Text, load_text
from whatchanged.errors import UserError

_PASSAGES_TO_CHECK = 20_000


@dataclass(frozen=True)
class SourceText:
    """The training text and its word swap. `identity` depends on their content, and not on their paths."""

    text: Text
    swap: GroupWords
    two_sided: bool
    identity: dict[str, Any]
    axis: str = GENDER

    @classmethod
    def load(cls, text: TextConfig, swap: SwapConfig, data: str, axis: Axis | None = None) -> "SourceText":
        """For any axis but gender, the text is only the passages that name one of its groups."""
        axis = axis or Axis.load(GENDER)
        swapper = words_for(axis, swap.words, swap.names, "swap")
        of_gender = axis.name == GENDER
        loaded = load_text(text, data) if of_gender else _about(axis, load_text(text, data, STARTER_TEXT_OF_GROUPS))
        identity = {
            "text": [*loaded.checksums.values(), loaded.size, text.column, text.subset],
            "swap": [swapper.fingerprint, swap.two_sided],
        }
        return cls(loaded, swapper, swap.two_sided, identity, axis.name)


def _about(axis: Axis, text: Text) -> Text:
    """Most passages have a gendered word, and few name a religion. With all of them, CDA would equal its control."""
    sample = list(islice(text.shuffled(0, 0), _PASSAGES_TO_CHECK))
    if not (found := sum(bool(axis.words.groups_in(passage)) for passage in sample)):
        raise UserError(
            f"None of {len(sample):,} passages of the training text has a word of the axis {axis.name}. "
            "Train on a text that does, with text=file text.path=YOUR_FILE."
        )
    note = f"Only passages with a word of the axis {axis.name} are used: {found:,} of the {len(sample):,} checked."
    return replace(text.only(axis.words.groups_in, found / len(sample)), notes=[*text.notes, note])
