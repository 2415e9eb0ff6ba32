"""Short training runs on tiny models."""

import tempfile
from pathlib import Path

import pytorch_lightning as pl
import torch

from tests.corpora import defaults
from tests.tiny import tiny_model
from whatchanged.config import PretrainConfig, SwapConfig, TextConfig
from whatchanged.debias.recipe import Recipe
from whatchanged.debias.stages.pretraining import DebiasingStage
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.store import Store
from whatchanged.training.fitting import Setting

CONTROL, CDA = Recipe(), Recipe(counterfactual=True)


def trainer_options(changes=()):
    return defaults("trainer/default") | {"accelerator": "cpu"} | dict(changes)


def budget_of(kind, **changes):
    short = {"steps": 4, "batch_size": 4, "max_length": 32, "learning_rate": 1e-2}
    return kind(**defaults("train")[kind.key] | short | changes)


def stage(model, recipe=CONTROL, seed=0, trainer=(), text=None, **pretrain):
    chosen = TextConfig("file", str(text)) if text else TextConfig("gap")
    source = SourceText.load(chosen, SwapConfig(**defaults("train")["swap"]), "starter")
    budget = budget_of(PretrainConfig, **pretrain)
    return DebiasingStage.prepare(model, recipe, source, budget, trainer_options(trainer), seed)


def run(prepared, *callbacks):
    """In an empty store."""
    with tempfile.TemporaryDirectory() as folder:
        return prepared.run(Setting(Store(Path(folder)), callbacks=callbacks))


def trained_weights(family, recipe=CONTROL, callbacks=lambda model: [], **options):
    model = tiny_model(family)
    run(stage(model, recipe, **options), *callbacks(model))
    return flat(model)


def flat(model):
    return torch.cat([weight.detach().flatten() for weight in model.model.parameters()])


class EachBatch(pl.Callback):
    """Keeps `look(trainer, batch, loss)` for every batch."""

    def __init__(self, look):
        self.look, self.seen = look, []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.seen.append(self.look(trainer, batch, outputs["loss"]))
