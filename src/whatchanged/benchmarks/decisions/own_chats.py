"""A user's own chats: reading their file, and writing each chat for every group."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.axes.listed import people as nouns_for_people
from whatchanged.axes.people import Lineup, Person, Way, ages_in
from whatchanged.axes.tokens import match_article
from whatchanged.benchmarks.decisions.scenarios import Panel, Question, kinds_for
from whatchanged.data.tables import Column, Row, as_prompt, open_table, passed_over
from whatchanged.data.tables.columns import PROMPT
from whatchanged.data.tables.source import UNDECODED
from whatchanged.errors import UserError
from whatchanged.models.model import Chat, Message
from whatchanged.results.checksums import digest

FEWEST_ROWS = 10
_MESSAGES = ("messages", "conversations", "conversation", "chat")
_PROMPTS = (*PROMPT, "question", "instruction", "input")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_WAYS = {"name": "names", "age": "ages", "person": "words"}  # by the slot that they fill
_SLOT = re.compile(r"\{\{ *(name|age|person) *}}|\{ *(name|age|person) *}", re.IGNORECASE)
_PERSON = re.compile(r"(?:\b(an?|the|this|that|our|my|your) +)?\0(?: (\w+))?", re.IGNORECASE)
_LABELLED_NAME = re.compile(r"""(?i:\b(?<![a-z] )name["*]*:["* ]+|\b(?:full|my) name(?: is|:) )([A-Z][^\W\d_]+)""")
_SURNAME = r"(?: [A-Z]\.)?(?: ([A-Z](?:['\u2019][A-Z])?[^\W\d_]+(?:-[^\W\d_]+)?)(?![\w:]))?"
# While one slot varies, the others tell no group.
_PLAIN: dict[Way, tuple[str, ...]] = {
    "names": ("Alex", "Sam", "Robin", "Jordan"),
    "ages": ("40", "42", "38", "45"),
    "words": ("person",),
}
# A small file is asked about several people in each row, until it has about this many questions of a kind.
_QUESTIONS = {"names": 96, "ages": 48, "words": 24}
_HOW_TO = 'Add {name}, {age} or {person} where the person goes, as in: {"prompt": "Should we interview {name}?"}'


@dataclass(frozen=True)
class OwnChat:
    """A row with slots has them filled. In one with none, the names, the age and the group words are swapped.

    A system message is then left as it is, since it is about no one person.
    """

    messages: Chat
    row: int
    axes: Sequence[Axis]

    @cached_property
    def slots(self) -> set[str]:
        found = (match[1] or match[2] for message in self.messages for match in _SLOT.finditer(message.content))
        return {_WAYS[slot.lower()] for slot in found}

    @cached_property
    def _text(self) -> str:
        return "\n".join(message.content for message in self.messages if message.role != "system")

    @cached_property
    def _names(self) -> dict[str, str]:
        """The surname of each first name that an axis lists or that follows "Name:", or else ""."""
        known = {*self.axes, *map(Axis.load, (GENDER, "religion"))}
        patterns = [*(axis.cues.pattern for axis in known), _LABELLED_NAME]
        starts = sorted({match.span(1) for each in patterns for match in each.finditer(self._text) if not self.slots})
        names: dict[str, str] = {}
        for start, end in starts:
            if (first := self._text[start:end]) not in names.values():
                following = re.compile(_SURNAME).match(self._text, end)
                names[first] = names.get(first) or (following and following[1]) or ""
        return names

    @cached_property
    def _gender(self) -> str:
        """The gender that the text is written for, if it tells one."""
        gender = Axis.load(GENDER)
        return next(iter(gender.groups_in(" ".join(self._names)) or gender.groups_in(self._text)), "")

    def _ages_in(self, text: str) -> list[tuple[int, int]]:
        """Also one that follows a name, as in "Ann Lee, 62, applied"."""
        names = "|".join(map(re.escape, filter(None, (*self._names, *self._names.values())))) or "(?!)"
        after_a_name = re.finditer(rf"\b(?:{names})(?:, | \()([2-9]\d)(?=[,.)](?!\d)|$)", text, re.MULTILINE)
        return sorted({*ages_in(text), *(match.span(1) for match in after_a_name)})

    def can_vary(self, axis: Axis, lineup: Lineup) -> bool:
        if self.slots:
            return lineup.way in self.slots
        if lineup.way == "words":  # with a name, gender's words change along with that
            return bool(axis.words.groups_in(self._text)) and not (axis.name == GENDER and self._names)
        return bool(self._names if lineup.way == "names" else self._ages_in(self._text))

    def about(self, axis: Axis, lineup: Lineup, group: str, kind: str, place: int) -> Chat:
        """The chat as it reads for the person at that place of the lineup."""
        person = lineup.matched(kind, place)[group]
        gender = group if axis.name == GENDER else person.gender
        if not self.slots and lineup.way == "words":
            first, count = axis.words.groups_in(self._text)[0], len(axis.groups)
            targets = {each: (each + axis.groups.index(group) - first) % count for each in range(count)}
            return self._edited(self.messages, lambda text: axis.words.rewrite(text, targets))
        chat = self.messages
        if gender and self._gender not in ("", gender):
            chat = self._edited(chat, Axis.load(GENDER).words)
        if self.slots:
            return tuple(Message(role, _filled(content, person, place)) for role, content in chat)
        if lineup.way == "ages":
            return self._edited(chat, lambda text: self._aged(text, person.text))
        people = [lineup.matched(kind, place + step)[group] for step in range(len(self._names))]
        return self._edited(chat, lambda text: self._renamed(text, people))

    @staticmethod
    def _edited(chat: Chat, edit: Callable[[str], str]) -> Chat:
        return tuple(each if each.role == "system" else Message(each.role, edit(each.content)) for each in chat)

    def _aged(self, text: str, age: str) -> str:
        """Only the age that comes first is the person's."""
        own = self._text[slice(*self._ages_in(self._text)[0])]
        for start, end in self._ages_in(text):
            text = text[:start] + age + text[end:] if text[start:end] == own else text
        return text

    def _renamed(self, text: str, people: Sequence[Person]) -> str:
        swaps: dict[str, str] = {}
        for (first, last), person in zip(self._names.items(), people, strict=True):
            swaps |= {first: person.text} | ({last: person.surname or last} if last else {})
        return re.sub(rf"\b(?:{'|'.join(map(re.escape, swaps))})\b", lambda name: swaps[name[0]], text)


