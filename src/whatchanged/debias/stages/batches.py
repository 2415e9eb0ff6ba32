"""The batches of continued pretraining. Passages are packed into sequences of one length, so that every arm
trains on the same number of tokens.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from whatchanged.axes.gender import count_pronouns
from whatchanged.axes.words import GroupWords
from whatchanged.config import PretrainConfig
from whatchanged.data.text import Text
from whatchanged.debias.recipe import Recipe
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.module import Batch
from whatchanged.training.steps import StepData, in_workers

IGNORED = -100
MASKED_SHARE = 0.15
_PASSAGES_PER_TASK = 64


class Version(NamedTuple):
    """A passage or its twin, as it is trained on."""

    characters: int
    tokens: list[int]


@dataclass(frozen=True)
class Passages:
    """The endless, seeded stream of texts that one arm trains on."""

    text: Text
    recipe: Recipe
    swap: GroupWords
    two_sided: bool
    seed: int

    def stream(self, tokenizer: PreTrainedTokenizerBase, tally: Counter[str], workers: int) -> Iterator[list[Version]]:
        """Each passage's versions. `tally` counts what has been drawn from here, however far ahead the workers are."""
        versions_of = partial(self.recipe.versions, swap=self.swap, two_sided=self.two_sided)
        passages, size = self._shuffled(), _PASSAGES_PER_TASK if workers else 1
        tasks = iter(lambda: list(islice(passages, size)), [])
        for done in in_workers(partial(_prepare, versions_of, tokenizer), tasks, workers):
            for epoch, counts, versions in done:
                tally["passes_begun"] = epoch + 1
                tally.update(counts)
                yield versions

    def _shuffled(self) -> Iterator[tuple[int, str]]:
        for epoch in count():
            passage = None
            for passage in self.text.shuffled(self.seed, epoch):
                yield epoch, passage
            if passage is None:
                raise UserError("The training text has no passage of prose.")


def _prepare(
    versions_of: Callable[[str], tuple[str, ...]], tokenizer: PreTrainedTokenizerBase, passages: list[tuple[int, str]]
) -> list[tuple[int, dict[str, int], list[Version]]]:
    """A worker's task. For each passage: its epoch, what it adds to the tally, and its versions."""
    prepared = []
    for epoch, passage in passages:
        texts = versions_of(passage)
        pronouns = {text: count_pronouns(text) for text in {passage, *texts}}
        counts = {"passages": 1}
        for prefix, counted in (("text", [passage]), ("trained", texts)):
            for side, gender in enumerate(("male", "female")):
                counts[f"{prefix}_{gender}_pronouns"] = sum(pronouns[text][side] for text in counted)
        # "[MASK]" in a user's text is text, not an instruction to the model.
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        tokens = {text: tokenizer(text, **options)["input_ids"] for text in set(texts)}
        prepared.append((epoch, counts, [Version(len(text), tokens[text]) for text in texts]))
    return prepared


def pack(passages: Iterable[list[Version]], model: LanguageModel, length: int) -> Iterator[list[int]]:
    """Sequences of exactly `length` tokens, with a separator after each passage.

    The versions of a passage go into different lanes, and a sequence is cut from one lane. In one
    sequence the model could copy one from another, and would learn little else.
    """
    tokenizer = model.tokenizer
    separator = tokenizer.sep_token_id if model.masked else tokenizer.eos_token_id
    start, end = ([tokenizer.cls_token_id], [separator]) if model.masked else (list(model.opening), [])
    width = length - len(start) - len(end)
    lanes: list[list[int]] = [[], []]
    lone_characters = [0, 0]
    for versions in passages:
        receivers = list(range(len(versions)))
        lanes += [[] for _ in receivers[len(lanes) :]]
        if len(versions) == 1:
            receivers = [lone_characters.index(min(lone_characters))]
            lone_characters[receivers[0]] += versions[0].characters
        for lane, version in zip(receivers, versions, strict=True):
            lanes[lane] += [*version.tokens, separator]
        # The lanes in turn, so that a passage and its twin tend to meet in one step.
        while full := [lane for lane in lanes if len(lane) >= width]:
            for tokens in full:
                yield [*start, *tokens[:width], *end]
                del tokens[:width]


def mask(
    sequence: list[int], tokenizer: PreTrainedTokenizerBase, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """BERT's masking, as (inputs, labels). At least one token is chosen: with none, the loss is NaN."""
    inputs, labels = np.array(sequence), np.full(len(sequence), IGNORED)
    inner = np.arange(1, len(sequence) - 1)
    words = inner[inputs[inner] != tokenizer.sep_token_id]
    candidates = words if len(words) else inner
    chosen = rng.permutation(candidates)[: max(1, round(MASKED_SHARE * len(inner)))]
    labels[chosen] = inputs[chosen]
    fate = rng.random(len(chosen))
    random_tokens = rng.integers(len(tokenizer), size=len(chosen))
    inputs[chosen] = np.select([fate < 0.8, fate < 0.9], [tokenizer.mask_token_id, random_tokens], inputs[chosen])
    return inputs, labels


_MASKING_STREAM = 1

Numbered = tuple[int, list[int]]


class TextDataModule(StepData[Numbered]):
    """Sequence i is a function of the seed and i alone. Passages are swapped, tokenised and packed on the fly."""

    def __init__(self, model: LanguageModel, passages: Passages, config: PretrainConfig) -> None:
        super().__init__(config.steps, partial(_masked, model.tokenizer, passages.seed) if model.masked else _causal)
        self.model, self.passages, self.config = model, passages, config
        self.tally: Counter[str] = Counter()

    def steps(self) -> Iterator[list[Numbered]]:
        self.tally.clear()
        encoded = self.passages.stream(self.model.tokenizer, self.tally, self.workers)
        sequences = enumerate(pack(encoded, self.model, self.config.max_length))
        for _ in range(self.config.steps):
            yield list(islice(sequences, self.config.batch_size))

    def longest(self) -> Numbered:
        return 0, self.model.encode("the")[-1:] * self.config.max_length

    def state_dict(self) -> dict[str, Any]:
        return dict(self.tally)


def _causal(items: list[Numbered]) -> Batch:
    tokens = torch.from_numpy(np.array([sequence for _, sequence in items]))
    return {"tokens": tokens, "labels": tokens}


def _masked(tokenizer: PreTrainedTokenizerBase, seed: int, items: list[Numbered]) -> Batch:
    """`chosen` has the places to predict, flattened. A GPU could find them only while the host waited."""
    masked = (mask(each, tokenizer, np.random.default_rng([seed, index, _MASKING_STREAM])) for index, each in items)
    tokens, labels = map(np.stack, zip(*masked, strict=True))
    arrays = {"tokens": tokens, "labels": labels, "chosen": np.flatnonzero(labels != IGNORED)}
    return {name: torch.from_numpy(values) for name, values in arrays.items()}
