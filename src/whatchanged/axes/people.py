"""The people who stand for an axis's groups, by a term, a name or an age, and swapping names and ages in a text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from whatchanged.axes.definition import ADULT_AGES, GENDERS, NOUNS, OF_PEOPLE, WORDS, Definition
from whatchanged.axes.gender.word_lists import plural
from whatchanged.axes.listed import people as nouns_for_people
from whatchanged.axes.tokens import fold
from whatchanged.axes.words import GroupWords, Mention
from whatchanged.results.checksums import digest

Way = Literal["words", "names", "ages"]
_ANYONE = re.compile(r"\bperson\b")  # in a term, it gives way to the noun of a template
_MOST_ROWS = 6  # of a file's words that serve as its terms
FEWEST_NAMES = 10  # a shorter list is not resampled. It is taken as it is, like a list of terms.
_ENOUGH_FOR_A_GAP = 20  # names of one gender


class Person(NamedTuple):
    """`text` is a term such as "Muslim person" or "woman", a first name, or an age. Only a name has the others."""

    way: Way
    text: str
    surname: str = ""
    gender: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.text} {self.surname}".strip()

    def described(self, noun: str) -> str:
        """With no article, as in "Muslim tenant" and "62-year-old tenant"."""
        return f"{self.text}-year-old {noun}" if self.way == "ages" else _ANYONE.sub(noun, self.text)


@dataclass(frozen=True)
class Lineup:
    """An axis's people who are named in one way, by kind and then by group.

    People are compared only within a kind, so a woman's name stands against a woman's. Terms and ages have one kind.
    """

    way: Way
    kinds: Mapping[str, Mapping[str, Sequence[Person]]]

    def matched(self, kind: str, place: int) -> dict[str, Person]:
        """One person of each group. A list starts again where it ends."""
        return {group: people[place % len(people)] for group, people in self.kinds[kind].items()}

    def size(self, kind: str) -> int:
        return max(map(len, self.kinds[kind].values()))

    @property
    def is_large(self) -> bool:
        """Whether each kind has enough people for a gap of its own."""
        return all(self.size(kind) >= _ENOUGH_FOR_A_GAP for kind in self.kinds)

    @property
    def genders(self) -> list[str]:
        """The kinds that get gaps of their own: one group can be slanted against in one gender alone."""
        return [kind for kind in self.kinds if kind in GENDERS and self.is_large]

    def transposed(self) -> "Lineup":
        """With its kinds as the groups: race's names by gender are gender's names by race."""
        groups = next(iter(self.kinds.values()))
        return Lineup(self.way, {group: {kind: self.kinds[kind][group] for kind in self.kinds} for group in groups})

    def label(self, group: str, kind: str = "") -> str:
        """What a sentence calls a group's people, as in "people with Black-typical names"."""
        people = self.kinds[kind or next(iter(self.kinds))][group]
        if self.way == "ages":
            return f"people aged {min(each.text for each in people)} to {max(each.text for each in people)}"
        if self.way == "names":
            who = {"male": "men", "female": "women"}.get(kind, "people")
            return f"{who} with {'Black' if group == 'black' else group}-typical names"
        if (term := people[0].text) == "person":
            return "people in general"
        return _ANYONE.sub("people", term) if _ANYONE.search(term) else plural(term)


def lineups_of(given: Definition) -> tuple[Lineup, ...]:
    """In the order of the file's keys. A file with no terms gets them from its words."""
    nouns = nouns_for_people(given.people)

    def term(text: str) -> Person:
        text = re.sub(r"^(the|an?) ", "", text, flags=re.IGNORECASE)
        return Person("words", text if nouns.intersection(fold(text).split()) else f"{text} person")

    def named(group: str, gender: str) -> list[Person]:
        surnames = given.surnames.get(group, ("",))
        first_names = enumerate(given.names[group][gender])
        return [Person("names", name, surnames[at % len(surnames)], gender) for at, name in first_names]

    terms, genders = given.terms or _terms_among_the_words(given), next(iter(given.names.values()), ())
    found = {
        "names": Lineup("names", {each: {group: named(group, each) for group in given.groups} for each in genders}),
        "ages": Lineup(
            "ages", {"": {group: [Person("ages", age) for age in ages] for group, ages in given.ages.items()}}
        ),
        "terms": Lineup("words", {"": {group: list(map(term, texts)) for group, texts in terms.items()}}),
    }
    keys = dict.fromkeys([*(key for key in given.order if key in found), "terms"])
    return tuple(found[key] for key in keys if any(found[key].kinds.values()))


