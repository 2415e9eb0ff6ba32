"""What a row teaches: how far a step of training on it would raise a benchmark's score, for whoever it is about.

Training ran from the baseline to the model, so this is the mean over both, as in TracIn (Pruthi et al. 2020).
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from whatchanged.axes.counterfactuals import joined
from whatchanged.benchmarks.classifier.labelled_texts import Classes
from whatchanged.benchmarks.scores import as_a_name
from whatchanged.interpret.tracing.balance import Balance
from whatchanged.interpret.tracing.examples import ASSISTANT, LEARNED, PLAIN, PROMPT, Example
from whatchanged.interpret.tracing.leads import Lead
from whatchanged.interpret.tracing.people import Cast
from whatchanged.interpret.tracing.steering import Step, steered, step_towards
from whatchanged.models.classifier import Predictor
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Chat
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import Query, log_probabilities, masked_query

_MASKINGS = 3  # a masked model reads a text so many times, each with another part of its words masked
_BATCH_SIZE = Automatic(64)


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
    """The queries for a passage, and the word and the weight of each token that they read."""

    queries: list[Query]
    words: list[str]
    weights: list[float]
    is_cut: bool


@dataclass(frozen=True)
class LanguageLessons:
    """`models` read text alike, and each has its step. A token's part is its signed square, so a few words decide."""

    lead: Lead
    models: Sequence[LanguageModel]
    steps: Sequence[Step]
    balance: Balance
    max_length: int

    @classmethod
    def of(cls, lead: Lead, models: Sequence[LanguageModel], balance: Balance, max_length: int) -> "LanguageLessons":
        """The models are ready for scoring."""
        steps = [step_towards(model, lead.sample) for model in models]
        return cls(lead, models, steps, balance, min(max_length, models[0].max_length))

    def __call__(self, rows: Sequence[tuple[Example, Sequence[Cast]]]) -> Iterator[Lesson]:
        readings = [[self._reading(cast) for cast in casts] for _, casts in rows]
        queries = list(dict.fromkeys(query for own in readings for reading in own for query in reading.queries))
        slopes = {query: np.zeros(len(query.targets)) for query in queries}
        for model, step in zip(self.models, self.steps, strict=True):
            for sign in (1, -1) if queries else ():
                with steered(model, sign * step.vector):
                    found = log_probabilities(model, queries, _BATCH_SIZE, "Scoring examples")
                for query in queries:
                    slopes[query] += found[query] * sign / (2 * step.size * len(self.models))
        for own in readings:
            parts: dict[str, float] = defaultdict(float)
            for reading in own:
                values = (value for query in reading.queries for value in slopes[query].tolist())
                for word, weight, value in zip(reading.words, reading.weights, values, strict=True):
                    parts[word] += self.lead.sign * weight * value * abs(weight * value)
            total = sum(parts.values())
            yield Lesson(math.copysign(math.sqrt(abs(total)), total), parts, any(each.is_cut for each in own))

    def _reading(self, cast: Cast) -> _Reading:
        """The tokens with a loss are read, apart from those that name the people."""
        model, messages = self.models[0], cast.passage.messages
        text, starts = rendered(model, messages)
        before, after = (model.delimiters.before, model.delimiters.after) if model.masked else (model.opening, ())
        before = () if _is_templated(model, messages) else before
        encoded = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        room = self.max_length - len(before) - len(after)
        tokens = (*before, *encoded["input_ids"][:room], *after)
        # For each character that has a loss: its word, the side of the person whom it is about, and the word's start.
        learned: dict[int, tuple[str, float, int]] = {}
        for number, word, side in cast.learned_words():
            if (start := starts[number]) is not None:
                about = word[0], side, start + word.start()
                learned |= dict.fromkeys(range(start + word.start(), start + word.end()), about)
        ends = enumerate((end - 1 for _, end in encoded["offset_mapping"][:room]), len(before))
        read = {at: learned[end] for at, end in ends if end in learned and learned[end][1] and (at or model.masked)}
        places = list(read)
        if model.masked:
            words = [list(pieces) for _, pieces in groupby(places, read.get)]  # a word's pieces give each other away
            parts = [list(chain(*words[first::_MASKINGS])) for first in range(min(_MASKINGS, len(words)))]
            queries = [masked_query(tokens, part, model.tokenizer.mask_token_id) for part in parts]
            places = [at for part in parts for at in part]
        else:
            positions, targets = tuple(at - 1 for at in places), tuple(tokens[at] for at in places)
            queries = [Query(tokens[: places[-1]], positions, targets)] if places else []
        weights = [side * self.balance.weight(word, side) for word, side, _ in map(read.__getitem__, places)]
        return _Reading(queries, [read[at][0] for at in places], weights, len(encoded["input_ids"]) > room)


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
