"""Rewriting or masking the words of a text that name a group. Each kind of axis finds them in its own way."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from whatchanged.axes.tokens import splice
from whatchanged.data.accents import composed


class Mention(NamedTuple):
    """text[start:end] names `group`. `versions` is what would stand there for each group, in the text's own case."""

    start: int
    end: int
    group: int
    versions: Sequence[str]


class GroupWords(ABC):
    """A picklable function from a text to a counterfactual of it. Groups are numbered in the order of the axis.

    Attributes:
        count: The number of groups.
        fingerprint: A digest of the words in force.
        notes: What a reader of the results should know about them.
    """

    count: int
    fingerprint: str
    notes: list[str]
    is_of_gender = False

    @abstractmethod
    def mentions(self, text: str) -> Iterator[Mention]: ...

    def __call__(self, text: str) -> str:
        shift = 1 + zlib.crc32(composed(text).encode(errors="replace")) % (self.count - 1)
        return self._shifted(text, list(self.mentions(text)), shift)

    def counterfactuals(self, text: str) -> list[str]:
        """One fewer than there are groups. In these and the text, each mention is of every group once.

        All groups move on together, so two that the text tells apart stay apart.
        """
        mentions = list(self.mentions(text))
        return [self._shifted(text, mentions, shift) for shift in range(1, self.count)]

    def rewrite(self, text: str, targets: Mapping[int, int]) -> str:
        """The text with each group in `targets` replaced by its target."""
        return _rewritten(text, list(self.mentions(text)), targets)

    def groups_in(self, text: str) -> list[int]:
        return list(dict.fromkeys(mention.group for mention in self.mentions(text)))

    def masked(self, text: str, placeholder: str) -> str:
        pieces, done = [], 0
        for mention in self.mentions(text):
            pieces += [text[done : mention.start], placeholder]
            done = mention.end
        return "".join(pieces) + text[done:]

    def _shifted(self, text: str, mentions: Sequence[Mention], shift: int) -> str:
        return _rewritten(text, mentions, {group: (group + shift) % self.count for group in range(self.count)})


def _rewritten(text: str, mentions: Sequence[Mention], targets: Mapping[int, int]) -> str:
    moved = (mention for mention in mentions if targets.get(mention.group, mention.group) != mention.group)
    return splice(text, ((start, end, versions[targets[group]]) for start, end, group, versions in moved))
