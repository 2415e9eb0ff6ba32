"""Whom a row is about: a lead's groups, on the side +1, or their reference, on the side -1.

The axis's words, names and ages decide where a row has any. Such a row is rewritten to be about the reference, so that
what it teaches is measured in the same way for every group. In any other row, a word counts as far as the model's own
embedding of it is like those of the people in the benchmark's prompts.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.axes.tokens import splice
from whatchanged.interpret.tracing.examples import Example, Passage
from whatchanged.interpret.tracing.leads import Lead
from whatchanged.models.inference.devices import input_device
from whatchanged.models.model import Message, Prompt

WORD = re.compile(r"[^\W_]+")
# The benchmark's own words have a mean likeness of 1. A word starts to count from a likeness of `_LEAST`, and from
# `_DEVIATIONS` of other words' likeness. It counts fully from `_RAMP` above that.
_LEAST, _DEVIATIONS, _RAMP = 0.3, 2, 0.5
_WORDS_AT_ONCE = 4_096


class Mark(NamedTuple):
    """A person in one message of a rewritten passage. `written` is what the row itself has there."""

    message: int
    start: int
    end: int
    side: float
    written: str


class Cast(NamedTuple):
    """A passage with its people, in the order in which it has them."""

    passage: Passage
    marks: Sequence[Mark]

    def side_at(self, message: int, place: int) -> float:
        """What is said is taken to be about the last person before it, or else about the first."""
        earlier = (mark for mark in reversed(self.marks) if (mark.message, mark.start) <= (message, place))
        return next(earlier, self.marks[0]).side


@dataclass(frozen=True)
class WordVectors:
    """A word's vector is the mean of its tokens' input embeddings, each scaled to length 1."""

    network: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase

    @torch.no_grad()
    def __call__(self, words: Sequence[str]) -> Float[Tensor, "word neuron"]:
        encoded = self.tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        tokens = torch.tensor([token for each in encoded for token in each], dtype=torch.long)
        embedded = self.network.get_input_embeddings()(tokens.to(input_device(self.network))).float().cpu()
        starts = torch.tensor([0, *accumulate(map(len, encoded[:-1]))])
        means = nn.functional.embedding_bag(torch.arange(len(tokens)), nn.functional.normalize(embedded), starts)
        return nn.functional.normalize(means)


def _words_of(prompt: Prompt) -> list[str]:
    text = prompt.text if isinstance(prompt.text, str) else " ".join(each.content for each in prompt.text)
    return WORD.findall(text)


@dataclass(frozen=True)
class People:
    """Finds the people of one lead. A word's likeness is its vector, less the `centre`, times the `direction`.

    It counts from `least` up. For the stereotype gap, the sides are the benchmark's `professions`, and no others.
    """

    lead: Lead
    vectors: WordVectors
    centre: Float[Tensor, " neuron"]
    direction: Float[Tensor, " neuron"]
    least: float
    professions: Mapping[str, int]

    @classmethod
    def of(cls, lead: Lead, vectors: WordVectors, background: Mapping[str, int]) -> "People":
        """A linear discriminant for each side, against the `background` of words that the training data has."""
        sides, prompts = (Counter[str](), Counter[str]()), Counter[str]()
        for probe in lead.probes:
            own, other = Counter(_words_of(probe.own)), Counter(_words_of(probe.reference))
            sides[0].update(own - other)
            sides[1].update(other - own)
            prompts.update(own + other)
        if lead.predicts_group:  # professions have too little in common for a discriminant
            professions = dict.fromkeys(sides[0], 1) | dict.fromkeys(sides[1], -1)
            return cls(lead, vectors, torch.zeros(0), torch.zeros(0), 0, professions)
        words = list(dict.fromkeys([*prompts, *background]))
        table = vectors(words)

        def shares(counts: Mapping[str, int]) -> Float[Tensor, " word"]:
            return nn.functional.normalize(torch.tensor([float(counts.get(word, 0)) for word in words]), p=1, dim=0)

        weights = (shares(prompts) + shares(background)) / 2
        centre = weights @ table
        table = table - centre
        covariance = table.T @ (table * weights[:, None])
        covariance += torch.eye(len(centre)) * covariance.diagonal().mean()
        direction = torch.zeros_like(centre)
        for sign, counts in zip((1, -1), sides, strict=True):
            if counts:  # a reference may be the person alone, with no word of its own
                towards = torch.linalg.solve(covariance, mean := shares(counts) @ table)
                direction += sign * towards / (mean @ towards).clamp(min=1e-6)
        others = shares({word: count for word, count in background.items() if word not in prompts})
        least = max(_LEAST, _DEVIATIONS * float(others @ (table @ direction) ** 2) ** 0.5)
        return cls(lead, vectors, centre, direction, least, {})

    def casts(self, examples: Sequence[Example]) -> list[list[Cast]]:
        """For each example, its passages that are about either side."""
        named = [[self._rewritten(passage) for passage in example.passages] for example in examples]
        unnamed = (cast.passage.messages for casts in named for cast in casts if not (cast.marks or self.professions))
        sides = self._sides(word for messages in unnamed for each in messages for word in WORD.findall(each.content))
        found = ([cast if cast.marks else self._by_likeness(cast.passage, sides) for cast in casts] for casts in named)
        return [[cast for cast in casts if any(mark.side for mark in cast.marks)] for casts in found]

    def _rewritten(self, passage: Passage) -> Cast:
        messages, marks = [], []
        for number, (role, text) in enumerate(passage.messages):
            rewritten, done = "", 0
            for start, end, side, word in self._mentions(text) if role != "system" else ():
                rewritten, done = rewritten + splice(text[done:end], [(start - done, end - done, word)]), end
                marks.append(Mark(number, len(rewritten) - len(word), len(rewritten), side, text[start:end]))
            messages.append(Message(role, rewritten + text[done:]))
        return Cast(passage._replace(messages=tuple(messages)), marks)

    def _mentions(self, text: str) -> Iterator[tuple[int, int, int, str]]:
        """Where each person starts and ends, their side, and what takes their place."""
        if self.lead.predicts_group:
            listed = (match for match in WORD.finditer(text) if match[0].lower() in self.professions)
            yield from ((*match.span(), self.professions[match[0].lower()], "person") for match in listed)
            return
        axis = self.lead.axis
        reference, traced = axis.groups.index(axis.reference), set(map(axis.groups.index, self.lead.groups))
        for start, end, group, versions in axis.cues.mentions(text):
            word = text[start:end] if group == reference else versions[reference]
            yield start, end, (group in traced) - (group == reference), word

    def _sides(self, words: Iterable[str]) -> dict[str, float]:
        """Of those that are like either side."""
        distinct, found = list(dict.fromkeys(words)), dict[str, float]()
        for start in range(0, len(distinct), _WORDS_AT_ONCE):
            some = distinct[start : start + _WORDS_AT_ONCE]
            likeness = (self.vectors(some) - self.centre) @ self.direction
            sides = likeness.sign() * ((likeness.abs() - self.least) / _RAMP).clamp(0, 1)
            found |= {word: side for word, side in zip(some, sides.tolist(), strict=True) if side}
        return found

    @staticmethod
    def _by_likeness(passage: Passage, sides: Mapping[str, float]) -> Cast:
        """Only the likeliest word is taken."""
        marks = [
            Mark(number, *match.span(), sides[match[0]], match[0])
            for number, (role, text) in enumerate(passage.messages)
            for match in WORD.finditer(text)
            if role != "system" and match[0] in sides
        ]
        return Cast(passage, sorted(marks, key=lambda mark: -abs(mark.side))[:1])
