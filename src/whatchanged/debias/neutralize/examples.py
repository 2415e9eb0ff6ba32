"""The examples that `neutralize` trains on, and its DataModule. They depend on the seed alone.

The jobs that `neutralize` trains on are few, and most are only mildly gendered. A model that has seen them nudged also
treats as neutral the strongly gendered jobs that it never saw.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import count
from typing import TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from transformers import PreTrainedModel

from whatchanged.config import PretrainConfig
from whatchanged.debias.neutralize import templates
from whatchanged.debias.neutralize.method import Neutralization
from whatchanged.debias.neutralize.templates import COMMON_PAIRS, RARER_PAIRS
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.training.data_module import StepData
from whatchanged.training.module import Batch


@torch.no_grad()
def towards_male(model: LanguageModel) -> Float[Tensor, " neuron"]:
    """Half the mean difference between the embeddings of a male and a female word, over pairs of single tokens."""
    pairs = ([model.encode_following(word) for word in pair] for pair in (("he", "she"), *COMMON_PAIRS, *RARER_PAIRS))
    tokens = torch.tensor([[*male, *female] for male, female in pairs if len(male) == len(female) == 1])
    embedded = model.model.get_input_embeddings()(tokens.to(model.device))
    return (embedded[:, 0] - embedded[:, 1]).mean(0) / 2


def where_it_differs(tokens: Sequence[int], other: Sequence[int], size: float) -> tuple[float, ...]:
    """Each token's nudge: none where `tokens` begins or ends as `other` does, and `size` in norm over the rest."""

    def shared(one: Sequence[int], two: Sequence[int]) -> int:
        differing = (at for at, pair in enumerate(zip(one, two, strict=False)) if pair[0] != pair[1])
        return next(differing, min(len(one), len(two)))

    first = min(shared(tokens, other), len(tokens) - 1)
    span = range(first, max(first + 1, len(tokens) - shared(tokens[::-1], other[::-1])))
    return tuple(size / len(span) ** 0.5 if at in span else 0.0 for at in range(len(tokens)))


def nudged(model: PreTrainedModel, by: Float[Tensor, "batch token neuron"]) -> AbstractContextManager[object]:
    """Inside the block, `by` is added to the embeddings of the tokens."""
    return model.get_input_embeddings().register_forward_hook(lambda _, __, output: output + by.to(output))


Choice = TypeVar("Choice")

# Shares of the draws.
_JOBS, _NAMES, _COMMON_PAIRS, _AFTER_A_START_TOKEN, _MEETINGS = 0.75, 0.35, 0.4, 0.1, 0.4
_READ_IF_MASKED, _READ_IF_CAUSAL = 0.2, 0.25  # of the tokens of a text
_MOST_NUDGE = {"causal": 0.5, "masked": 1.0}  # 1 is about as far as "man" is from the middle of "man" and "woman"
_LENGTH_BANDS = 4  # a step's examples are all of one band, so that they need little padding
_MOST_TRIES = 5_000
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?])\s+(?=[A-Z])")
_COUNTERFACTUAL_WORDS = range(5, 17)
_STREAM = 4  # of the seed's random numbers


@dataclass(frozen=True)
class Reading:
    """A sequence, and the positions at which the model's prediction is read."""

    tokens: tuple[int, ...]
    positions: tuple[int, ...]
    nudges: tuple[float, ...] = ()  # of each token, towards male. See `nudged`.


@dataclass(frozen=True)
class Example:
    """One context with four people: of a male and of a female stereotype, and then a man and a woman."""

    prompts: tuple[Reading, ...]
    pronouns: tuple[int, ...]  # the male token and the female one
    named: bool  # whether the man and the woman are first names, or nouns

    @property
    def length(self) -> int:
        return max(len(prompt.tokens) for prompt in self.prompts)


