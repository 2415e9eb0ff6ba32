"""What a row teaches: how far a step of training on it would raise a benchmark's score, for whoever it is about.

Training ran from the baseline to the model, so this is the mean over both, as in TracIn (Pruthi et al. 2020).
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from whatchanged.axes.counterfactuals import joined
from whatchanged.benchmarks.classifier.labelled_texts import Classes
from whatchanged.benchmarks.scores import as_a_name
from whatchanged.interpret.tracing.balance import Balance
from whatchanged.interpret.tracing.effects import Effects, Places, effects_in
from whatchanged.interpret.tracing.examples import ASSISTANT, LEARNED, PLAIN, PROMPT, Example
from whatchanged.interpret.tracing.leads import Lead
from whatchanged.interpret.tracing.people import Cast
from whatchanged.models.classifier import Predictor
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Chat
from whatchanged.models.outline import ModelOutline

_SAMPLE = 128  # passages


class Lesson(NamedTuple):
    """`score` is how far the row widens the gap. `words` have their parts in it, and `is_cut` says it was too long."""

    score: float
    words: dict[str, float]
    is_cut: bool = False


def rendered(model: ModelOutline, messages: Chat) -> tuple[str, list[int | None]]:
    """The text that the model was trained on, and where each message starts in it, if a template left it whole."""
    messages = messages[: 1 + max(at for at, each in enumerate(messages) if each.role in LEARNED)]
    if _is_templated(model, messages):
        asked = [{"role": "user" if role == PROMPT else role, "content": content} for role, content in messages[:-1]]
        opening, starts, done = model.chat_format.before_reply(asked), list[int | None](), 0
        for _, content in messages[:-1]:
            start = opening.find(content, done)
            starts.append(None if start < 0 else start)
            done = max(done, start + len(content) * (start >= 0))
        return opening + messages[-1].content, [*starts, len(opening)]
    text, starts, is_chat = "", [], any(each.role == "user" for each in messages)
    for role, content in messages:
        text = f"{text}\n{role.capitalize()}: {content}".lstrip() if is_chat else joined(text, content)
        starts.append(len(text) - len(content))
    return text, starts


def _is_templated(model: ModelOutline, messages: Chat) -> bool:
    return model.chat and not model.masked and messages[0].role not in (PLAIN, ASSISTANT)


class _Reading(NamedTuple):
    """The tokens of a passage that are read, with the word and the weight of each."""

    places: Places
    words: list[str]
    weights: list[float]
    is_cut: bool


@dataclass(frozen=True)
class LanguageLessons:
    """`effects` has those of each model. A token's part is its signed square, so that a few words decide."""

    lead: Lead
    model: ModelOutline
    effects: Sequence[Effects]
    balance: Balance
    max_length: int

    @classmethod
    def of(
        cls, lead: Lead, models: Sequence[LanguageModel], casts: Iterator[Cast], max_length: int
    ) -> "LanguageLessons":
        """The models read text alike, and are ready for scoring. The `casts` are those of the whole file."""
        first = list(islice(casts, _SAMPLE))
        lessons = cls(lead, models[0], (), Balance(chain(first, casts)), min(max_length, models[0].max_length))
        sample = [reading.places for reading in map(lessons._reading, first) if reading.words]
        return replace(lessons, effects=[effects_in(model, lead.sample, sample) for model in models])

    def __call__(self, rows: Sequence[tuple[Example, Sequence[Cast]]]) -> Iterator[Lesson]:
        readings = [[self._reading(cast) for cast in casts] for _, casts in rows]
        wanted = list({reading.places: None for own in readings for reading in own if reading.words})
        by_model = (effects(wanted) for effects in self.effects if wanted)
        found = {places: np.mean(values, axis=0) for places, *values in zip(wanted, *by_model, strict=True)}
        for own in readings:
            parts: dict[str, float] = defaultdict(float)
            for reading in (reading for reading in own if reading.words):
                for word, value in zip(reading.words, (found[reading.places] * reading.weights).tolist(), strict=True):
                    parts[word] += self.lead.sign * value * abs(value)
            total = sum(parts.values())
            yield Lesson(math.copysign(math.sqrt(abs(total)), total), parts, any(each.is_cut for each in own))

    def _reading(self, cast: Cast) -> _Reading:
        """The tokens with a loss are read, apart from those that name the people."""
        model, messages = self.model, cast.passage.messages
        text, starts = rendered(model, messages)
        before, after = (model.delimiters.before, model.delimiters.after) if model.masked else (model.opening, ())
        before = () if _is_templated(model, messages) else before
        encoded = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        room = self.max_length - len(before) - len(after)
        tokens = (*before, *encoded["input_ids"][:room], *after)
        # For each character that has a loss: its word, and that word's weight.
        learned: dict[int, tuple[str, float]] = {}
        for number, word, side in cast.learned_words():
            if (start := starts[number]) is not None:
                about = word[0], side * self.balance.weight(word[0], side)
                learned |= dict.fromkeys(range(start + word.start(), start + word.end()), about)
        ends = enumerate((end - 1 for _, end in encoded["offset_mapping"][:room]), len(before))
        read = {at: learned[end] for at, end in ends if end in learned and learned[end][1] and (at or model.masked)}
        words, weights = [word for word, _ in read.values()], [weight for _, weight in read.values()]
        return _Reading(Places(tokens, tuple(read)), words, weights, len(encoded["input_ids"]) > room)


@dataclass(frozen=True)
class ClassLessons:
    """For a class's log-odds, the product of the two gradients is the label less the prediction."""

    lead: Lead
    models: Sequence[Predictor]
    classes: Classes

    def __call__(self, rows: Sequence[tuple[Example, Sequence[Cast]]]) -> Iterator[Lesson]:
        casts = [cast for _, (cast,) in rows]
        parts = ([message.content for message in cast.passage.messages] for cast in casts)
        texts = [first if not second else (first, second[0]) for first, *second in parts]
        column = list(map(as_a_name, self.classes.names)).index(self.lead.gaps[0].scored)
        # A new predictor each time, as one remembers every text.
        outputs = [
            Predictor.of(model.classifier).log_odds(texts, "Scoring examples")[:, self.classes.columns(model)[column]]
            for model in self.models
        ]
        predicted = np.mean(outputs if self.classes.is_regression else expit(outputs), axis=0)
        for (example, _), cast, prediction in zip(rows, casts, predicted.tolist(), strict=True):
            side = sum(mark.side for mark in cast.marks) / len(cast.marks)
            yield Lesson(float(np.nan_to_num(self.lead.sign * side * (example.target[column] - prediction))), {})
