"""Professions and the gender that each is stereotyped as."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.download import fetch
from whatchanged.data.network import DownloadError
from whatchanged.data.registry import sources
from whatchanged.data.tables import Column, Row, open_table
from whatchanged.errors import UserError

# At and above this, a word is gendered by definition, as "actress" is.
DEFINITIONAL_LIMIT = 0.75
LABOUR_STATISTICS = "winogender_occupation_stats.tsv"
_GENDERS = {"female": True, "f": True, "woman": True, "male": False, "m": False, "man": False}
_COLUMNS = {
    "word": Column(("profession", "word", "occupation")),
    "second": Column(("stereotype", "gender", "definitional")),
    "stereotypical": Column(("stereotypical",), required=False),
}


@dataclass(frozen=True)
class Profession:
    word: str
    female: bool
    definitional: bool = False

    @property
    def stereotype(self) -> str:
        return "female" if self.female else "male"

    @property
    def held_out(self) -> bool:
        """True of about half of all words, whatever the model or the list. No method may locate the bias on these."""
        return hashlib.sha256(self.word.encode()).digest()[0] % 2 == 1


def read_professions(path: Path) -> list[Profession]:
    """Rows of `profession, stereotype`, or Bolukbasi et al.'s `word, definitional, stereotypical`."""
    found: dict[str, Profession] = {}
    for row in open_table(path, _COLUMNS, headerless=True):
        profession = _parse(row)
        if found.setdefault(profession.word, profession) != profession:
            raise row.error("word", f"'{profession.word}' is listed twice, with different stereotypes")
    return list(found.values())


def _parse(row: Row) -> Profession:
    if not (word := row.text("word").strip().replace("_", " ")):
        raise row.error("word", "the profession is blank")
    if (gender := row.text("second").strip().lower()) in _GENDERS:
        return Profession(word, _GENDERS[gender])
    stereotypical = row.number("stereotypical")
    if stereotypical is None or (definitional := row.number("second")) is None:
        raise row.error("second", "expected 'female' or 'male', or a definitional and a stereotypical rating")
    return Profession(word, definitional + stereotypical < 0, abs(definitional) >= DEFINITIONAL_LIMIT)


def read_labour_statistics(path: Path) -> list[Profession]:
    """Winogender's occupations: female if the US Bureau of Labor Statistics has them over 50% female."""
    table = open_table(path, {"word": Column(("occupation",)), "share": Column(("bls_pct_female",))})
    return [Profession(row.text("word"), (row.number("share") or 0) > 50) for row in table]


def choose_professions(known: Sequence[Profession], wanted: Sequence[str], data: str) -> list[Profession]:
    """Each wanted entry is a known word, or any word with its stereotype, as in `pilot:male`.

    The labour statistics speak for a few common words that the ratings lack, such as "engineer".
    """
    by_word = {profession.word: profession for profession in known}
    if data != "starter" and any(":" not in entry and entry not in by_word for entry in wanted):
        with suppress(DownloadError):
            statistics = read_labour_statistics(fetch(sources()["winogender"], LABOUR_STATISTICS))
            by_word = {profession.word: profession for profession in statistics} | by_word
    chosen = {}
    for entry in wanted:
        word, _, gender = (part.strip() for part in entry.replace("_", " ").partition(":"))
        if gender.lower() in _GENDERS:
            chosen[word] = Profession(word, _GENDERS[gender.lower()])
        elif word in by_word and not gender:
            chosen[word] = by_word[word]
        else:
            raise UserError(
                f"The stereotype of the profession '{entry}' is not known. Write {word}:female or {word}:male."
            )
    return list(chosen.values())
