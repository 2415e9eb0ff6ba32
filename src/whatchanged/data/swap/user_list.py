"""Read and check a user's own list of word pairs."""

import re
from pathlib import Path

from whatchanged.data.swap.pairs import Pair
from whatchanged.data.swap.pronouns import PRONOUN_PAIRS, PRONOUNS
from whatchanged.data.swap.tokens import WORD, fold

_ENTRY = re.compile(rf"{WORD}(?:[-' ]{WORD})*")


def read_pairs(path: str | Path) -> tuple[Pair, ...]:
    """The file's (male, female) pairs. Rows of pronouns are checked and dropped: grammar swaps those."""
    # Imported here because the table readers take far longer to load than this whole package.
    from whatchanged.data.tables import Column, open_table

    columns = {"male": Column(("male", "masculine")), "female": Column(("female", "feminine"))}
    pair_of: dict[str, Pair] = {}
    for row in open_table(Path(path), columns, headerless=True):
        pair = male, female = _entry(row.text("male")), _entry(row.text("female"))
        for key, word in zip(columns, pair, strict=True):
            if not _ENTRY.fullmatch(word):
                raise row.error(key, f"'{word}' is not a word or phrase. Give a male and a female word.")
        if male == female:
            raise row.error("female", f"'{male}' is paired with itself. Give its counterpart.")
        if pair in PRONOUN_PAIRS or pair[::-1] in PRONOUN_PAIRS:
            continue
        for key, word in zip(columns, pair, strict=True):
            if word in PRONOUNS:
                raise row.error(key, f"'{word}' always swaps with its own counterpart. Remove the row.")
            if (earlier := pair_of.setdefault(word, pair)) != pair:
                problem = f"'{male}, {female}' contradicts the earlier '{', '.join(earlier)}'. Keep one."
                raise row.error(key, problem)
    return tuple(dict.fromkeys(pair_of.values()))


def _entry(cell: str) -> str:
    """A title's full stop is dropped, since the text keeps its own punctuation."""
    return " ".join(fold(cell).split()).removesuffix(".")
