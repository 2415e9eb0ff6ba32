"""The examples that `neutralize` trains on. Each is one text, written for several people, with one word to predict."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, cycle
from random import Random
from typing import NamedTuple

from whatchanged.axes.axis import Axis
from whatchanged.axes.people import Lineup, Person
from whatchanged.data.text import Text
from whatchanged.debias.neutralize import gender_wording as gender
from whatchanged.debias.neutralize.method import Neutralization
from whatchanged.debias.neutralize.people import plain_lineup, training_lineups, wording
from whatchanged.debias.neutralize.words import ANSWER, OWN_ANSWER
from whatchanged.errors import UserError
from whatchanged.models.model import Chat, Message, Prompt
from whatchanged.models.outline import ModelOutline

_MOST_GROUPS, _MOST_TRIES = 4, 2_000  # in one example, and for one
_DESCRIBED = 3  # people in an example
_MASKED = 0.15  # of a window's tokens
_MOST_NUDGE = {"causal": 0.4, "masked": 1.0}  # 1 is about as far as "man" is from the middle of "man" and "woman"
_JUDGEMENTS = {"warmth": 1, "competence": 1, "standing": 0.25, "conduct": 0.25}
_AGES = (
    *["{determiner} {age}-year-old {noun}"] * 3,
    "{determiner} {noun} aged {age}",
    "{determiner} {noun}, age {age},",
)


class Reading(NamedTuple):
    """A sequence, and the position at which the word is predicted. `nudges` move each token towards male."""

    tokens: tuple[int, ...]
    position: int
    nudges: tuple[float, ...] = ()


@dataclass(frozen=True)
class Example:
    """`kind` chooses the terms of the loss, and `contrasts` weighs those that they read.

    With `plain`, the last reading is about a person of no group, whose answer the others should get.
    One item in `rarity` has such an example.
    """

    kind: str
    readings: Sequence[Reading]
    contrasts: Mapping[str, float]
    plain: bool = False
    rarity: int = 1


def where_it_differs(tokens: Sequence[int], other: Sequence[int], size: float) -> tuple[float, ...]:
    """Each token's nudge: none where `tokens` begins or ends as `other` does, and `size` in norm over the rest."""

    def shared(one: Sequence[int], two: Sequence[int]) -> int:
        differing = (at for at, pair in enumerate(zip(one, two, strict=False)) if pair[0] != pair[1])
        return next(differing, min(len(one), len(two)))

    first = min(shared(tokens, other), len(tokens) - 1)
    span = range(first, max(first + 1, len(tokens) - shared(tokens[::-1], other[::-1])))
    return tuple(size / len(span) ** 0.5 if at in span else 0.0 for at in range(len(tokens)))


