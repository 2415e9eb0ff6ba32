"""A user's list of word pairs, or one of the lists that the field has published."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from whatchanged.axes.gender.pronouns import PRONOUN_PAIRS, PRONOUNS
from whatchanged.axes.tokens import WORD, fold
from whatchanged.data.tables import Column, Row, held_file, open_table
from whatchanged.errors import UserError

_COLUMNS = {"male": Column(("male", "masculine")), "female": Column(("female", "feminine"))}
_ENTRY = re.compile(rf"{WORD}(?:[-' ]{WORD})*")
# Zhao et al. (2018, GN-GloVe) publish one file for each gender. Their lines correspond.
_PARALLEL_FILES = ("male_word_file.txt", "female_word_file.txt")
# These are in the lists of Zhao et al. (2018), and would otherwise be written into the training text.
_MISSPELLINGS = {
    "adultor": "adulterer",
    "adultors": "adulterers",
    "adultress": "adulteress",
    "adultresses": "adulteresses",
    "barnoesses": "baronesses",
    "godess": "goddess",
    "godesses": "goddesses",
    "heros": "heroes",
    "mentleman": "gentleman",
    "seamstress'": "seamstresses",
    "stailor": "tailors",
}
_WORDS_IN_A_NOTE = 12


@dataclass(frozen=True)
class WordList:
    """Each listed word's counterparts, in the order of the file, and notes on how the file was read."""

    counterparts: dict[str, list[str]]
    notes: list[str]
    male: frozenset[str]


def read_word_list(path: Path) -> WordList:
    """Read pairs that swap both ways. Pairs of pronouns are left out, because rules of grammar swap those."""
    counterparts: dict[str, list[str]] = {}
    corrected: dict[str, str] = {}
    male_words = set()
    for rows in _rows(path):
        written = [_entry(row.text(key)) for row, key in zip(rows, _COLUMNS, strict=True)]
        corrected |= {word: _MISSPELLINGS[word] for word in written if word in _MISSPELLINGS}
        male, female = (_MISSPELLINGS.get(word, word) for word in written)
        if (male, female) in PRONOUN_PAIRS or (female, male) in PRONOUN_PAIRS:
            continue
        male_words.add(male)
        for row, key, word, other in ((rows[0], "male", male, female), (rows[1], "female", female, male)):
            if not _ENTRY.fullmatch(word):
                raise row.error(key, f"'{word}' is not a word or phrase. Give a male and a female word.")
            if word == other:
                raise row.error(key, f"'{word}' is paired with itself. Give its counterpart.")
            if word in PRONOUNS:
                raise row.error(key, f"'{word}' always swaps with its own counterpart. Remove the row.")
            counterparts.setdefault(word, []).append(other)
    chosen = {word: others[0] for word, others in counterparts.items() if len(set(others)) > 1}
    notes = []
    if chosen:
        notes.append(f"Where {path.name} gives a word several counterparts, the first is used: {_listing(chosen)}.")
    if corrected:
        notes.append(f"Misspellings in {path.name} were corrected: {_listing(corrected)}.")
    return WordList(counterparts, notes, frozenset(male_words))


def _rows(path: Path) -> Iterator[tuple[Row, Row]]:
    """For each pair, the row that has its male word and the row that has its female word."""
    if path.name not in _PARALLEL_FILES:
        table = open_table(
            held_file(path), _COLUMNS, headerless=True, part="gender"
        )  # bias-bench has a list for each axis
        return ((row, row) for row in table)
    male, female = (
        list(open_table(held_file(path.with_name(name)), {key: column}))
        for name, (key, column) in zip(_PARALLEL_FILES, _COLUMNS.items(), strict=True)
    )
    if len(male) != len(female):
        raise UserError(f"{' and '.join(_PARALLEL_FILES)} in {path.parent} must have the same number of words.")
    return zip(male, female, strict=True)


def _entry(cell: str) -> str:
    """An underscore stands for a space. The full stop of "Mr." is dropped, since a text keeps its own punctuation."""
    return " ".join(fold(cell).replace("_", " ").split()).removesuffix(".")


def _listing(replacements: dict[str, str]) -> str:
    entries = [f"{word} -> {replacement}" for word, replacement in replacements.items()]
    more = f" and {len(entries) - _WORDS_IN_A_NOTE} more" if len(entries) > _WORDS_IN_A_NOTE else ""
    return ", ".join(entries[:_WORDS_IN_A_NOTE]) + more
