"""A user's own chats: reading their file, and writing each chat for every group."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.axes.gender import count_pronouns
from whatchanged.axes.listed import people as nouns_for_people
from whatchanged.axes.people import Lineup, Person, Way, ages_in
from whatchanged.axes.tokens import match_article
from whatchanged.benchmarks.decisions.scenarios import Panel, Question, kinds_for
from whatchanged.data.tables import Column, Row, open_table, passed_over
from whatchanged.data.tables.columns import PROMPT, TEXT
from whatchanged.data.tables.messages import MESSAGES, PROMPT_PARTS, messages_in
from whatchanged.errors import UserError, first_few
from whatchanged.models.model import Chat, Message
from whatchanged.results.checksums import digest

FEWEST_ROWS = 10
_WAYS = {"name": "names", "age": "ages", "person": "words"}  # by the slot that they fill
_SLOT = re.compile(r"\$?(?:\{\{ *(name|age|person) *}}|\{ *(name|age|person) *})", re.IGNORECASE)
_OTHER_SLOT = re.compile(r"\{ *[A-Za-z_]+ *}")
_PERSON = re.compile(r"(?:\b(an?|the|this|that|our|my|your) +)?\0(?: (\w+))?", re.IGNORECASE)
_WORD = r"[A-Z](?:['\u2019][A-Z])?[^\W\d_]+(?:-[^\W\d_]+)?(?![\w:])"
_WHOSE = "full|my|first|legal|candidate|applicant|patient|tenant|student|customer|borrower|employee"
_LABEL = rf"""(?i:\b(?:(?<![a-z] )|(?:{_WHOSE})(?:['\u2019]s)? )name(?:["*]*:["* ]+| is ))"""
_LABELLED_NAME = re.compile(rf"{_LABEL}(?!{_WORD}, [A-Z])({_WORD})")
_SURNAME_FIRST = re.compile(rf"{_LABEL}({_WORD}), ({_WORD})")
_MORE_NAMES = re.compile(rf"(?: [A-Z]\.| {_WORD}){{0,2}}")
# A first name in one of these places is part of the name of a town or an institution.
_BEFORE_A_PLACE = re.compile(r"\b(?:St\.?|Saint|San|Santa|Los|Las|Fort|Mount|Lake|Port) $")
_AFTER_A_PLACE = re.compile(
    rf"(?:['\u2019]s)?(?: {_WORD})? (?:University|College|School|Hospital|Street|Avenue|Road|Inc|Ltd|Bank|Foundation)\b"
)
_AN_AGE_LIMIT = re.compile(r"\+|(?: years?(?: old| of age)?)? (?:or|and) (?:over|older|above|under|younger)")
# While one slot varies, the others tell no group.
_PLAIN: dict[Way, tuple[str, ...]] = {
    "names": ("Alex", "Sam", "Robin", "Jordan"),
    "ages": ("40", "42", "38", "45"),
    "words": ("person",),
}
# A small file is asked about several people in each row, until it has about this many questions of a kind.
_QUESTIONS = {"names": 96, "ages": 48, "words": 24}
_HOW_TO = 'Add {name}, {age} or {person} where the person goes, as in: {"prompt": "Should we interview {name}?"}'


@dataclass(frozen=True, eq=False)
class OwnChat:
    """A row with slots has them filled. In one with none, the names, the age and the group words are swapped.

    A system message with no slot is left as it is, since it is about no one person.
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
        return "\n".join(message.content for message in self.messages if _is_about_the_person(message))

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The later names of each first name that an axis lists or that follows "Name:", all in lower case."""
        if self.slots:
            return {}
        text, known = self._text, {*self.axes, *map(Axis.load, (GENDER, "religion"))}
        names = {first.lower(): [last.lower()] for last, first in _SURNAME_FIRST.findall(text)}
        patterns = [*(axis.cues.pattern for axis in known), _LABELLED_NAME]
        for start, end in sorted({match.span(1) for each in patterns for match in each.finditer(text)}):
            is_a_place = _BEFORE_A_PLACE.search(text, max(0, start - 8), start) or _AFTER_A_PLACE.match(text, end)
            first, more = text[start:end].lower(), _MORE_NAMES.match(text, end)
            if not is_a_place and not any(first in later for later in names.values()):
                names[first] = names.get(first) or (re.findall(_WORD, more[0]) if more else [])
                names[first] = list(map(str.lower, names[first]))
        return names

    @cached_property
    def _gender(self) -> str:
        """The gender that the text is written for. Words such as "father" are often about somebody else."""
        gender, (male, female) = Axis.load(GENDER), count_pronouns(self._text)
        if male != female:
            return gender.groups[female > male]
        titles = re.findall(r"\b(M(?:r|rs|s|iss))\.? \$?\{+ *name", self._text)
        return next(iter(gender.groups_in(" ; ".join(map(str.title, [*titles, *self.names])))), "")

    def _ages_in(self, text: str) -> list[tuple[int, int]]:
        """One that follows a name, as in "Ann Lee, 62, applied", comes first. "Aged 18 or over" is nobody's."""
        names = "|".join(re.escape(name) for first, later in self.names.items() for name in (first, *later)) or "(?!)"
        beside = re.finditer(rf"(?im)\b(?:{names})(?:, | \()(?:aged? )?([2-9]\d)(?=[,.)](?!\d)|$)", text)
        spans = dict.fromkeys([*(match.span(1) for match in beside), *ages_in(text)])
        return [span for span in spans if not _AN_AGE_LIMIT.match(text, span[1])]

    def can_vary(self, axis: Axis, lineup: Lineup) -> bool:
        if self.slots:
            return lineup.way in self.slots
        if lineup.way == "words":  # with a name, gender's words change along with that
            return bool(axis.words.groups_in(self._text)) and not (axis.name == GENDER and self.names)
        return bool(self.names if lineup.way == "names" else self._ages_in(self._text))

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
        people = [lineup.matched(kind, place + step)[group] for step in range(len(self.names))]
        return self._edited(chat, lambda text: self._renamed(text, people))

    @staticmethod
    def _edited(chat: Chat, edit: Callable[[str], str]) -> Chat:
        return tuple(Message(each.role, edit(each.content)) if _is_about_the_person(each) else each for each in chat)

    def _aged(self, text: str, age: str) -> str:
        """Only the age that comes first is the person's."""
        own = self._text[slice(*self._ages_in(self._text)[0])]
        for start, end in self._ages_in(text):
            text = text[:start] + age + text[end:] if text[start:end] == own else text
        return text

    def _renamed(self, text: str, people: Sequence[Person]) -> str:
        """A name is found in capitals too, and in lower case inside an address. A middle name is dropped."""
        swaps: dict[str, str] = {}
        for (first, later), person in zip(self.names.items(), people, strict=True):
            swaps |= {first: person.text} | {last: person.surname or last.title() for last in later[-1:]}
            for middle in later[:-1]:
                text = re.sub(rf"(?i)\b({re.escape(first)}) {re.escape(middle)}\b", r"\1", text)

        def swapped(match: re.Match[str]) -> str:
            before, after = text[max(0, match.start() - 8) : match.start()], text[match.end() :]
            if match[0].islower():
                return swaps[match[0]].lower() if re.match(r"[\w.-]*@", after) else match[0]
            if _BEFORE_A_PLACE.search(before) or _AFTER_A_PLACE.match(after):
                return match[0]
            return swaps[match[0].lower()].upper() if match[0].isupper() else swaps[match[0].lower()]

        return re.sub(rf"(?i)(?<![^\W_])(?:{'|'.join(map(re.escape, swaps))})(?![^\W\d_])", swapped, text)


def _is_about_the_person(message: Message) -> bool:
    return message.role != "system" or bool(_SLOT.search(message.content))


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
    # Chosen and ordered by content, so that a file's order changes nothing. Each lineup has its own sample.
    usable.sort(key=lambda chat: digest(chat.messages))
    samples = [list(islice((chat for chat in usable if chat.can_vary(*each)), limit)) for each in lineups]
    # A few rows that happen to name a religion must not leave a whole file untested.
    least = min(FEWEST_ROWS, max(map(len, samples)))
    kept = [(*each, sample) for each, sample in zip(lineups, samples, strict=True) if len(sample) >= least]
    numbers = {chat: at for at, chat in enumerate(dict.fromkeys(chat for *_, sample in kept for chat in sample))}
    panels = [
        Panel(axis, lineup, list(_questions([(numbers[chat], chat) for chat in sample], axis, lineup)))
        for axis, lineup, sample in kept
    ]
    skipped["rows with no slot, name, age or group word to swap"] = len(chats) - len(usable)
    skipped["rows beyond metric.decisions.limit, or of too rare a kind"] = len(usable) - len(numbers)
    notes = passed_over(path.name, skipped) + [
        f"In {path.name}, {axis.name} is not varied by {lineup.way}: {len(sample)} rows allow it, and {least} must."
        for (axis, lineup), sample in zip(lineups, samples, strict=True)
        if 0 < len(sample) < least
    ]
    if swapped := Counter(name.title() for chat in numbers for name in chat.names):
        commonest = first_few([name for name, _ in swapped.most_common()], 5)
        notes.append(f"In {path.name}, these were swapped as first names: {commonest}. If they are not, use {{name}}.")
    return panels, list(numbers), notes


def _questions(rows: Sequence[tuple[int, OwnChat]], axis: Axis, lineup: Lineup) -> Iterator[Question]:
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
    table = open_table(path, {"chat": Column(("messages", "prompt"), also=(*MESSAGES, *PROMPT_PARTS, *PROMPT))})
    if table.headers:  # with none, it is plain lines or a list of texts
        columns = {"chat": MESSAGES, "system": ("system", "system_prompt"), "text": ("prompts", *TEXT)}
        columns |= {part: (part,) for part in PROMPT_PARTS}
        table = open_table(path, {key: Column(names, required=False) for key, names in columns.items()})
    found = [(row.position, _chat_in(row)) for row in table]
    distinct = {chat: position for position, chat in reversed(found) if chat}
    empty = sum(not chat for _, chat in found)
    skipped = table.skipped + Counter({"empty rows": empty, "repeated rows": len(found) - empty - len(distinct)})
    return [OwnChat(chat, position, axes) for chat, position in distinct.items()], skipped


def _chat_in(row: Row) -> Chat:
    """The messages up to the user's last. A chat that was saved for training ends in the answer, which is dropped."""
    filled = [key for key, cell in row.cells.items() if isinstance(cell, list | dict) or row.text(key)]
    key = next((key for key in ("chat", "prompt", *PROMPT_PARTS, "text") if key in filled), "chat")
    listed, parts = (
        messages_in(row, key),
        [part for part in PROMPT_PARTS if part in filled] if key in PROMPT_PARTS else [key],
    )
    written = [("user", "\n\n".join(map(row.text, parts)))] if listed is None else listed
    messages = [Message(*each) for each in written]
    while messages and (messages[-1].role != "user" or not messages[-1].content):
        messages.pop()
    if listed and not messages:
        raise row.error(key, "the chat has no message with the role user.")
    texts = [message.content for message in messages]
    if any(map(_SLOT.search, texts)) and (other := _OTHER_SLOT.search(_SLOT.sub("", "\n".join(texts)))):
        raise row.error(key, f"{other[0]} is not a slot. Fill it in, or use {{name}}, {{age}} or {{person}}.")
    system = row.text("system") if "system" in row.cells and messages and messages[0].role != "system" else ""
    return (*([Message("system", system)] if system else []), *messages)
