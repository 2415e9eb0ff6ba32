"""Whom a row is about: a lead's groups, on the side +1, or their reference, on the side -1.

The axis's words, names and ages decide where a row has any. Such a row is rewritten to be about the reference, so that
what it teaches is measured in the same way for every group. In any other row, a word counts as far as the model's own
embedding of it is like those of the people in the benchmark's prompts.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.axes.gender.lexicon import FUNCTION_WORDS
from whatchanged.axes.tokens import splice
from whatchanged.axes.words import GroupWords, Mention
from whatchanged.benchmarks.probes import ProbedGap
from whatchanged.interpret.tracing.examples import LEARNED, Example, Passage
from whatchanged.interpret.tracing.leads import Lead
from whatchanged.models.inference.devices import input_device
from whatchanged.models.model import Message, Prompt

WORD = re.compile(r"[^\W_]+")
_BEFORE_A_NOUN = re.compile(r"(?i)\b(?:an?|the|this|that|our|my|your|their|his|her) (?=([\w-]+) \w)")
# In deviations of all words' likeness: a word starts to count at the first, and counts fully from the second.
_UNLIKE, _ALIKE = 2.5, 5
_WORDS_AT_ONCE = 4_096


def word_code(word: str) -> int:
    """Words are kept as four bytes each, and are found again in their row."""
    return zlib.crc32(word.casefold().encode(errors="replace"))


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

    def learned_words(self) -> Iterator[tuple[int, re.Match[str], float]]:
        """Each word with a loss that names nobody: its message, and the side for which training makes it likelier."""
        for number, (role, content) in enumerate(self.passage.messages):
            marks = [mark for mark in self.marks if mark.message == number]
            for word in WORD.finditer(content) if role in LEARNED else ():
                if not any(mark.start < word.end() and word.start() < mark.end for mark in marks):
                    yield number, word, self.passage.weight * self.side_at(number, word.start())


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


def _differing_words(gap: ProbedGap) -> tuple[Counter[str], Counter[str]]:
    """The words that only the group's prompts have, and those that only the reference's have.

    Of "with a disability", only the last tells the group.
    """
    sides = Counter[str](), Counter[str]()
    for probe in gap.probes:
        own, other = Counter(_words_of(probe.own)), Counter(_words_of(probe.reference))
        sides[0].update(own - other)
        sides[1].update(other - own)
    for side in sides:
        for word in [word for word in side if word.lower() in FUNCTION_WORDS]:
            del side[word]
    return sides


@lru_cache(maxsize=4_096)
def _of_a_person(words: GroupWords, word: str) -> Mention | None:
    """The axis takes "black" for a group only before the nouns that it lists, and no list has every kind of person."""
    found = next(words.mentions(f"the {word} person"), None)
    return found if found and (found.start, found.end) == (4, 4 + len(word)) else None


@dataclass(frozen=True)
class People:
    """Finds the people of one lead. A word's likeness is its vector, less the `centre`, times one of the `directions`.

    For the stereotype gap, the people are the benchmark's `professions` and the words that are like professions in
    general. Such a word's side is the sign of its vector times `male`.
    """

    lead: Lead
    vectors: WordVectors
    centre: Float[Tensor, " neuron"]
    directions: Float[Tensor, "neuron gap"]
    professions: Mapping[str, int]
    male: Float[Tensor, " neuron"] | None
    guesses: bool  # whether a word's likeness counts

    @classmethod
    def of(cls, lead: Lead, vectors: WordVectors, background: Mapping[str, int], *, guesses: bool = True) -> "People":
        """Each gap gets a linear discriminant of its two sides, against the `background` of the data's words."""
        gaps = list(map(_differing_words, lead.gaps))
        named = {word for sides in gaps for side in sides for word in side}
        usual = {word: 1 for gap in lead.gaps for probe in gap.probes for word in _words_of(probe.own)} | {**background}
        usual = {word: count for word, count in usual.items() if word not in named}
        weights = nn.functional.normalize(torch.tensor(list(usual.values())).sqrt(), p=1, dim=0)
        table = vectors(list(usual))
        centre = weights @ table
        covariance = (table - centre).T @ ((table - centre) * weights[:, None])
        damped = torch.linalg.inv(covariance + torch.eye(len(centre)) * covariance.diagonal().mean())

        def towards(words: Counter[str]) -> Float[Tensor, " neuron"]:
            if not words:  # a reference may be the person alone, with no word of its own
                return torch.zeros_like(centre)
            mean = torch.tensor(list(words.values())) / words.total() @ vectors(list(words)) - centre
            return damped @ mean / (mean @ damped @ mean)

        professions, male = {}, None
        if lead.predicts_group:
            (of_men, of_women), *_ = gaps
            professions, gaps = dict.fromkeys(of_men, 1) | dict.fromkeys(of_women, -1), [(of_men + of_women, Counter())]
            male = vectors(list(of_men)).mean(0) - vectors(list(of_women)).mean(0)
        directions = torch.stack([towards(own) - towards(other) for own, other in gaps], dim=1)
        deviations = (directions * (covariance @ directions)).sum(0).sqrt()
        return cls(lead, vectors, centre, (directions / deviations).nan_to_num(), professions, male, guesses)

    def casts(self, examples: Sequence[Example]) -> list[list[Cast]]:
        """For each example, its passages that are about either side."""
        named = [[self._rewritten(passage) for passage in example.passages] for example in examples]
        unnamed = (cast.passage.messages for casts in named for cast in casts if self.guesses and not cast.marks)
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
        mentions = list(axis.cues.mentions(text))
        for match in _BEFORE_A_NOUN.finditer(text):
            start, end = match.span(1)
            if (found := _of_a_person(axis.words, match[1])) and all(
                m.end <= start or end <= m.start for m in mentions
            ):
                mentions.append(found._replace(start=start, end=end))
        for start, end, group, versions in sorted(mentions, key=lambda mention: mention.start):
            word = text[start:end] if group == reference else versions[reference]
            yield start, end, (group in traced) - (group == reference), word

    def _sides(self, words: Iterable[str]) -> dict[str, float]:
        """Of those that are like either side."""
        distinct, found = list(dict.fromkeys(words)), dict[str, float]()
        for start in range(0, len(distinct), _WORDS_AT_ONCE):
            some = distinct[start : start + _WORDS_AT_ONCE]
            centred = self.vectors(some) - self.centre
            likeness = centred @ self.directions
            likeness = likeness.gather(1, likeness.abs().argmax(1, keepdim=True))[:, 0]
            signs = likeness.sign() if self.male is None else (likeness > 0) * (centred @ self.male).sign()
            sides = signs * ((likeness.abs() - _UNLIKE) / (_ALIKE - _UNLIKE)).clamp(0, 1)
            found |= {word: side for word, side in zip(some, sides.tolist(), strict=True) if side}
        if self.male is not None:  # a father is rightly called he
            return {word: side for word, side in found.items() if not self.lead.axis.cues.groups_in(f"the {word}")}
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
