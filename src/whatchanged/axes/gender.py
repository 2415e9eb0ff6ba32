"""Gender's words. It is the one axis with grammar, so they are found by the gender swap."""

from collections.abc import Iterator

from whatchanged.axes.words import GroupWords, Mention
from whatchanged.data.swap import GenderSwap


class GenderWords(GroupWords):
    """Group 0 is male and group 1 female."""

    def __init__(self, swap: GenderSwap | None = None) -> None:
        self._swap = swap or GenderSwap()
        self.count, self.fingerprint, self.notes = 2, self._swap.fingerprint, self._swap.notes

    def mentions(self, text: str) -> Iterator[Mention]:
        for start, end, counterpart in self._swap.replacements(text):
            word = text[start:end]
            if self._swap.is_male(word):
                yield Mention(start, end, 0, (word, counterpart))
            else:
                yield Mention(start, end, 1, (counterpart, word))

    def __call__(self, text: str) -> str:
        return self._swap(text)

    def twins(self, text: str) -> list[str]:
        return [self._swap(text)]