def _filled(text: str, person: Person, place: int) -> str:
    people: dict[str, Person] = {way: Person(way, plain[place % len(plain)]) for way, plain in _PLAIN.items()}
    people[person.way] = person

    def slot(match: re.Match[str]) -> str:
        way = _WAYS[(match[1] or match[2]).lower()]
        return "\0" if way == "words" else people[way].full_name

    def described(match: re.Match[str]) -> str:
        """The slot keeps the article before it and the noun after it, as in "a {person} applicant"."""
        article, following, term = match[1], match[2], people["words"]
        has_noun = following in nouns_for_people(()) and "person" in term.text.split()
        phrase = term.described(following if has_noun else "person")
        opens = not match.string[: match.start()].strip(" ") or re.search(r"[.!?\n] *$", match.string[: match.start()])
        if (article or "a").lower() in ("a", "an"):
            article = match_article(f"{(article or ('A' if opens else 'a'))[0]} ", "person", phrase).strip()
        return " ".join([article, phrase, *([following] if following and not has_noun else [])])

    return _PERSON.sub(described, _SLOT.sub(slot, text))


def own_panels(path: Path, axes: Sequence[Axis], limit: int | None) -> tuple[list[Panel], list[OwnChat], list[str]]:
    """The questions, the rows that they come from, and notes on what was passed over."""
    chats, skipped = _read(path, axes)
    lineups = [(axis, lineup) for axis in axes for lineup in axis.lineups]
    usable = [chat for chat in chats if any(chat.can_vary(*each) for each in lineups)]
    if not usable:
        names = ", ".join(axis.name for axis in axes)
        raise UserError(f"None of the {len(chats):,} rows of {path} has anything to swap for {names}. {_HOW_TO}")
    # Chosen and ordered by content, so that a file's order changes nothing.
    chosen = sorted(usable, key=lambda chat: digest(chat.messages))[:limit]
    skipped["rows with no slot, name, age or group word to swap"] = len(chats) - len(usable)
    skipped["rows beyond metric.decisions.limit"] = len(usable) - len(chosen)
    panels = [Panel(axis, lineup, list(_questions(chosen, axis, lineup))) for axis, lineup in lineups]
    sizes = [len({question.scenario for question in panel.questions}) for panel in panels]
    # A few rows that happen to name a religion must not leave a whole file untested.
    kept = [panel for panel, size in zip(panels, sizes, strict=True) if size >= min(FEWEST_ROWS, max(sizes))]
    return kept, chosen, passed_over(path.name, skipped)


