"""Rewriting a text with every gendered word replaced by its counterpart."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from whatchanged.axes.gender.pronouns import PRONOUN_PAIRS, PRONOUNS, swap_pronoun
from whatchanged.axes.gender.user_list import read_word_list
from whatchanged.axes.gender.word_lists import (
    AMBIGUOUS,
    FIXED_PHRASES,
    MALE_WORDS,
    ONE_WAY,
    TITLES,
    WORDS,
    Pair,
    is_gendered,
    is_title,
)
from whatchanged.axes.tokens import WORD, find_words, fold, match_case, splice, tokens_after, tokens_before
from whatchanged.axes.words import GroupWords, Mention
from whatchanged.data.accents import decomposed

_WORD = re.compile(WORD)


class GenderSwap:
    """A picklable function from a text to its gender-swapped counterfactual.

    Args:
        words: A two-column file (male, female) that replaces our word list. Pronouns swap either way.

    Attributes:
        fingerprint: The sha256 of the pairs in force, whatever their order or the file's name.
        notes: What a reader of the results should know about how the file was read.
    """

    def __init__(self, words: str | Path | None = None) -> None:
        self.notes: list[str] = []
        if words is None:
            self._words = _both_ways(WORDS) | ONE_WAY | {phrase: phrase for phrase in FIXED_PHRASES}
            self._ambiguous = AMBIGUOUS
            self._titles, male = TITLES, MALE_WORDS
        else:
            listed = read_word_list(Path(words))
            self.notes, male = listed.notes, listed.male
            self._words = {word: others[0] for word, others in listed.counterparts.items()}
            # A listed word swaps in every sense, except that "I miss you" and "5 ms" have no title in them.
            self._ambiguous = frozenset({"miss", "ms"})
            # If "lady" has both "gentleman" and "lord", the title takes the second.
            self._titles = {
                word: title
                for word, title in TITLES.items()
                if title in listed.counterparts.get(word, ()) and title != self._words[word]
            }
        self._male = male | {word for word, _ in PRONOUN_PAIRS}
        self._phrases = _phrases_by_first_word(self._words)
        # Stored results hold this digest. Its last part, once the first names, is empty.
        in_force = json.dumps([sorted(PRONOUN_PAIRS), self._words, self._titles, {}], sort_keys=True)
        self.fingerprint: str = hashlib.sha256(in_force.encode()).hexdigest()

    def __call__(self, text: str) -> str:
        return splice(text, self.replacements(text))

    def replacements(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Where each gendered word starts and ends, and its counterpart in the same case."""
        done = 0
        for match in find_words(text):
            start = match.start()
            if start < done or not (found := self._counterpart(text, match)):
                continue
            counterpart, done = found
            if counterpart != fold(text[start:done]):
                yield start, done, match_case(counterpart, text[start:done])

    def is_male(self, word: str) -> bool:
        """Whether a word that has a replacement is male."""
        return fold(word) in self._male

    def _counterpart(self, text: str, match: re.Match[str]) -> tuple[str, int] | None:
        """What replaces the word or phrase that starts at this match, and where that ends."""
        word, (start, end) = match[0], match.span()
        key = fold(word)
        for phrase in self._phrases.get(key, ()):
            # With its accents decomposed, the phrase is longer in the text than in the list.
            for stop in range(start + len(phrase), start + len(decomposed(phrase)) + 1):
                if fold(text[start:stop]) == phrase and not _WORD.match(text, stop, stop + 1):
                    return self._words[phrase], stop
        if key in PRONOUNS:
            return swap_pronoun(text, start, end), end
        if key in self._ambiguous and not is_gendered(word, tokens_before(text, start), tokens_after(text, end)):
            return None
        if key in self._titles and is_title(word, tokens_before(text, start), tokens_after(text, end)):
            return self._titles[key], end
        return (self._words[key], end) if key in self._words else None


def swap_gender(text: str) -> str:
    """The text with its gendered words swapped, keeping case, punctuation and spacing.

    >>> swap_gender("She gave her brother his book, and he thanked her.")
    'He gave his sister her book, and she thanked him.'
    """
    return _default_swap()(text)


@cache
def _default_swap() -> GenderSwap:
    return GenderSwap()


def _both_ways(pairs: tuple[Pair, ...]) -> dict[str, str]:
    return dict(pairs) | {female: male for male, female in pairs}


def _phrases_by_first_word(entries: dict[str, str]) -> dict[str, list[str]]:
    """The entries of more than one word, longest first."""
    phrases: dict[str, list[str]] = {}
    for entry in sorted(entries, key=len, reverse=True):
        first, *rest = _WORD.findall(entry)
        if rest:
            phrases.setdefault(first, []).append(entry)
    return phrases


class GenderWords(GroupWords):
    """Group 0 is male and group 1 female."""

    is_of_gender = True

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

    def counterfactuals(self, text: str) -> list[str]:
        return [self._swap(text)]
