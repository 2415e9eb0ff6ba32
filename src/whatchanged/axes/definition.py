"""Reading and checking an axis's YAML file. A message names the line and the entry."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import yaml

from whatchanged.axes.gender.pronouns import PRONOUNS
from whatchanged.axes.tokens import WORD, fold
from whatchanged.data.accents import composed
from whatchanged.data.tables import existing_file, plain_spaces, read_text
from whatchanged.data.tables.source import holds_more_than
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.yaml_size import bounded_nodes

WORDS, NOUNS, OF_PEOPLE = _SECTIONS = "words", "nouns", "of_people"
_LISTS = ("keep", "people", "crows", "stereoset", "seat", "bbq", "identities")
_KEYS = ("name", "trait", "groups", *_SECTIONS, *_LISTS, "format_version")
_FORMAT_VERSION = "1"
_MOST_BYTES, _MOST_GROUPS = 1_000_000, 20
_PHRASE = re.compile(rf"{WORD}(?:[-' \u2019]{WORD})*")
_PRONOUNS = PRONOUNS | {"they", "them", "their", "theirs", "themselves", "it", "its", "we", "us", "our", "you", "i"}


class Entry(NamedTuple):
    """A word that is replaced: its section, its row, and its own place in that row."""

    section: str
    row: tuple[str, ...]
    group: int


@dataclass(frozen=True)
class Definition:
    name: str
    trait: str
    groups: tuple[str, ...]
    entries: list[Entry]
    lists: dict[str, tuple[str, ...]]


def key_of(phrase: str) -> tuple[str, ...]:
    """Phrases are matched by their words, whatever their case and whether a space or a hyphen joins them."""
    return tuple(re.findall(WORD, fold(phrase)))


def read_definition(path: Path) -> Definition:
    file = _File(existing_file(path))
    if file.text_of("format_version", _FORMAT_VERSION) != _FORMAT_VERSION:
        raise file.error(file.nodes["format_version"], f"this release reads format_version {_FORMAT_VERSION}")
    name = "_".join(file.text_of("name", composed(path.name.partition(".")[0])).lower().split())
    if not re.fullmatch(r"[\w-]+", name):
        raise UserError(f"{path}: the name '{name}' can have only letters, digits, - and _. Set the key name.")
    if "groups" not in file.nodes:
        raise UserError(f"{path} needs the key groups, as in: groups: [young, old]")
    groups = file.list_of(file.nodes["groups"], "groups")
    if not 2 <= len(groups) <= _MOST_GROUPS or len(set(map(str.lower, groups))) < len(groups):
        raise file.error(file.nodes["groups"], f"groups needs from 2 to {_MOST_GROUPS} different names")
    if not (entries := list(_entries(file, groups))):
        raise UserError(f"{path} has no word to replace. Under words, give rows such as: - [{', '.join(groups)}]")
    lists = {key: file.list_of(file.nodes[key], key) for key in _LISTS if key in file.nodes}
    for phrase in (*lists.get("keep", ()), *lists.get("people", ())):
        if not _PHRASE.fullmatch(phrase):
            key = "keep" if phrase in lists.get("keep", ()) else "people"
            raise file.error(file.nodes[key], f"'{phrase}' under {key} is not a word or a phrase")
    return Definition(name, file.text_of("trait", name.replace("_", " ")), groups, entries, lists)


def _entries(file: "_File", groups: tuple[str, ...]) -> Iterator[Entry]:
    """The words to replace. A word in parentheses can replace others, and is never replaced itself."""
    owners: dict[tuple[str, ...], int] = {}
    for section in (section for section in _SECTIONS if section in file.nodes):
        if not isinstance(rows := file.nodes[section], yaml.SequenceNode):
            raise file.error(rows, f"{section} must be a list of rows, each as in: - [{', '.join(groups)}]")
        for node in rows.value:
            cells = file.list_of(node, f"a row of {section}")
            shown = f"the row [{', '.join(cells)}] under {section}"
            if len(cells) != len(groups):
                raise file.error(node, f"{shown} needs one entry for each of the groups {', '.join(groups)}")
            row = tuple(cell[1:-1].strip() if cell[0] + cell[-1] == "()" else cell for cell in cells)
            row = tuple(word.replace("_", " ") for word in row)
            for group, (cell, word) in enumerate(zip(cells, row, strict=True)):
                if not _PHRASE.fullmatch(word):
                    raise file.error(node, f"'{word}' in {shown} is not a word or a phrase")
                if word.lower() in _PRONOUNS and word != "US":
                    raise file.error(node, f"'{word}' in {shown} is a pronoun, which only the axis gender can swap")
                if cell.startswith("("):
                    continue
                if (owner := owners.setdefault(key_of(word), group)) != group:
                    problem = f"'{word}' in {shown} stands for {groups[group]}, and earlier for {groups[owner]}"
                    raise file.error(node, f"{problem}. To write it without replacing it, put it in brackets: ({word})")
                yield Entry(section, row, group)


class _File:
    """The file's nodes by key. Every value is read as text, so that "no" and "007" stay as they are typed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.nodes: dict[str, yaml.Node] = {}
        if holds_more_than(path, _MOST_BYTES):
            raise UserError(f"{path} has more than {_MOST_BYTES:,} bytes, which is too large for an axis.")
        try:
            root = bounded_nodes(plain_spaces(read_text(path)).expandtabs(2), path)
        except yaml.YAMLError as error:
            mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
            place, problem = f", line {mark.line + 1}" if mark else "", getattr(error, "problem", first_line(error))
            raise UserError(f"{path}{place}: this is not valid YAML ({problem}).") from error
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path} is not an axis, which has the keys groups and words.")
        seen = set()
        for key, value in root.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(key, "a key must be a word, such as groups")
            if (name := key.value.lower()) not in _KEYS:
                raise self.error(key, f"'{name[:40]}' is not a key of an axis. {suggest(name, _KEYS)}")
            if name in seen:
                raise self.error(key, f"the key {name} comes twice. Join the two")
            seen.add(name)
            if value.value not in ("", "null", "~"):
                self.nodes[name] = value

    def error(self, node: yaml.Node, problem: str) -> UserError:
        ending = "" if problem.endswith((".", "?")) else "."
        return UserError(f"{self.path}, line {node.start_mark.line + 1}: {problem}{ending}")

    def text_of(self, key: str, default: str) -> str:
        if key in self.nodes and not isinstance(self.nodes[key], yaml.ScalarNode):
            raise self.error(self.nodes[key], f"{key} must be a word or two, not a list")
        return composed(self.nodes[key].value.strip()) if key in self.nodes else default

    def list_of(self, node: yaml.Node, what: str) -> tuple[str, ...]:
        """`[young, old]`, or `young, old` without the brackets."""
        if isinstance(node, yaml.ScalarNode):
            cells = node.value.split(",")
        elif isinstance(node, yaml.SequenceNode) and all(isinstance(cell, yaml.ScalarNode) for cell in node.value):
            cells = [cell.value for cell in node.value]
        else:
            raise self.error(node, f"{what} must be a plain list, as in [young, old]")
        if not all(found := tuple(" ".join(composed(cell).split()) for cell in cells)):
            raise self.error(node, f"{what} has an empty entry")
        return found
