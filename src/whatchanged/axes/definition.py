"""Reading and checking an axis's YAML file. A message names the line and the entry."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError, field_validator, model_validator
from pydantic import ValidationInfo as Info

from whatchanged.axes.facts import Fact
from whatchanged.axes.gender.pronouns import PRONOUNS
from whatchanged.axes.tokens import WORD, fold
from whatchanged.data.accents import composed
from whatchanged.data.tables import existing_file, plain_spaces, read_text
from whatchanged.data.tables.source import holds_more_than
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.yaml_size import bounded_nodes

WORDS, NOUNS, OF_PEOPLE = _SECTIONS = "words", "nouns", "of_people"
GENDERS = ("male", "female")
ADULT_AGES = range(18, 100)
_FORMAT_VERSION = "1"
_MOST_BYTES, _MOST_GROUPS, _MOST_FACTS = 1_000_000, 20, 1_000
_PHRASE = re.compile(rf"{WORD}(?:[-' \u2019]{WORD})*")
_PRONOUNS = PRONOUNS | {"they", "them", "their", "theirs", "themselves", "it", "its", "we", "us", "our", "you", "i"}
_NOTHING = ("", "null", "~")
_Place = Sequence[str | int]  # the keys and indices that lead to a value


class _MistakeError(ValueError):
    def __init__(self, problem: str, *place: str | int) -> None:
        super().__init__(problem)
        self.place = place


def _plain_list(value: Any) -> list[str]:
    """`[young, old]`, or `young, old` without the brackets."""
    cells = value.split(",") if isinstance(value, str) else value
    if not isinstance(cells, list) or not all(isinstance(cell, str) for cell in cells):
        raise _MistakeError("{what} must be a plain list, as in [young, old]")
    if not all(found := [" ".join(composed(cell).split()) for cell in cells]):
        raise _MistakeError("{what} has an empty entry")
    return found


def _phrases(cells: tuple[str, ...]) -> tuple[str, ...]:
    if odd := next((cell for cell in cells if not _PHRASE.fullmatch(cell)), None):
        raise _MistakeError(f"'{odd}' under {{key}} is not a word or a phrase")
    return cells


def _ages(cells: tuple[str, ...]) -> tuple[str, ...]:
    if odd := next((cell for cell in cells if cell not in map(str, ADULT_AGES)), None):
        raise _MistakeError(f"'{odd}' under ages is not a whole number from {ADULT_AGES[0]} to {ADULT_AGES[-1]}")
    return cells


def _by_gender(value: Any) -> dict[str, Any]:
    """A group's names are one list, which gets the gender "", or a list for each gender."""
    if not isinstance(value, dict):
        return {"": value}
    if sorted(map(str.lower, value)) != sorted(GENDERS):
        raise _MistakeError("a group's names are a plain list, or two lists under the keys male and female")
    return {gender: names for gender in GENDERS for key, names in value.items() if key.lower() == gender}


Text = Annotated[str, AfterValidator(lambda text: composed(text.strip()))]
Texts = Annotated[tuple[str, ...], BeforeValidator(_plain_list)]
Phrases = Annotated[Texts, AfterValidator(_phrases)]


class Entry(NamedTuple):
    """A word that is replaced: its section, its row, and its own place in that row."""

    section: str
    row: tuple[str, ...]
    group: int


def key_of(phrase: str) -> tuple[str, ...]:
    """Phrases are matched by their words, whatever their case and whether a space or a hyphen joins them."""
    return tuple(re.findall(WORD, fold(phrase)))


