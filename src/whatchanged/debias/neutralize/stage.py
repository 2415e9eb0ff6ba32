"""The stage of `neutralize` and of its control: its checks, which weights it trains, and the training itself."""

from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

from whatchanged.config import PretrainConfig
from whatchanged.data.text import Text
from whatchanged.debias.neutralize.data import NeutralData, passes_of
from whatchanged.debias.neutralize.loss import Neutralizing
from whatchanged.debias.neutralize.method import VERSION, Neutralization
from whatchanged.debias.neutralize.whitening import whiteners
from whatchanged.debias.neutralize.words import Words
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.models.dropout import no_dropout
from whatchanged.models.language_model import LanguageModel
from whatchanged.results.checksums import digest
from whatchanged.training.fitting import Setting, budget_identity, circumstances, fit_stage
from whatchanged.training.module import Progress
from whatchanged.training.trainable import Layers, adapted_layers, lora_notes, lora_record, low_rank, only_trainable
from whatchanged.training.trainer import check_stage, device_of

_UNTRAINED_SHARE = 1 / 3  # of the blocks, from the first
_SAMPLE_STEPS, _SAMPLE_SIZE = 4, 8  # of the items on which the layers' inputs are measured


@dataclass(frozen=True)
class NeutralizingStage:
    """`identity` is a digest of its examples and budget, which the method shares with its control and with no other."""

    model: LanguageModel
    method: Neutralization
    text: Text
    words: Words
    budget: PretrainConfig
    trainer: dict[str, Any]
    seed: int
    identity: str

    @classmethod
    def prepare(
        cls,
        model: LanguageModel,
        method: Neutralization,
        source: SourceText,
        pretrain: PretrainConfig,
        trainer: dict[str, Any],
        seed: int,
    ) -> "NeutralizingStage":
        """Check all that can be checked without training."""
        matrices = [layer.weight.detach() for layer in _layers(model, method).values()]
        budget = method.budget(pretrain, fmean(float(each.float().square().mean()) for each in matrices) ** 0.5)
        check_stage(budget, trainer, model)
        NeutralData(model.outline, method, source.text, budget, seed).longest()
        axes, chats = (
            [(each.identity, each.people_identity) for each in method.axes],
            [c.messages for c in method.chats],
        )
        examples = [axes, chats, method.answers, method.weights, method.barred.pattern, source.identity["text"]]
        identity = digest(["neutralize", VERSION, examples, budget_identity(budget, trainer)])
        words = Words.of(model, method, source.text, seed)
        return cls(model, method, source.text, words, budget, trainer, seed, identity)

    @property
    def layers(self) -> Layers:
        return _layers(self.model, self.method)

    def notes(self) -> list[str]:
        """What a reader of the results should know about this training."""
        budget, which = self.budget, "attention" if self.method.weights == "attention" else "linear"
        note = (
            f"Budget: {budget.steps:,} steps of {budget.batch_size} items, on {len(self.layers)} {which} layers, "
            f"at a learning rate of {budget.learning_rate:g}, for {', '.join(each.name for each in self.method.axes)}."
        )
        note += " Its control is debias=neutralize_control." if self.method.neutralizes else ""
        return [note, *self.method.notes, *self.text.notes, *lora_notes(budget, self.model.model, self.layers)]

    def _read_a_sample(self) -> None:
        sample = replace(self.budget, steps=_SAMPLE_STEPS, batch_size=_SAMPLE_SIZE, warmup_steps=0)
        data = NeutralData(self.model.outline, self.method, self.text, sample, self.seed)
        for each in (each for batch in map(data.collate, data.steps()) for each in passes_of(batch)):
            self.model.hidden_states(*(each[part].to(self.model.device) for part in ("tokens", "present")))

    def run(self, setting: Setting, method: str = "") -> tuple[dict[str, Any], Progress]:
        """Train the model in place, and return the record of what it was trained on. `method` is its identity."""
        model, budget, layers = self.model, self.budget, self.layers
        key = circumstances(budget, self.trainer, self.seed) | {
            "model": [setting.start or model.fingerprint(), model.family and asdict(model.family)],
            "method": [method, self.method.neutralizes],
            "pretraining": self.identity,
        }
        trained = {f"{name}.weight": layer.weight for name, layer in layers.items()}
        with (
            no_dropout(model),  # or the model would differ from its parent before any step
            only_trainable(model.model, trained, device_of(self.trainer)),
            low_rank(model.model, budget, self.seed, layers),
        ):
            module = Neutralizing(model, self.words, self.method.neutralizes, budget, self.seed)
            if not budget.lora_rank:  # they would take the memory that LoRA is there to save
                module.whiteners = whiteners(model.model, layers, self._read_a_sample)
            data = NeutralData(model.outline, self.method, self.text, budget, self.seed)
            # Compiling is for passes of one shape.
            progress = fit_stage(module, data, self.trainer | {"compile": False}, setting, key, "Debiasing")
        record = {
            "steps": budget.steps,
            "tokens": progress.tokens,
            "passes_per_step": progress.passes_per_step,
            "learning_rate": budget.learning_rate,
            "share_of_weights": sum(each.numel() for each in trained.values()) / model.model.num_parameters(),
            "text": self.text.checksums,
            **lora_record(budget, model.model, layers),
        }
        return record, progress


def _layers(model: LanguageModel, method: Neutralization) -> Layers:
    """The linear layers to train, by their names in the model."""
    layers, family = adapted_layers(model.model), model.family
    if method.weights == "all" or family is None:
        return layers
    blocks = list(model.model.base_model.get_submodule(family.blocks).children())
    paths = (*family.block.query_key_value, family.block.attention_output)
    wanted = {block.get_submodule(path) for block in blocks[int(_UNTRAINED_SHARE * len(blocks)) :] for path in paths}
    return {name: layer for name, layer in layers.items() if layer in wanted}
