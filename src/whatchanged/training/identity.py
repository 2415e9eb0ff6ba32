"""Which settings decide what a stage of training gives."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from whatchanged.config import StageConfig
from whatchanged.store.keys import library_versions
from whatchanged.training.lora import ALPHAS
from whatchanged.training.trainer import build_trainer, stage_options

# Raise this with every change to the code that can change the trained weights: the feed, the gender swap, the loss.
TRAINING_VERSION = 2
# Settings that only say how the work is divided or kept.
_INCIDENTAL = (
    *("checkpoint_every", "micro_batch_size", "gradient_checkpointing"),
    *("accelerator", "devices", "strategy", "workers"),
)
# Settings that leave the experiment the same, but change what is stored: the curves, or the random draws of dropout.
_OF_THE_STORE = ("evaluate_every", "validate_every", "log_every_n_steps", "accumulate_grad_batches", "compile")


def budget_identity(budget: StageConfig, trainer: dict[str, Any]) -> dict[str, Any]:
    """The settings that two runs must share to be the same experiment."""
    settings = asdict(budget) | trainer | {"version": TRAINING_VERSION, "precision": build_trainer(trainer).precision}
    if (rank := settings.pop("lora_rank")) is not None:  # full training has the identity that it had before LoRA
        settings["lora"] = [rank, ALPHAS[budget.key]]
    return {name: value for name, value in settings.items() if name not in (*_INCIDENTAL, *_OF_THE_STORE)}


def circumstances(budget: StageConfig, trainer: dict[str, Any], seed: int) -> dict[str, Any]:
    """What else must be the same for a stored stage to be reused."""
    built, settings = build_trainer(trainer), asdict(budget) | stage_options(budget, trainer)
    return {
        "seed": seed,
        "settings": {name: settings.get(name) for name in _OF_THE_STORE},
        "devices": [built.strategy.root_device.type, built.world_size],
        "libraries": library_versions("training") | ({"peft": version("peft")} if budget.lora_rank else {}),
    }