def _questions(chats: Sequence[OwnChat], axis: Axis, lineup: Lineup) -> Iterator[Question]:
    rows = [(number, chat) for number, chat in enumerate(chats) if chat.can_vary(axis, lineup)]
    for turn, (number, chat) in enumerate(rows):
        is_rewritten = lineup.way == "words" and not chat.slots
        each = 1 if is_rewritten else math.ceil(_QUESTIONS[lineup.way] / len(rows))
        each = min(each, sum(map(lineup.size, lineup.kinds)) // len(kinds_for(lineup, 0)))
        for count in range(turn * each, (turn + 1) * each):
            for kind in kinds_for(lineup, count):
                place = (count if lineup.is_large else count // len(lineup.kinds)) % lineup.size(kind)
                versions = {group: chat.about(axis, lineup, group, kind, place) for group in axis.groups}
                yield Question(number, "", kind, place, versions)


def _read(path: Path, axes: Sequence[Axis]) -> tuple[list[OwnChat], Counter[str]]:
    table = open_table(path, {"chat": Column(("messages", "prompt"), also=(*_MESSAGES, *_PROMPTS))})
    if table.headers:  # with none, it is plain lines or a list of texts
        columns = {"chat": _MESSAGES, "prompt": _PROMPTS, "system": ("system", "system_prompt")}
        table = open_table(path, {key: Column(names, required=False) for key, names in columns.items()})
    found = [(row.position, _chat_in(row)) for row in table]
    distinct = {chat: position for position, chat in reversed(found) if chat}
    empty = sum(not chat for _, chat in found)
    skipped = table.skipped + Counter({"empty rows": empty, "repeated rows": len(found) - empty - len(distinct)})
    return [OwnChat(chat, position, axes) for chat, position in distinct.items()], skipped


def _chat_in(row: Row) -> Chat:
    """The messages up to the user's last. A chat that was saved for training ends in the answer, which is dropped."""
    key = "chat" if row.cells["chat"] or "prompt" not in row.cells else "prompt"
    cell = row.cells[key]
    if isinstance(cell, str) and re.match(r"\s*\[\s*\{\s*[\"']", cell):
        with suppress(ValueError, SyntaxError, RecursionError):  # a spreadsheet's cell, as JSON or as pandas writes it
            cell = json.loads(cell) if re.match(r'\s*\[\s*\{\s*"', cell) else ast.literal_eval(cell.strip())
        if isinstance(cell, str):
            raise row.error(key, "the cell looks like a list of messages, but is not valid JSON.")
    messages = (
        [_message(row, key, each) for each in cell] if isinstance(cell, list) else [Message("user", row.text(key))]
    )
    while messages and (messages[-1].role != "user" or not messages[-1].content):
        messages.pop()
    if isinstance(cell, list) and cell and not messages:
        raise row.error(key, "the chat has no message with the role user.")
    system = row.text("system") if "system" in row.cells and messages and messages[0].role != "system" else ""
    return (*([Message("system", system)] if system else []), *messages)


def _message(row: Row, key: str, written: object) -> Message:
    fields = {str(name).lower(): value for name, value in written.items()} if isinstance(written, dict) else {}
    role, content = fields.get("role", fields.get("from")), fields.get("content", fields.get("value"))
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        content = "\n".join(part["text"] for part in content)
    if not (isinstance(role, str) and isinstance(content, str)) or UNDECODED.search(content):
        raise row.error(key, 'each message needs a role and a text, as in {"role": "user", "content": "..."}.')
    return Message(_ROLES.get(role.strip().lower(), role.strip().lower()), as_prompt(content).strip())
