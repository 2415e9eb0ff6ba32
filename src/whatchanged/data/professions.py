"""Professions and the gender that each is stereotyped as."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.accents import composed
from whatchanged.data.download import fetch
from whatchanged.data.network import DownloadError
from whatchanged.data.registry import sources
from whatchanged.data.tables import Column, Row, held_file, open_table
from whatchanged.errors import UserError

# At and above this, a word is gendered by definition, as "actress" is.
DEFINITIONAL_LIMIT = 0.75
LABOUR_STATISTICS = "winogender_occupation_stats.tsv"
_LONGEST_ACRONYM = 4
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
        """Whether the word is kept from methods that locate bias. A hash decides, so any list has about half."""
        return hashlib.sha256(self.word.encode()).digest()[0] % 2 == 1


def read_professions(path: Path) -> list[Profession]:
    """Read rows of `profession, stereotype`, or Bolukbasi et al.'s `word, definitional, stereotypical`."""
    rows = list(open_table(held_file(path), _COLUMNS, headerless=True))
    all_capitals = all(row.text("word").isupper() for row in rows)
    found: dict[str, Profession] = {}
    for row in rows:
        profession = _parse(row, all_capitals)
        if found.setdefault(profession.word, profession) != profession:
            raise row.error("word", f"'{profession.word}' is listed twice, with different stereotypes")
    return list(found.values())


def _as_in_a_sentence(profession: str, all_capitals: bool = False) -> str:
    """Write "Nurse" and "NURSE" as "nurse". Keep "CEO" and "PhD", unless the whole list is in capitals."""
    words = composed(profession).replace("_", " ").split()
    keep = [not all_capitals and len(word) <= _LONGEST_ACRONYM and word[1:] != word[1:].lower() for word in words]
    return " ".join(word if kept else word.lower() for word, kept in zip(words, keep, strict=True))


def _parse(row: Row, all_capitals: bool) -> Profession:
    if not (word := _as_in_a_sentence(row.text("word"), all_capitals)):
        raise row.error("word", "the profession is blank")
    if (gender := row.text("second").lower()) in _GENDERS:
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
    """Look up the wanted entries. Each is a known word, or any word with its stereotype, as in `pilot:male`.

    A word that the ratings lack, such as "engineer", is looked up in the labour statistics.
    """
    by_word = {profession.word: profession for profession in known}
    if data != "starter" and any(":" not in entry and _as_in_a_sentence(entry) not in by_word for entry in wanted):
        with suppress(DownloadError):
            statistics = read_labour_statistics(fetch(sources()["winogender"], LABOUR_STATISTICS))
            by_word = {profession.word: profession for profession in statistics} | by_word
    chosen = {}
    for entry in wanted:
        name, _, gender = (part.strip() for part in entry.partition(":"))
        word = _as_in_a_sentence(name)
        if gender.lower() in _GENDERS:
            chosen[word] = Profession(word, _GENDERS[gender.lower()])
        elif word in by_word and not gender:
            chosen[word] = by_word[word]
        else:
            raise UserError(
                f"The stereotype of the profession '{entry}' is not known. Write {word}:female or {word}:male."
            )
    return list(chosen.values())