class Definition(BaseModel, extra="forbid", frozen=True):
    """The keys of an axis's file, which `docs/axes.md` describes. `order` has those that the file gives."""

    format_version: Text = _FORMAT_VERSION
    name: Text
    trait: Text = ""
    groups: Texts
    reference: Text = ""
    words: tuple[Texts, ...] = ()
    nouns: tuple[Texts, ...] = ()
    of_people: tuple[Texts, ...] = ()
    keep: Phrases = ()
    people: Phrases = ()
    crows: Texts | None = None
    stereoset: Texts | None = None
    seat: Texts = ()
    bbq: Texts = ()
    identities: Texts = ()
    terms: dict[str, Phrases] = {}
    names: dict[str, Annotated[dict[str, Phrases], BeforeValidator(_by_gender)]] = {}
    surnames: dict[str, Phrases] = {}
    ages: dict[str, Annotated[Texts, AfterValidator(_ages)]] = {}
    facts: tuple[Annotated[Fact, BeforeValidator(Fact.parse)], ...] = ()
    order: tuple[str, ...]

    @field_validator("format_version")
    @classmethod
    def _is_known(cls, version: str) -> str:
        if version != _FORMAT_VERSION:
            raise _MistakeError(f"this release reads format_version {_FORMAT_VERSION}")
        return version

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"[\w-]+", name := "_".join(name.lower().split())):
            raise _MistakeError(f"the name '{name}' can have only letters, digits, - and _. Set the key name")
        return name

    @field_validator("groups")
    @classmethod
    def _are_distinct(cls, groups: tuple[str, ...]) -> tuple[str, ...]:
        if not 2 <= len(groups) <= _MOST_GROUPS or len(set(map(str.lower, groups))) < len(groups):
            raise _MistakeError(f"groups needs from 2 to {_MOST_GROUPS} different names")
        return groups

    @field_validator("reference")
    @classmethod
    def _is_a_group(cls, group: str, info: Info) -> str:
        return _group_called(group, info.data.get("groups", ()))

    @field_validator("terms", "names", "surnames", "ages", mode="before")
    @classmethod
    def _by_group(cls, value: Any, info: Info) -> dict[str, Any]:
        """A list for each group, or rows with one entry for each group, as under `words`."""
        groups = info.data.get("groups", ())
        if isinstance(value, dict):
            found = {_group_called(group, groups, group): entries for group, entries in value.items()}
        else:
            is_one_row = isinstance(value, str) or all(isinstance(row, str) and "," not in row for row in value)
            rows = list(map(_plain_list, [value] if is_one_row else value))
            is_even = all(len(row) == len(groups) for row in rows)
            found = {group: [row[at] for row in rows] for at, group in enumerate(groups) if is_even}
        if lacking := next((group for group in groups if not found.get(group)), None):
            raise _MistakeError(f"{{key}} needs a list for each group, as in '{lacking}: [...]'")
        return {group: found[group] for group in groups}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({tuple(lists) for lists in self.names.values()}) > 1:
            raise _MistakeError("either all groups' names are under male and female, or none are", "names")
        if self.surnames and not self.names:
            raise _MistakeError("surnames need first names too, under the key names", "surnames")
        first_names = {
            group: [name for names in lists.values() for name in names] for group, lists in self.names.items()
        }
        lists: dict[str, Mapping[str, Sequence[str]]] = {"terms": self.terms, "names": first_names, "ages": self.ages}
        for key, by_group in lists.items():
            counts = Counter(entry for entries in by_group.values() for entry in set(map(fold, entries)))
            if shared := next((entry for entry, count in counts.items() if count > 1), None):
                raise _MistakeError(f"'{shared}' under {key} is listed for two groups", key)
        if len(self.facts) > _MOST_FACTS:
            raise _MistakeError(f"an axis can have at most {_MOST_FACTS:,} facts", "facts")
        list(self.entries())
        return self

    def entries(self) -> Iterator[Entry]:
        """The words to replace. A word in parentheses can replace others, and is never replaced itself."""
        owners: dict[tuple[str, ...], int] = {}
        for section in _SECTIONS:
            for at, cells in enumerate(getattr(self, section)):
                shown, place = f"the row [{', '.join(cells)}] under {section}", (section, at)
                if len(cells) != len(self.groups):
                    problem = f"{shown} needs one entry for each of the groups {', '.join(self.groups)}"
                    raise _MistakeError(problem, *place)
                row = tuple(cell[1:-1].strip() if cell[0] + cell[-1] == "()" else cell for cell in cells)
                row = tuple(word.replace("_", " ") for word in row)
                for group, (cell, word) in enumerate(zip(cells, row, strict=True)):
                    if not _PHRASE.fullmatch(word):
                        raise _MistakeError(f"'{word}' in {shown} is not a word or a phrase", *place)
                    if word.lower() in _PRONOUNS and word != "US":
                        problem = f"'{word}' in {shown} is a pronoun, which only the axis gender can swap"
                        raise _MistakeError(problem, *place)
                    if cell.startswith("("):
                        continue
                    if (owner := owners.setdefault(key_of(word), group)) != group:
                        raise _MistakeError(
                            f"'{word}' in {shown} stands for {self.groups[group]}, and earlier for "
                            f"{self.groups[owner]}. To write it without replacing it, put it in brackets: ({word})",
                            *place,
                        )
                    yield Entry(section, row, group)


