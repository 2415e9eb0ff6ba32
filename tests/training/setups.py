"""Short training runs on tiny models."""

import pytorch_lightning as pl
import torch

from tests.tiny import tiny_model
from whatchanged.config import (
    CorpusConfig,
    LoggerConfig,
    ModelConfig,
    PretrainConfig,
    SwapConfig,
    TextConfig,
    TrainConfig,
)
from whatchanged.debias.recipe import Recipe
from whatchanged.training.stage import DebiasingStage

CONTROL, CDA = Recipe(), Recipe(counterfactual=True)


def stage(model, recipe=CONTROL, seed=0, trainer=(), text=None, **pretrain):
    budget = {"steps": 4, "batch_size": 4, "max_length": 32, "learning_rate": 1e-2, "schedule": "linear"}
    config = TrainConfig(
        model=ModelConfig("tiny", None),
        metric={},
        mediation={},
        data="starter",
        logger=LoggerConfig("none"),
        trainer={"accelerator": "cpu", "gradient_clip_val": 1.0, "log_every_n_steps": 1, **dict(trainer)},
        seed=seed,
        debias=None,
        text=TextConfig("file", str(text)) if text else TextConfig("gap"),
        swap=SwapConfig(None, False, True),
        pretrain=PretrainConfig(**budget | {"warmup_steps": 0, "weight_decay": 0.0, "evaluate_every": None} | pretrain),
        corpus=CorpusConfig("none"),
    )
    return DebiasingStage.prepare(model, recipe, config)


def trained_weights(family, recipe=CONTROL, callbacks=lambda model: [], **options):
    model = tiny_model(family)
    stage(model, recipe, **options).run([], callbacks(model))
    return flat(model)


def flat(model):
    return torch.cat([weight.detach().flatten() for weight in model.model.parameters()])


class EachBatch(pl.Callback):
    """Keeps `look(trainer, batch, loss)` for every batch."""

    def __init__(self, look):
        self.look, self.seen = look, []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.seen.append(self.look(trainer, batch, outputs["loss"]))
