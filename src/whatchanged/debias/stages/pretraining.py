"""The debiasing stage: its checks, its budget, and the training itself."""

from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from itertools import islice
from typing import Any

from whatchanged.config import PretrainConfig
from whatchanged.debias.recipe import Recipe
from whatchanged.debias.stages.batches import Passages, TextDataModule
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError
from whatchanged.models.anatomy import Anatomy, Masks
from whatchanged.models.dropout import dropout_kinds, dropout_rates
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.embeddings import untie_head
from whatchanged.results.checksums import digest
from whatchanged.training.fitting import Setting, budget_identity, circumstances, fit_stage
from whatchanged.training.freezing import only_trainable
from whatchanged.training.lora import lora_notes, lora_record, low_rank
from whatchanged.training.module import Progress
from whatchanged.training.pretraining import CausalPretraining, MaskedPretraining
from whatchanged.training.trainer import check_stage, device_of

# Meade et al. (2022): steps x sequences x tokens.
PUBLISHED_TOKENS = {"masked": 2_000 * 512 * 512, "causal": 2_000 * 256 * 1_024}
_PASSAGES_TO_CHECK = 5_000
_BYTES_PER_TOKEN, _MANY_PASSES = 4.5, 4
_SHORT_RUN, _HIGH_RATE = 100, 2e-4


@dataclass(frozen=True)
class DebiasingStage:
    """`identity` is a digest of its text and budget, which a method shares with its control."""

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
        sample = islice(source.text.shuffled(seed, 0), _PASSAGES_TO_CHECK)
        if recipe.counterfactual and all(source.swap(passage) == passage for passage in sample):
            raise UserError("The training text has no gendered word to swap, so CDA would equal the control.")
        passages = Passages(source.text, recipe, source.swap, source.two_sided, seed)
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
        return (
            f"Budget: {budget.steps:,} steps of {budget.batch_size} x {budget.max_length} tokens, "
            f"{budget.tokens:,} in all. That is {fraction} of the published one (Meade et al. 2022)."
        )

    def _key(self, method: str) -> dict[str, Any]:
        masks = self.masks or {}
        return circumstances(self.budget, self.trainer, self.passages.seed) | {
            "model": [
                fingerprint(self.model.model, self.model.tokenizer),
                self.model.family and asdict(self.model.family),
            ],
            "method": method,
            "pretraining": self.identity,
            "masks": {name: sha256(mask.numpy().data).hexdigest() for name, mask in masks.items()},
        }

    def run(self, setting: Setting, method: str = "") -> tuple[dict[str, Any], Progress]:
        """Train the model in place, and return the record of what it was trained on. `method` is its identity."""
        budget, rates, target = self.budget, self.passages.recipe.dropout, self.passages.recipe.target
        module_class = MaskedPretraining if self.model.masked else CausalPretraining
        budget = replace(budget, learning_rate=budget.learning_rate * target.rate_factor) if target else budget
        key, anatomy = self._key(method), None if self.masks is None else Anatomy(self.model)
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
