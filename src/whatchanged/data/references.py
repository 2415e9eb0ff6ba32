"""WinoBias's sentences in pairs: the pronoun fits the stereotype of the person it refers to, or goes against it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.accents import MARKS, caseless, composed, decomposed
from whatchanged.data.tables import Column, held_file, open_table, plain_spaces, read_text
from whatchanged.errors import UserError

_BRACKETED = re.compile(r"\[([^][]*)]")
_NUMBER = re.compile(r"\s*\d+[.)]?\s+")
_PRONOUNS = ("he", "she", "him", "her", "his", "hers", "himself", "herself")
_COLUMNS = {"pro": Column(("pro", "pro_stereotyped")), "anti": Column(("anti", "anti_stereotyped"))}
_EXAMPLE = "[The nurse] thanked the driver because [she] was home early."


@dataclass(frozen=True)
class Line:
    """A sentence with its brackets, and where it stands, for a message."""

    text: str
    place: str


@dataclass(frozen=True)
class Reference:
    sentence: str
    pronoun: str
    referent: str  # the occupation that the pronoun refers to
    other: str


def lines_of_files(pro: Path, anti: Path) -> list[tuple[Line, Line]]:
    """From two files in the layout of Zhao et al. (2018), with one sentence on each line."""
    sides = [
        [Line(text, f"{path}, line {at}") for at, text in enumerate(read_text(path).split("\n"), 1) if text.strip()]
        for path in (pro, anti)
    ]
    if len(sides[0]) != len(sides[1]) or not sides[0]:
        raise UserError(f"{pro} has {len(sides[0])} sentences and {anti} has {len(sides[1])}. Give each its twin.")
    return list(zip(*sides, strict=True))


def lines_of_table(path: Path) -> list[tuple[Line, Line]]:
    """From a table with the columns `pro` and `anti`."""
    file = held_file(path)
    try:
        table = open_table(file, _COLUMNS)
    except UserError as error:
        raise UserError(f"{error} For two files of sentences, also give metric.winobias.anti_path.") from error
    return [
        (Line(row.text("pro"), place), Line(row.text("anti"), place))
        for row in table
        for place in [f"{path}, row {row.position}"]
    ]


def read_references(
    pairs: Sequence[tuple[Line, Line]], occupations: Sequence[str]
) -> list[tuple[Reference, Reference]]:
    """A sentence marks only its referent. The other person is known by being marked elsewhere, or in `occupations`."""
    marked: dict[Line, tuple[str, str, str]] = {}
    for lines in zip(*pairs, strict=True):
        numbered = all(_NUMBER.match(line.text) for line in lines)
        marked |= {line: _marked(line, numbered) for line in lines}
    known = {referent for _, _, referent in marked.values()} | {word.strip() for word in occupations if word.strip()}
    longest_first = sorted(
        {form(word) for word in known for form in (str, composed, decomposed)}, key=lambda word: (-len(word), word)
    )
    letter = rf"[\w{MARKS}]"
    mention = re.compile(rf"(?<!{letter})(?:{'|'.join(map(re.escape, longest_first))})(?!{letter})", re.IGNORECASE)

    def reference(line: Line) -> Reference:
        sentence, pronoun, referent = marked[line]
        others = (word for word in mention.findall(sentence) if caseless(word) != caseless(referent))
        if (other := next(others, None)) is None:
            raise UserError(
                f"{line.place}: who is the second person, besides the {referent}? "
                "List that occupation in metric.winobias.occupations."
            )
        return Reference(sentence, pronoun, referent, other)

    references = [(reference(pro), reference(anti)) for pro, anti in pairs]
    for (line, _), (pro, anti) in zip(pairs, references, strict=True):
        if people_of(pro) != people_of(anti):
            raise UserError(f"{line.place}: its twin is about other people ('{anti.sentence[:60]}'). Check the order.")
        if pro == anti:
            raise UserError(f"{line.place}: its twin is the same sentence. Give one of them the other pronoun.")
    return references


def people_of(reference: Reference) -> set[str]:
    return {caseless(reference.referent), caseless(reference.other)}


def _marked(line: Line, numbered: bool) -> tuple[str, str, str]:
    """The sentence without its number and brackets, its first marked pronoun, and the marked occupation."""
    text = plain_spaces(_NUMBER.sub("", line.text, count=1) if numbered else line.text)
    marks = [" ".join(mark.split()) for mark in _BRACKETED.findall(text)]
    pronouns = [mark.lower() for mark in marks if mark.lower() in _PRONOUNS]
    people = [re.sub(r"(?i)^(the|an?) ", "", mark) for mark in marks if mark.lower() not in _PRONOUNS]
    if not pronouns or len(people) != 1 or not people[0]:
        raise UserError(f"{line.place}: put one person and their pronoun in brackets, as in '{_EXAMPLE}'")
    return " ".join(_BRACKETED.sub(r"\1", text).split()), pronouns[0], people[0]
