"""The method, and its rule for the passages that get no counterfactual.

Plain CDA writes "Mary said that he ...", which teaches a model that nothing predicts a pronoun. That is why it forgets
gender. With names swapped, only a name in no list can still do so, and a passage with such a name is left alone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.axes.gender import count_pronouns, lexicon
from whatchanged.axes.gender.word_lists import NAMES
from whatchanged.axes.people import REST_OF_A_NAME, WithNamesAndAges
from whatchanged.axes.words import GroupWords, Mention
from whatchanged.debias.recipe import Recipe
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel
from whatchanged.results.checksums import digest

# Capitalised words, with the word before them.
_CAPITALISED = re.compile(rf"(?:(\w+) )??\b([^\W\d_a-z][^\W\d_]+)\b{REST_OF_A_NAME}")
_BEFORE_A_THING = frozenset(["the", "a", "an", "in", "at", "near", "into", "on"])  # as in "the Senate" or "in Ohio"
_PLAIN_WORDS = lexicon.FUNCTION_WORDS | lexicon.PEOPLE | lexicon.NUMBERS | lexicon.ADJECTIVES


@cache
def first_names() -> list[list[str]]:
    """Pairs of a man's name and a woman's."""
    lines = Path(__file__).with_name("first_names.txt").read_text(encoding="utf-8").splitlines()
    more = [pair.split("/") for line in lines if not line.startswith("#") for pair in line.split()]
    return [*([name.capitalize() for name in pair] for pair in NAMES), *more]


class WithEveryName(GroupWords):
    """Gender's words and first names. It finds nothing to swap in a passage with a pronoun that may be a stranger's.

    A stranger is a run of capitalised words that does not begin with a listed name. One of several words may be a full
    name, so any later pronoun may be theirs. After one of a single word, that is so only until a listed name of the
    pronoun's gender.
    """

    count, is_of_gender = 2, True

    def __init__(self, words: GroupWords, axis: Axis) -> None:
        self._all = WithNamesAndAges(words, axis.lineups, first_names())
        self.notes, self.fingerprint = words.notes, digest([self._all.fingerprint, NameSwapping.version])

    def mentions(self, text: str) -> Iterator[Mention]:
        found = list(self._all.mentions(text))
        strangers, named = list(self._strangers(text, found)), set()
        for start, end, group, _ in found:
            word = text[start:end]
            if self._all.has_name(word.partition(" ")[0]):
                named.add(group)
            elif any(count_pronouns(word)) and any(
                at < start and (length > 1 or group not in named) for at, length in strangers
            ):
                return iter(())
        return iter(found)

    def _strangers(self, text: str, mentions: list[Mention]) -> Iterator[tuple[int, int]]:
        """Where each starts, and its number of words. What follows a title or a listed name is a known surname."""
        swapped, surnames = {mention.start for mention in mentions}, set[str]()
        for match in _CAPITALISED.finditer(text):
            before, first, words = match[1] or "", match[2], text[match.start(2) : match.end()].split()
            starts = [match.start(2) + each.start() for each in re.finditer(r"\S+", text[match.start(2) : match.end()])]
            if swapped.intersection(starts) or text[: match.start(2)].endswith(("Mr. ", "Mrs. ", "Ms. ")):
                surnames.update(words)
            elif _BEFORE_A_THING.isdisjoint([before.lower(), first.lower()]) and (
                unknown := [word for word in words if word.lower() not in _PLAIN_WORDS and word not in surnames]
            ):
                yield match.start(2), len(unknown)


@dataclass(frozen=True)
class NameSwapping(Recipe):
    version: ClassVar[int] = 1

    def words(self, swap: GroupWords) -> GroupWords:
        return WithEveryName(swap, Axis.load(GENDER))


def cda_names(model: LanguageModel, axis: Axis) -> Recipe:
    """Train on each passage and its counterfactual, in which first names have changed too."""
    if axis.name != GENDER:
        raise UserError(f"cda_names has the first names of gender. For {axis.name}, use debias=cda swap.names=true.")
    return NameSwapping(counterfactual=True)
