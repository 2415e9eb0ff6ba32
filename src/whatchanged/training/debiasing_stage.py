"""The debiasing stage: its checks, its budget, and the training itself."""

from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from itertools import islice
from typing import Any

from whatchanged.config import TrainConfig
from whatchanged.data.swap import GenderSwap
from whatchanged.data.text import load_text
from whatchanged.debias.recipe import Recipe
from whatchanged.errors import UserError
from whatchanged.models.anatomy import Anatomy, Masks, untie
from whatchanged.models.dropout import dropout_rates
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import LanguageModel
from whatchanged.store.keys import plugin_code
from whatchanged.training.fitting import Setting, fit_stage, stage_ingredients
from whatchanged.training.freezing import only_trainable
from whatchanged.training.module import Progress
from whatchanged.training.packing import Passages
from whatchanged.training.pretraining import CausalPretraining, MaskedPretraining
from whatchanged.training.text_data import TextDataModule
from whatchanged.training.trainer import check_stage, device_of

# Meade et al. (2022): steps x sequences x tokens.
PUBLISHED_TOKENS = {"masked": 2_000 * 512 * 512, "causal": 2_000 * 256 * 1_024}
_PASSAGES_TO_CHECK = 5_000
_BYTES_PER_TOKEN, _MANY_PASSES = 4.5, 4
_SHORT_RUN, _HIGH_RATE = 100, 2e-4


@dataclass(frozen=True)
class DebiasingStage:
    model: LanguageModel
    passages: Passages
    config: TrainConfig
    method: Any = None  # what made the recipe: the function, its options and the files that it read
    masks: Masks | None = None  # of the weights that its target selects

    @classmethod
    def prepare(cls, model: LanguageModel, recipe: Recipe, config: TrainConfig, method: Any = None) -> "DebiasingStage":
        """Read the text and check all that can be checked without training."""
        check_stage(config.pretrain, config.trainer, model)
        swap = GenderSwap(config.swap.words, config.swap.names)
        text = load_text(config.text, config.data)
        sample = islice(text.shuffled(config.seed, 0), _PASSAGES_TO_CHECK)
        if recipe.counterfactual and all(swap(passage) == passage for passage in sample):
            raise UserError("The training text has no gendered word to swap, so CDA would equal the control.")
        return cls(model, Passages(text, recipe, swap, config.swap.two_sided, config.seed), config, method)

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
        budget, target = self.config.pretrain, self.passages.recipe.target
        factor = target.rate_factor if target else 1
        if factor > 1 and budget.steps > _SHORT_RUN and budget.learning_rate * factor > _HIGH_RATE:
            notes.append(
                f"A learning rate of {budget.learning_rate * factor:g} is high for {budget.steps:,} steps, and can "
                "damage the model. Lower debias.rate_factor, or watch the perplexity with pretrain.evaluate_every."
            )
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

    def ingredients(self) -> dict[str, Any]:
        """All that decides the result, but for the weights that it starts from."""
        config, passages = self.config, self.passages
        return stage_ingredients(config.pretrain, config.trainer, config.seed) | {
            "text": [*passages.text.checksums.values(), passages.text.size, config.text.column, config.text.subset],
            "recipe": [asdict(replace(passages.recipe, target=None)), plugin_code(type(passages.recipe)), self.method],
            "family": asdict(self.model.family),
            "swap": [passages.swap.fingerprint, passages.two_sided],
        }

    def run(self, setting: Setting) -> tuple[dict[str, Any], Progress]:
        """Train the model in place, and return the record of what it was trained on."""
        config, rates = self.config, self.passages.recipe.dropout
        module_class = MaskedPretraining if self.model.masked else CausalPretraining
        budget, target = config.pretrain, self.passages.recipe.target
        budget = replace(budget, learning_rate=budget.learning_rate * target.rate_factor) if target else budget
        anatomy = Anatomy(self.model)
        ingredients = self.ingredients() | {"model": fingerprint(self.model.model, self.model.tokenizer)}
        if self.masks is not None:
            ingredients["masks"] = {name: sha256(mask.numpy().data).hexdigest() for name, mask in self.masks.items()}
            if anatomy.words in self.masks:
                untie(self.model)
        # Without the target, whose functions spawned processes could not be sent.
        passages = replace(self.passages, recipe=replace(self.passages.recipe, target=None))
        module, data = module_class(self.model, budget, config.seed), TextDataModule(self.model, passages, budget)
        module.masks = self.masks
        with dropout_rates(self.model, rates), only_trainable(self.model.model, self.masks, device_of(config.trainer)):
            progress = fit_stage(module, data, config.trainer, setting, ingredients, "Debiasing")
        male, female = (progress.data[f"text_{gender}_pronouns"] for gender in ("male", "female"))
        record = {
            "steps": config.pretrain.steps,
            "tokens": progress.tokens,
            "rate_factor": target.rate_factor if target else 1,
            "share_of_published_budget": self.published_share,
            "text": self.passages.text.checksums,
            **progress.data,
            "male_to_female_pronouns": male / female if female else None,
            "word_list": self.passages.swap.fingerprint,
            "dropout": rates and asdict(rates),
        }
        if self.masks is not None:
            counts = {name: int(mask.sum()) for name, mask in self.masks.items()}
            record |= {"share_of_weights": sum(counts.values()) / anatomy.total, "trained_weights": counts}
        return record, progress