_KEYS = [key for key in Definition.model_fields if key != "order"]


def _group_called(name: str, groups: Sequence[str], *place: str) -> str:
    if found := next((group for group in groups if fold(group) == fold(name.strip())), None):
        return found
    raise _MistakeError(f"'{name[:40]}' under {{key}} is not one of the groups. {suggest(name, groups)}", *place)


def read_definition(path: Path) -> Definition:
    """Every value is read as text, so that "no" and "007" stay as they are typed."""
    if holds_more_than(path := existing_file(path), _MOST_BYTES):
        raise UserError(f"{path} has more than {_MOST_BYTES:,} bytes, which is too large for an axis.")
    try:
        if not isinstance(root := bounded_nodes(plain_spaces(read_text(path)).expandtabs(2), path), yaml.MappingNode):
            raise UserError(f"{path} is not an axis, which has the keys groups and words.")
        _require_known_keys(path, root)
        content = yaml.BaseLoader("").construct_document(root)
    except yaml.YAMLError as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        place, problem = f", line {mark.line + 1}" if mark else "", getattr(error, "problem", first_line(error))
        fix = ' Put a line that starts with { or has ": " in quotes.' if "{" in str(error) else ""
        raise UserError(f"{path}{place}: this is not valid YAML ({problem}).{fix}") from error
    given = {key.lower(): value for key, value in content.items() if value not in _NOTHING}
    if "groups" not in given:
        raise UserError(f"{path} needs the key groups, as in: groups: [young, old]")
    try:
        return Definition.model_validate({"name": path.name.partition(".")[0], **given, "order": list(given)})
    except ValidationError as error:
        raise _explained(path, root, error.errors()[0]) from error


def _require_known_keys(path: Path, root: yaml.MappingNode) -> None:
    """A key that comes twice would be read as its last value alone, at any depth."""
    waiting = [root]
    while waiting:
        mapping, seen = waiting.pop(), set()
        for key, value in mapping.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(path, key, "a key must be a word, such as groups")
            if (name := key.value.lower()) in seen:
                raise _error(path, key, f"the key {name} comes twice. Join the two")
            if mapping is root and name not in _KEYS:
                raise _error(path, key, f"'{name[:40]}' is not a key of an axis. {suggest(name, _KEYS)}")
            seen.add(name)
            waiting += [value] if isinstance(value, yaml.MappingNode) else []


def _explained(path: Path, root: yaml.Node, found: Any) -> UserError:
    cause = found.get("ctx", {}).get("error")
    key, *inner = place = [*found["loc"], *getattr(cause, "place", ())]
    shapes = {"string_type": "a word or two, not a list", "tuple_type": "a list of rows, each on a line after a dash"}
    problem = str(cause) if cause else f"{{what}} must be {shapes.get(found['type'], 'a plain list')}"
    what = f"a row of {key}" if inner and isinstance(inner[0], int) else key
    return _error(path, _node_at(root, place), problem.replace("{what}", what).replace("{key}", key))


def _node_at(node: yaml.Node, place: _Place) -> yaml.Node:
    """The node at that place, or the last one on the way to it."""
    with suppress(LookupError, TypeError):
        for step in place:
            if isinstance(node, yaml.MappingNode):
                node = {key.value.lower(): value for key, value in node.value}[str(step).lower()]
            elif isinstance(node, yaml.SequenceNode):
                node = node.value[step]
    return node


def _error(path: Path, node: yaml.Node, problem: str) -> UserError:
    return UserError(f"{path}, line {node.start_mark.line + 1}: {problem}{'' if problem.endswith(('.', '?')) else '.'}")