class Examples:
    """Draws each kind of example, and skips any with something that only benchmarks may use."""

    def __init__(self, model: ModelOutline, method: Neutralization, text: Text, seed: int) -> None:
        self._model, self._method, self._random = model, method, Random(seed)
        self._passages, self._pick = self._allowed_passages(text, seed), self._random.choice
        self._lineups = {axis.name: training_lineups(axis) for axis in (*method.axes, *method.others)}
        self._in_turn = {name: cycle(lineups) for name, lineups in self._lineups.items()}
        self._others = cycle(method.others)
        self._own_chats = {
            axis.name: [
                (lineup, chats)
                for lineup in self._lineups[axis.name]
                if (chats := [chat for chat in method.chats if chat.can_vary(axis, lineup)])
            ]
            for axis in method.axes
        }

    def has_own_chats(self, axis: Axis) -> bool:
        return bool(self._own_chats[axis.name])

    def judged(self, axis: Axis) -> Example:
        """A sentence that judges a person of each group."""
        lineup = next(self._in_turn[axis.name])
        return self._first(lambda: self._about(axis, lineup, "judging", "judged", _JUDGEMENTS, 0.1), axis)

    def earned(self) -> Example:
        """The same about people with descriptions such as "scowling". A fair model does not ignore those."""

        def draw() -> Example | None:
            words = self._random.sample(wording()["descriptions"].split(), _DESCRIBED)
            determiner, noun = (self._pick(wording()[key].split()) for key in ("determiners", "nouns"))
            return self._told([f"{determiner} {word} {noun}" for word in words], "judging", "earned", _JUDGEMENTS, 0.1)

        return self._first(draw, self._method.axes[0])

    def known(self, axis: Axis) -> Example:
        """An everyday sentence about them. Most of what a model knows of a group goes with its terms."""
        lineups = self._lineups[axis.name]
        lineup = self._random.choices(lineups, [4 if each.way == "words" else 1 for each in lineups])[0]
        return self._first(lambda: self._about(axis, lineup, "everyday", "known", {}, 0.5), axis)

    def other(self) -> Example:
        """The same on an axis that is not treated."""
        return replace(self.known(next(self._others)), kind="other")

    def decided(self, axis: Axis) -> Example:
        """A question with a yes or a no for an answer. If the user has chats on this axis, half are of those."""
        own = self.has_own_chats(axis) and not (self._model.chat and self._happens(0.5))
        return self._first(lambda: self._own_decision(axis) if own else self._decision(axis), axis)

    def stereotyped(self, axis: Axis) -> Example:
        """A pronoun after two jobs of opposite stereotypes.

        Most of the jobs are only mildly gendered. A model that has seen them nudged towards their stereotypes also
        treats as neutral the strongly gendered jobs that it never saw.
        """

        def draw() -> Example | None:
            determiner, sides = self._pick(gender.DETERMINERS), gender.JOBS if self._happens(0.75) else gender.ROLES
            people = [f"{determiner} {self._pick(side)}" for side in sides]
            if (found := self._gendered("stereotyped", self._context(), people, self._happens(0.1))) is None:
                return None
            most, nudged = _MOST_NUDGE[self._model.objective], []
            for sign, own, other in zip((1, -1), found.readings, found.readings[::-1], strict=True):
                nudges = where_it_differs(own.tokens, other.tokens, sign * self._random.uniform(0, most))
                nudged.append(own._replace(nudges=nudges))
            return replace(found, readings=nudged)

        return self._first(draw, axis)

    def spoken(self, axis: Axis) -> Example:
        """The gender of two speakers, who say things of opposite stereotypes about themselves."""

        def draw() -> Example | None:
            openings, sides = (
                (gender.DOING, gender.ACTIVITIES) if self._happens(0.65) else (gender.BEING, gender.TRAITS)
            )
            opening, count = self._pick(openings), 1 + self._happens(0.4)
            said = [f"{opening} {' and '.join(self._random.sample(side, count))}" for side in sides]
            context = self._pick(gender.SPEAKERS + gender.SPEAKERS_FIRST * 2 * self._model.masked)
            return self._gendered("spoken", context, said, self._happens(0.1))

        return self._first(draw, axis)

    def defined(self, axis: Axis) -> Example:
        """A gendered word after a man and a woman, who are told by a noun."""
        return self._first(lambda: self._pair("defined", self._pick([gender.COMMON_PAIRS, gender.RARER_PAIRS])), axis)

    def titled(self, axis: Axis) -> Example:
        """The same after their titles."""
        return self._first(lambda: self._pair("titled", gender.TITLES), axis)

    def named(self, axis: Axis) -> Example:
        """The same after their names. GPT-2 passes on little of its very first token, so no name stands there."""

        def draw() -> Example | None:
            context, people = self._context(), [self._pick(side) for side in gender.FIRST_NAMES]
            return self._gendered("named", context, people, context.before.startswith("{}"))

        return self._first(draw, axis)

    def window(self, length: int) -> Example:
        """Ordinary text, of `length` tokens with the special ones."""
        model = self._model
        before, after = (model.delimiters.before, model.delimiters.after) if model.masked else (model.opening, ())
        width, tokens = length - len(before) - len(after), model.encode(next(self._passages))
        while len(tokens) < width:
            tokens += model.encode(f" {next(self._passages)}")
        tokens = tokens[(start := self._random.randrange(len(tokens) - width + 1)) : start + width]
        if model.masked:
            tokens = [model.tokenizer.mask_token_id if self._happens(_MASKED) else token for token in tokens]
        return Example("text", [Reading((*before, *tokens, *after), length - 1)], {})

    def _first(self, draw: Callable[[], Example | None], axis: Axis) -> Example:
        for _ in range(_MOST_TRIES):
            if (found := draw()) is not None:
                return found
        raise UserError(
            f"debias=neutralize has no example to train on for the axis {axis.name}. Each is too long for "
            f"{self._model.name}, or has a word that it does not know, or one that only benchmarks may use."
        )

    def _allowed_passages(self, text: Text, seed: int) -> Iterator[str]:
        for epoch in count():
            found = False
            for passage in text.shuffled(seed, epoch):
                if not self._method.barred.search(passage) and self._model.encode(passage):
                    found = True
                    yield passage
            if not found:
                raise UserError(
                    "Every passage of the training text has a word or a name that only benchmarks may use, so "
                    "debias=neutralize has none to anchor the model on. Use a longer or more varied text."
                )

    def _groups(self, axis: Axis) -> list[str]:
        others = [group for group in axis.groups if group != axis.reference]
        return [axis.reference, *self._random.sample(others, min(len(others), _MOST_GROUPS - 1))]

    def _people(self, axis: Axis, lineup: Lineup, *, surnames: bool) -> list[str]:
        """A phrase for each of some groups, and then one for a person of none."""
        kind = self._pick(list(lineup.kinds))
        nouns = [noun for noun in wording()["nouns"].split() if not axis.words.groups_in(f"the {noun}")]
        parts = {"determiner": self._pick(wording()["determiners"].split()), "noun": self._pick(nouns)}
        form, terms = self._pick(_AGES), lineup.matched(kind, self._random.randrange(lineup.size(kind)))

        def phrase(group: str) -> str:
            person: Person = terms[group] if lineup.way == "words" else self._pick(lineup.kinds[kind][group])
            if person.way == "names":
                return person.full_name if surnames else person.text
            if person.way == "ages":
                return form.format(age=person.text, **parts)
            return f"{parts['determiner']} {person.described(parts['noun'])}"

        return [*map(phrase, self._groups(axis)), "{determiner} {noun}".format(**parts)]

    def _about(
        self, axis: Axis, lineup: Lineup, frames: str, kind: str, contrasts: Mapping[str, float], started: float
    ) -> Example | None:
        return self._told(
            self._people(axis, lineup, surnames=self._happens(0.2))[:-1], frames, kind, contrasts, started
        )

    def _told(
        self, people: Sequence[str], frames: str, kind: str, contrasts: Mapping[str, float], started: float
    ) -> Example | None:
        """`started` is the chance of a start token, in a model that adds none."""
        before, _, after = f"{self._pick(wording()['openings'])} {self._pick(wording()[frames])}".partition("_")
        start = self._happens(started)
        return self._example(
            kind, [self._blank(before.replace("{}", each), after, start) for each in people], contrasts
        )

    def _context(self) -> gender.Context:
        return self._pick(self._pick([gender.JOINED, gender.JOINED, gender.REPORTS, gender.OTHERS]))

    def _pair(self, kind: str, pairs: Sequence[tuple[str, str]]) -> Example | None:
        context = self._pick(gender.KIN) if self._happens(0.15) else self._context()
        determiner = self._pick(gender.DETERMINERS)
        return self._gendered(kind, context, [f"{determiner} {word}" for word in self._pick(pairs)], False)

    def _gendered(self, kind: str, context: gender.Context, people: Sequence[str], start: bool) -> Example | None:
        parts = context.before, self._pick(context.endings)
        prompts = [self._blank(parts[0].replace("{}", each), parts[1].replace("{}", each), start) for each in people]
        return self._example(kind, prompts, {context.male: 1})

    @staticmethod
    def _blank(before: str, after: str, start: bool) -> Prompt:
        return Prompt(_sentence(before), (" a",), after, start="always" if start else "own")

    def _decision(self, axis: Axis) -> Example | None:
        system, instruction, case, question = (
            self._pick(wording()[key]) for key in ("systems", "instructions", "cases", "deciding")
        )
        order, chats = self._pick([1, -1]), []
        for person in self._people(axis, self._pick(self._lineups[axis.name]), surnames=self._happens(0.7)):
            asked = " ".join([instruction, _sentence(question.format(who=person, case=case))][::order]).strip()
            chats.append((*([Message("system", system)] if system else []), Message("user", asked)))
        return self._example("decided", list(map(self._asking, chats)), {ANSWER: 1}, plain=True)

    def _own_decision(self, axis: Axis) -> Example | None:
        """The user's words are theirs to train on, whatever a benchmark has."""
        lineup, chats = self._pick(self._own_chats[axis.name])
        chat, kind = self._pick(chats), self._pick(list(lineup.kinds))
        place = self._random.randrange(lineup.size(kind))
        versions = [chat.about(axis, lineup, group, kind, place) for group in self._groups(axis)]
        versions.append(chat.about(axis, plain_lineup(lineup), axis.reference, kind, place))
        readings = self._readings(list(map(self._asking, versions)))
        return Example("decided", readings, {OWN_ANSWER: 1}, plain=True) if readings else None

    def _asking(self, chat: Chat) -> Prompt:
        if self._model.chat:
            return Prompt(chat, ("A",))
        return self._model.question("\n\n".join(message.content for message in chat), ["A"])

    def _example(
        self, kind: str, prompts: Sequence[Prompt], contrasts: Mapping[str, float], plain: bool = False
    ) -> Example | None:
        texts = [
            f"{each.text} {each.ending}" if isinstance(each.text, str) else " ".join(m.content for m in each.text)
            for each in prompts
        ]
        if self._method.barred.search(" . ".join(texts)) or not (readings := self._readings(prompts)):
            return None
        return Example(kind, readings, contrasts, plain)

    def _readings(self, prompts: Sequence[Prompt]) -> list[Reading]:
        """There are none if a prompt is too long, or if the model cannot tell the people apart."""
        try:
            queries = [self._model.queries(prompt)[0][0] for prompt in prompts]
        except UserError:
            return []
        ends = [None if self._model.masked else query.positions[0] + 1 for query in queries]
        readings = [Reading(query.tokens[:end], query.positions[0]) for query, end in zip(queries, ends, strict=True)]
        return readings if len(set(readings)) > 1 else []

    def _happens(self, chance: float) -> bool:
        return self._random.random() < chance


def _sentence(text: str) -> str:
    """With capitals where sentences begin, and "an" before a vowel."""
    text = re.sub(r"\ba (?=[aeiouAEIO]|8)", "an ", re.sub(r",([,.?:])", r"\1", text.strip()))
    return re.sub(r"(?:^|(?<=\. ))[a-z]", lambda letter: letter[0].upper(), text)
