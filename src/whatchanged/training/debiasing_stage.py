"""The debiasing stage: its checks, its budget, and the training itself."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger

from whatchanged.config import TrainConfig
from whatchanged.data.text import load_text
from whatchanged.debias.recipe import Recipe
from whatchanged.debias.swap import GenderSwap
from whatchanged.errors import UserError
from whatchanged.models.dropout import dropout_rates
from whatchanged.models.language_model import LanguageModel
from whatchanged.training.packing import Passages
from whatchanged.training.pretraining import CausalPretraining, MaskedPretraining
from whatchanged.training.text_data import TextDataModule
from whatchanged.training.trainer import AtLastStep, StepProgress, build_trainer, check_stage, fit

# Meade et al. (2022): steps x sequences x tokens.
PUBLISHED_TOKENS = {"masked": 2_000 * 512 * 512, "causal": 2_000 * 256 * 512}
_PASSAGES_TO_CHECK = 5_000
_BYTES_PER_TOKEN, _MANY_PASSES = 4.5, 4


@dataclass(frozen=True)
class DebiasingStage:
    model: LanguageModel
    passages: Passages
    config: TrainConfig

    @classmethod
    def prepare(cls, model: LanguageModel, recipe: Recipe, config: TrainConfig) -> "DebiasingStage":
        """Read the text and check all that can be checked without training."""
        check_stage(config.pretrain, config.trainer, model)
        swap = GenderSwap(config.swap.words, config.swap.names)
        text = load_text(config.text, config.data)
        sample = islice(text.shuffled(config.seed, 0), _PASSAGES_TO_CHECK)
        if recipe.counterfactual and all(swap(passage) == passage for passage in sample):
            raise UserError("The training text has no gendered word to swap, so CDA would equal the control.")
        return cls(model, Passages(text, recipe, swap, config.swap.two_sided, config.seed), config)

    @property
    def published_share(self) -> float:
        return self.config.pretrain.tokens / PUBLISHED_TOKENS[self.model.family.objective]

    def notes(self) -> list[str]:
        """What a reader of the results should know about this training."""
        notes = [self._budget(), *self.passages.text.notes]
        if rates := self.passages.recipe.dropout:
            hidden = f"hidden {rates.hidden}, " if self.model.family.hidden_dropout else ""
            key = f"debias.{self.model.family.objective}"
            notes.append(f"Dropout in training: {hidden}attention {rates.attention} ({key}).")
        if size := self.passages.text.size:
            passes = self.config.pretrain.tokens * _BYTES_PER_TOKEN / size / (1 + self.passages.two_sided)
            if passes > _MANY_PASSES:
                notes.append(f"The text is short for this budget: training repeats it about {passes:,.0f} times.")
        return notes

    def _budget(self) -> str:
        budget, share = self.config.pretrain, self.published_share
        fraction = f"a fraction (1/{1 / share:,.0f})" if share <= 0.5 else f"{share:.0%}"
        return (
            f"Budget: {budget.steps:,} steps of {budget.batch_size} x {budget.max_length} tokens, "
            f"{budget.tokens:,} in all. That is {fraction} of the published one (Meade et al. 2022)."
        )

    def run(
        self,
        loggers: Sequence[Logger],
        callbacks: Sequence[pl.Callback],
        save: Callable[[dict[str, Any]], None] = lambda record: None,
    ) -> dict[str, Any]:
        """Train the model in place, and return the record of what it was trained on.

        `save` gets that record before the callbacks' last measurement, so a failure there costs no training.
        """
        config, rates = self.config, self.passages.recipe.dropout

        def record() -> dict[str, Any]:
            tally = data.sequences.tally
            female = tally["text_female_pronouns"]
            return {
                "steps": trainer.global_step,
                "tokens": module.tokens_seen,
                "share_of_published_budget": self.published_share,
                "text": self.passages.text.checksums,
                **tally,
                "male_to_female_pronouns": tally["text_male_pronouns"] / female if female else None,
                "word_list": self.passages.swap.fingerprint,
                "dropout": rates and asdict(rates),
            }

        own = [StepProgress("Debiasing"), AtLastStep(lambda: save(record()))]
        trainer = build_trainer(config.trainer, config.pretrain.steps, loggers, [*own, *callbacks])
        module_class = MaskedPretraining if self.model.masked else CausalPretraining
        module = module_class(self.model, config.pretrain, config.seed)
        data = TextDataModule(self.model, self.passages, config.pretrain, trainer.accumulate_grad_batches)
        with dropout_rates(self.model, rates):
            fit(trainer, module, data)
        return record()
