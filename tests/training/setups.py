"""Short training runs on tiny models."""

import tempfile
from pathlib import Path

import pytorch_lightning as pl
import torch

from tests.corpora import defaults
from tests.tiny import tiny_model
from whatchanged.config import (
    CorpusConfig,
    FinetuneConfig,
    LoggerConfig,
    ModelConfig,
    PathsConfig,
    PretrainConfig,
    SplitConfig,
    SwapConfig,
    TextConfig,
    TrainConfig,
)
from whatchanged.debias.recipe import Recipe
from whatchanged.store import Store
from whatchanged.training.debiasing_stage import DebiasingStage
from whatchanged.training.fitting import Setting

CONTROL, CDA = Recipe(), Recipe(counterfactual=True)


def train_config(seed=0, trainer=(), text=None, pretrain=(), finetune=()):
    budget = {"steps": 4, "batch_size": 4, "max_length": 32, "learning_rate": 1e-2}
    usual, task = defaults("train"), defaults("task")
    return TrainConfig(
        model=ModelConfig("tiny", None),
        metric={},
        mediation={},
        fairness={},
        data="starter",
        logger=LoggerConfig("none"),
        trainer=defaults("trainer/default") | {"accelerator": "cpu"} | dict(trainer),
        seed=seed,
        debias=None,
        text=TextConfig("file", str(text)) if text else TextConfig("gap"),
        swap=SwapConfig(**usual["swap"]),
        pretrain=PretrainConfig(**usual["pretrain"] | budget | dict(pretrain)),
        finetune=FinetuneConfig(**usual["finetune"] | budget | dict(finetune)),
        corpus=CorpusConfig("none"),
        split=SplitConfig(**task["split"]),
        paths=PathsConfig("stages"),
        reuse=True,
        weight_swap=False,
    )


def stage(model, recipe=CONTROL, seed=0, trainer=(), text=None, **pretrain):
    return DebiasingStage.prepare(model, recipe, train_config(seed, trainer, text, pretrain))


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
