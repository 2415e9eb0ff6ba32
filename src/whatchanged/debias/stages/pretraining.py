"""The debiasing stage that continues pretraining: its batches, its checks, and the training itself."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from hashlib import sha256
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
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError
from whatchanged.models.anatomy import Anatomy, Masks
from whatchanged.models.dropout import dropout_kinds, dropout_rates
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.embeddings import untie_head
from whatchanged.results.checksums import digest
from whatchanged.training.data_module import StepData, in_workers
from whatchanged.training.fitting import Setting, budget_identity, circumstances, fit_stage
from whatchanged.training.module import Batch, CausalPretraining, MaskedPretraining, Progress
from whatchanged.training.trainable import lora_notes, lora_record, low_rank, only_trainable
from whatchanged.training.trainer import check_stage, device_of

IGNORED = -100
MASKED_SHARE = 0.15
_PASSAGES_PER_TASK = 64


class Version(NamedTuple):
    """A passage or its counterfactual, as it is trained on."""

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
    """Sequences of exactly `length` tokens, so all arms see as many. A separator follows each passage.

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
        # The lanes in turn, so that a passage and its counterfactual tend to meet in one step.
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


# Meade et al. (2022): steps x sequences x tokens.
PUBLISHED_TOKENS = {"masked": 2_000 * 512 * 512, "causal": 2_000 * 256 * 1_024}
_PASSAGES_TO_CHECK = 5_000
_BYTES_PER_TOKEN, _MANY_PASSES = 4.5, 4
_LAPTOP_TOKENS = 100_000
_REAL_BUDGET = "text=wikipedia pretrain.steps=2000 pretrain.batch_size=32 pretrain.max_length=128"
_SHORT_RUN, _HIGH_RATE = 100, 2e-4


@dataclass(frozen=True)
class DebiasingStage:
    """Continued pretraining. `identity` is a digest of the text and budget, which a method shares with its control."""

    model: LanguageModel
    passages: Passages
    budget: PretrainConfig
    trainer: dict[str, Any]
    identity: str
    masks: Masks | None = None  # of the weights that its target selects

    @classmethod
    def prepare(
        cls,
        model: LanguageModel,
        recipe: Recipe,
        source: SourceText,
        budget: PretrainConfig,
        trainer: dict[str, Any],
        seed: int,
    ) -> "DebiasingStage":
        """Check all that can be checked without training."""
        check_stage(budget, trainer, model)
        if recipe.target and budget.lora_rank:
            raise UserError(
                "A targeted method trains the weights that it selects, and LoRA would change all the others too. "
                "Set pretrain.lora_rank=null, or use debias=cda."
            )
        sample, swap = islice(source.text.shuffled(seed, 0), _PASSAGES_TO_CHECK), recipe.words(source.swap)
        if recipe.counterfactual and all(swap(passage) == passage for passage in sample):
            raise UserError("The training text has no gendered word to swap, so CDA would equal the control.")
        passages = Passages(source.text, recipe, swap, source.two_sided, seed)
        return cls(model, passages, budget, trainer, digest([source.identity, budget_identity(budget, trainer)]))

    @property
    def published_share(self) -> float:
        return self.budget.tokens / PUBLISHED_TOKENS[self.model.objective]

    def notes(self) -> list[str]:
        """What a reader of the results should know about this training."""
        notes = [self._budget_note(), *self.passages.text.notes, *self.passages.swap.notes]
        notes += lora_notes(self.budget, self.model.model)
        if rates := self.passages.recipe.dropout:
            raised = ", ".join(f"{kind} {getattr(rates, kind)}" for kind in dropout_kinds(self.model))
            notes.append(f"Dropout in training: {raised} (debias.{self.model.objective}).")
        budget, target = self.budget, self.passages.recipe.target
        factor = target.rate_factor if target else 1
        if factor > 1 and budget.steps > _SHORT_RUN and budget.learning_rate * factor > _HIGH_RATE:
            notes.append(
                f"A learning rate of {budget.learning_rate * factor:g} is high for {budget.steps:,} steps, and can "
                "damage the model. Lower debias.rate_factor, or watch the perplexity with pretrain.evaluate_every."
            )
        if size := self.passages.text.size:
            passes = (
                self.budget.tokens
                * _BYTES_PER_TOKEN
                / size
                / (self.passages.swap.count if self.passages.two_sided else 1)
            )
            if passes > _MANY_PASSES:
                notes.append(f"The text is short for this budget: training repeats it about {passes:,.0f} times.")
        return notes

    def _budget_note(self) -> str:
        budget, share = self.budget, self.published_share
        fraction = f"a fraction (1/{1 / share:,.0f})" if share <= 0.5 else f"{share:.0%}"
        note = (
            f"Budget: {budget.steps:,} steps of {budget.batch_size} x {budget.max_length} tokens, "
            f"{budget.tokens:,} in all. That is {fraction} of the published one (Meade et al. 2022)."
        )
        if self.model.device.type == "cpu" or budget.tokens > _LAPTOP_TOKENS:
            return note
        return f"{note} It is a laptop's budget. On a GPU, add {_REAL_BUDGET}."

    def _key(self, method: str, start: str) -> dict[str, Any]:
        masks = self.masks or {}
        return circumstances(self.budget, self.trainer, self.passages.seed) | {
            "model": [start, self.model.family and asdict(self.model.family)],
            "method": method,
            "pretraining": self.identity,
            "masks": {name: sha256(mask.numpy().data).hexdigest() for name, mask in masks.items()},
        }

    def run(self, setting: Setting, method: str = "") -> tuple[dict[str, Any], Progress]:
        """Train the model in place, and return the record of what it was trained on. `method` is its identity."""
        budget, rates, target = self.budget, self.passages.recipe.dropout, self.passages.recipe.target
        module_class = MaskedPretraining if self.model.masked else CausalPretraining
        budget = replace(budget, learning_rate=budget.learning_rate * target.rate_factor) if target else budget
        key = self._key(method, setting.start or self.model.fingerprint())
        anatomy = None if self.masks is None else Anatomy(self.model)
        if anatomy and self.masks and anatomy.words in self.masks:
            untie_head(self.model.model)
        # Without the target, whose functions spawned processes could not be sent.
        passages = replace(self.passages, recipe=replace(self.passages.recipe, target=None))
        module, data = module_class(self.model, budget, passages.seed), TextDataModule(self.model, passages, budget)
        module.masks = self.masks
        with (
            dropout_rates(self.model, rates),
            only_trainable(self.model.model, self.masks, device_of(self.trainer)),
            low_rank(self.model.model, budget, passages.seed),
        ):
            progress = fit_stage(module, data, self.trainer, setting, key, "Debiasing")
        male, female = (progress.data[f"text_{gender}_pronouns"] for gender in ("male", "female"))
        record = {
            "steps": budget.steps,
            "tokens": progress.tokens,
            "passes_per_step": progress.passes_per_step,
            "rate_factor": target.rate_factor if target else 1,
            "share_of_published_budget": self.published_share,
            "text": self.passages.text.checksums,
            **progress.data,
            "male_to_female_pronouns": male / female if female else None,
            "word_list": self.passages.swap.fingerprint,
            "dropout": rates and asdict(rates),
            **lora_record(budget, self.model.model),
        }
        if anatomy and self.masks is not None:
            counts = {name: int(mask.sum()) for name, mask in self.masks.items()}
            record |= {"share_of_weights": sum(counts.values()) / anatomy.total, "trained_weights": counts}
        return record, progress