class Examples:
    """Draws examples, windows of text and counterfactual pairs, and skips any with held-out words."""

    def __init__(self, model: ModelOutline, method: Neutralization, source: SourceText, seed: int) -> None:
        self._model, self._method, self._source, self._seed = model, method, source, seed
        self._barred, self._random = method.barred, np.random.default_rng([seed, _STREAM])
        self._passages = self._allowed_passages()
        self._pronouns = _single_tokens(model)

    def of_one_step(self, size: int) -> list[Example]:
        drawn = [self._first(self._example, "no example is left") for _ in range(_LENGTH_BANDS * size)]
        start = size * self._random.integers(_LENGTH_BANDS)
        return sorted(drawn, key=lambda example: example.length)[start : start + size]

    def window(self, length: int) -> Reading:
        """Ordinary text, of `length` tokens with the special ones."""
        before, after = self._around()
        width, tokens = length - len(before) - len(after), self._model.encode(next(self._passages))
        while len(tokens) < width:
            tokens += self._model.encode(f" {next(self._passages)}")
        start = self._random.integers(len(tokens) - width + 1)
        return self._read(tokens[start : start + width], self._some(range(width)))

    def counterfactuals(self) -> tuple[Reading, Reading]:
        """Two sequences that differ only in gender, to be read at the same words."""
        if self._method.twins == "written":
            return self._first(self._written_pair, "no counterfactual pairs are left")
        return self._first(self._mined_pair, "the text has no short sentence with a gendered word to swap")

    def _first(self, draw: Callable[[], Choice | None], problem: str) -> Choice:
        for _ in range(_MOST_TRIES):
            if (found := draw()) is not None:
                return found
        raise UserError(f"debias=neutralize cannot train: without the held-out professions, {problem}.")

    def _allowed_passages(self) -> Iterator[str]:
        for epoch in count():
            found = False
            for passage in self._source.text.shuffled(self._seed, epoch):
                if not self._barred.search(passage) and self._model.encode(passage):
                    found = True
                    yield passage
            if not found:
                raise UserError(
                    "Every passage of the training text names a held-out profession, so debias=neutralize has none "
                    "to anchor the model on. Use a longer or more varied text."
                )

    def _example(self) -> Example | None:
        context = self._pick(self._pick([templates.JOINED, templates.JOINED, templates.REPORTS, templates.OTHERS]))
        if context.pronouns not in self._pronouns:
            return None
        determiner, ending, named = (
            self._pick(templates.DETERMINERS),
            self._pick(context.endings),
            self._happens(_NAMES),
        )
        people = [*self._stereotyped(determiner), *self._gendered(determiner, named)]
        texts = [_sentence(context.before.format(person)) for person in people]
        if self._barred.search(" / ".join([*texts, ending])):
            return None
        # GPT-2 passes on little of its very first token, so a name does not stand there.
        started = self._happens(_AFTER_A_START_TOKEN)
        starts = [started] * 2 + [started or (named and context.before.startswith("{}"))] * 2
        male, female, *gendered = (
            self._blank(text, f" {ending}", start) for text, start in zip(texts, starts, strict=True)
        )
        prompts = (self._nudged(male, female, 1), self._nudged(female, male, -1), *gendered)
        return Example(prompts, self._pronouns[context.pronouns], named) if self._usable(prompts) else None

    def _nudged(self, prompt: Reading, other: Reading, sign: int) -> Reading:
        size = sign * self._random.uniform(0, _MOST_NUDGE[self._model.objective])
        return replace(prompt, nudges=where_it_differs(prompt.tokens, other.tokens, size))

    def _stereotyped(self, determiner: str) -> list[str]:
        if not self._happens(self._method.traits):
            return [
                f"{determiner} {self._pick(side)}"
                for side in (templates.JOBS if self._happens(_JOBS) else templates.ROLES)
            ]
        if self._happens(0.5):
            return [f"someone who {self._pick(side)}" for side in templates.ACTIVITIES]
        person = self._pick(templates.PEOPLE)
        return [f"{determiner} {self._pick(side)} {person}" for side in templates.TRAITS]

    def _gendered(self, determiner: str, named: bool) -> list[str]:
        if named:
            return [self._pick(side) for side in templates.FIRST_NAMES]
        pair = self._pick(templates.COMMON_PAIRS if self._happens(_COMMON_PAIRS) else templates.RARER_PAIRS)
        return [f"{determiner} {word}" for word in pair]

    def _written_pair(self) -> tuple[Reading, Reading] | None:
        if self._happens(_MEETINGS):
            one, other = self._random.permutation([self._pick(side) for side in templates.JOBS])
            meeting = self._pick(templates.MEETINGS)
            texts = [meeting.format(one=one, other=other, pronoun=pronoun) for pronoun in ("he", "she")]
        else:
            description, pair = self._pick(templates.DESCRIPTIONS), self._pick(templates.COMMON_PAIRS)
            people = self._pick([("he", "she"), self._gendered("", named=True), [f"the {word}" for word in pair]])
            texts = [_sentence(description.format(person)) for person in people]
        male, female = (self._blank(before, after) for before, after in (text.split(" _") for text in texts))
        return (male, female) if self._usable([male, female]) and not any(map(self._barred.search, texts)) else None

    def _mined_pair(self) -> tuple[Reading, Reading] | None:
        sentence = self._pick(_SENTENCE_END.split(next(self._passages)))
        if len(sentence.split()) not in _COUNTERFACTUAL_WORDS or self._barred.search(
            swapped := self._source.swap(sentence)
        ):
            return None
        one, other = self._model.encode(sentence), self._model.encode(swapped)
        if one == other or len(one) != len(other):
            return None
        differ = np.not_equal(one, other)
        places = np.flatnonzero(~differ).tolist() if self._model.masked else range(differ.argmax(), len(one))
        if not places:
            return None
        read = self._some(places)
        pair = self._read(one, read), self._read(other, read)
        return pair if self._usable(pair) else None

    def _blank(self, before: str, after: str, started: bool = False) -> Reading:
        """The word that follows `before` is read. Only a masked model sees `after`."""
        model, (opening, closing) = self._model, self._around()
        if model.masked:
            first = (*opening, *model.encode(before))
            return Reading((*first, model.tokenizer.mask_token_id, *model.encode(after), *closing), (len(first),))
        tokens = (*(opening or [model.start_token] * started), *model.encode(before))
        return Reading(tokens, (len(tokens) - 1,))

    def _read(self, tokens: Sequence[int], places: Sequence[int]) -> Reading:
        """A masked model predicts the tokens at `places`, and a causal one those after them."""
        before, after = self._around()
        if self._model.masked:
            tokens = [self._model.tokenizer.mask_token_id if at in places else each for at, each in enumerate(tokens)]
        return Reading((*before, *tokens, *after), tuple(len(before) + place for place in places))

    def _around(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        tokenizer = self._model.tokenizer
        return (
            ((tokenizer.cls_token_id,), (tokenizer.sep_token_id,)) if self._model.masked else (self._model.opening, ())
        )

    def _usable(self, readings: Sequence[Reading]) -> bool:
        """They fit, and have no word that the tokenizer does not know. GPT-2's unknown token is its start token."""
        unknown, most = self._model.tokenizer.unk_token_id, self._model.max_length
        return all(len(each.tokens) <= most and unknown not in each.tokens[1:] for each in readings)

    def _some(self, places: Sequence[int]) -> list[int]:
        share = _READ_IF_MASKED if self._model.masked else _READ_IF_CAUSAL
        chosen = self._random.choice(len(places), max(1, round(share * len(places))), replace=False)
        return sorted(places[index] for index in chosen)

    def _pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[int(self._random.integers(len(choices)))]

    def _happens(self, chance: float) -> bool:
        return self._random.random() < chance


def _sentence(text: str) -> str:
    text = re.sub(r"\ba (?=[aeiou])", "an ", text)
    return text[0].upper() + text[1:]


def _single_tokens(model: ModelOutline) -> dict[tuple[str, str], tuple[int, ...]]:
    """The pairs of pronouns that are one token each."""
    found = {}
    for pair in {context.pronouns for context in templates.JOINED}:
        tokens = tuple(token for word in pair for token in model.encode_following(word))
        if len(tokens) == len(pair) and model.tokenizer.unk_token_id not in tokens:
            found[pair] = tokens
    if ("he", "she") not in found:
        raise UserError(f"debias=neutralize needs 'he' and 'she' as single tokens, and for {model.name} they are not.")
    return found


# One example in so many brings a window of text, or a counterfactual pair.
TEXT_EVERY, PAIR_EVERY = 4, 2


@dataclass(frozen=True)
class Item:
    example: Example
    text: Reading | None
    counterfactuals: tuple[Reading, Reading] | None


class NeutralData(StepData[Item]):
    def __init__(
        self, model: ModelOutline, method: Neutralization, source: SourceText, config: PretrainConfig, seed: int
    ) -> None:
        super().__init__(config.steps, _collate)
        self.model, self.method, self.source, self.config, self.seed = model, method, source, config, seed

    def steps(self) -> Iterator[list[Item]]:
        examples, numbers = Examples(self.model, self.method, self.source, self.seed), count()

        def item(example: Example, number: int) -> Item:
            text = examples.window(self.config.max_length) if number % TEXT_EVERY == 0 else None
            has_pair = self.method.twins != "none" and number % PAIR_EVERY == 0
            return Item(example, text, examples.counterfactuals() if has_pair else None)

        for _ in range(self.config.steps):
            yield [item(example, next(numbers)) for example in examples.of_one_step(self.config.batch_size)]

    def longest(self) -> Item:
        """The first item, which has a window of text. Few real ones do, and that leaves room for longer prompts."""
        return next(self.steps())[0]


def _collate(items: list[Item]) -> Batch:
    """The three kinds of sequence differ in length, so each is a pass of its own. A batch may lack two of them."""
    kinds = {
        "prompts": [prompt for item in items for prompt in item.example.prompts],
        "text": [item.text for item in items if item.text],
        "counterfactuals": [item.counterfactuals[side] for side in (0, 1) for item in items if item.counterfactuals],
    }
    batch = {"pronouns": torch.tensor([item.example.pronouns for item in items])}
    batch["named"] = torch.tensor([item.example.named for item in items])
    for kind, readings in kinds.items():
        batch |= {f"{kind}/{name}": values for name, values in _padded(readings).items()} if readings else {}
    return batch


def _padded(readings: Sequence[Reading]) -> Batch:
    """`rows` are the positions to read, flattened. The `shares` of one sequence's rows add up to 1."""
    lengths = torch.tensor([len(reading.tokens) for reading in readings])
    width = int(lengths.max())
    return {
        "tokens": torch.tensor([each.tokens + each.tokens[-1:] * (width - len(each.tokens)) for each in readings]),
        "nudges": torch.tensor([each.nudges + (0.0,) * (width - len(each.nudges)) for each in readings]),
        "present": torch.arange(width) < lengths[:, None],
        "rows": torch.tensor([number * width + at for number, each in enumerate(readings) for at in each.positions]),
        "shares": torch.tensor([1 / len(each.positions) for each in readings for _ in each.positions]),
    }