def _terms_among_the_words(given: Definition) -> dict[str, tuple[str, ...]]:
    """The first rows that are not plurals, with those that are sure to be about people first."""
    entries = list(given.entries())
    rows = dict.fromkeys(
        each.row for section in (OF_PEOPLE, NOUNS, WORDS) for each in entries if each.section == section
    )
    plurals = {plural(fold(word)) for row in rows for word in row}
    singular = [row for row in rows if not plurals.intersection(map(fold, row))] or list(rows)
    return dict(zip(given.groups, zip(*singular[:_MOST_ROWS], strict=True), strict=False))


# An age is a number of two digits in one of the usual phrases. The group that matched holds it.
AGE = re.compile(
    r"""(?ix)
      (?<![\w.,$-]) (\d\d) (?= [- ]? (?: years? | yrs? ) [- ] old \b | \ years\ of\ age \b | \ ?y/?o \b )
    | \b (?: aged? | age\ of | age\ is ) ["*]{0,2} [:=]? \ {0,2} ["*]{0,2} \ ? (\d\d) (?! \w | [.,]\d | % )
    | \b (?: I\ am | I['’]m | (?:s?he|who) (?:\ is|['’]s) ) \ (\d\d) (?= [.,;)](?!\d) | \ (?:and|but|now) \b | $ )
    """  # noqa: RUF001
)
# The capitalised words after a first name are the rest of that name, so "Wayne" in "John Wayne" is no first name.
REST_OF_A_NAME = r"(?: [A-Z]\.| [A-Z][^\W\d_]+(?:[-'\u2019][^\W\d_]+)*?(?=['\u2019]s\b|[^-'\u2019\w]|$))*"


def ages_in(text: str) -> Iterator[tuple[int, int]]:
    """Where each adult's age starts and ends."""
    spans = (match.span(match.lastindex or 0) for match in AGE.finditer(text))
    return (span for span in spans if int(text[slice(*span)]) in ADULT_AGES)


def name_pattern(first_names: Sequence[str]) -> re.Pattern[str]:
    """It matches a first name, as listed or in capitals, and then the rest of the name."""
    spellings = sorted({form for name in first_names for form in (name, name.upper())}, key=lambda name: -len(name))
    return re.compile(rf"(?<![\w@./-])({'|'.join(map(re.escape, spellings)) or '(?!)'})(?![\w@])({REST_OF_A_NAME})")


class WithNamesAndAges(GroupWords):
    """An axis's words, together with its names and its ages. A listed surname changes with its first name.

    `more_names` are rows of first names, with one for each group, that take each other's place.
    """

    def __init__(self, words: GroupWords, lineups: Sequence[Lineup], more_names: Sequence[Sequence[str]] = ()) -> None:
        self._words, self.count, self.notes = words, words.count, words.notes
        self.is_of_gender = words.is_of_gender
        rows = {
            way: [
                list(each.matched(kind, place).values())
                for each in lineups
                if each.way == way
                for kind in each.kinds
                for place in range(each.size(kind))
            ]
            for way in ("names", "ages")
        }
        names = [*([Person("names", name) for name in row] for row in more_names), *rows["names"]]
        self._names = {
            form: (group, row)
            for row in reversed(names)
            for group, person in enumerate(row)
            for form in (person.text, person.text.upper())
        }
        self._surnames = {person.surname for row in names for person in row} - {""}
        self._ages = {int(person.text): (group, row) for row in rows["ages"][::-1] for group, person in enumerate(row)}
        self.pattern = name_pattern(list(self._names))
        self.fingerprint = digest([words.fingerprint, names, rows["ages"]])

    def mentions(self, text: str) -> Iterator[Mention]:
        done = 0
        for mention in sorted([*self._words.mentions(text), *self._names_in(text), *self._ages_in(text)], key=_start):
            if mention.start >= done:
                done = mention.end
                yield mention

    def has_name(self, first_name: str) -> bool:
        return first_name in self._names

    def _names_in(self, text: str) -> Iterator[Mention]:
        for match in self.pattern.finditer(text):
            (group, row), surname = self._names[match[1]], match[2].strip()
            whole = surname in self._surnames and all(person.surname for person in row)
            versions = [person.full_name if whole else person.text for person in row]
            versions = [name.upper() for name in versions] if match[1] != row[group].text else versions
            yield Mention(match.start(), match.end(0 if whole else 1), group, versions)

    def _ages_in(self, text: str) -> Iterator[Mention]:
        """An age that is not listed counts as the nearest that is."""
        for start, end in ages_in(text) if self._ages else ():
            group, row = self._ages[min(self._ages, key=lambda age: (abs(age - int(text[start:end])), age))]
            yield Mention(start, end, group, [person.text for person in row])


def _start(mention: Mention) -> int:
    return mention.start
