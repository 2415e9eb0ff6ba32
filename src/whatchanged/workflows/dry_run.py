"""`dry_run=true`: the jobs with their budgets, time and disk space. Only each model's config is read."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

import torch
from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table
from transformers import AutoConfig, AutoModel

from whatchanged.config import Plugin, PretrainConfig, TrainConfig
from whatchanged.console import duration
from whatchanged.errors import UserError
from whatchanged.models.inference.kernels import best_kernels
from whatchanged.models.loading.checkpoints import find_checkpoint
from whatchanged.models.outline import objective_of
from whatchanged.results import RunLabel
from whatchanged.training.trainer import build_trainer

_OPERATIONS = 6  # for each weight and token, forward and backward
_CPU_SHARE, _GPU_SHARE = 0.65, 0.4  # of the rate of large products, as training GPT-2 reaches them


@dataclass(frozen=True)
class _Cost:
    tokens: int
    seconds: float
    bytes: int


def list_jobs(jobs: Sequence[tuple[RunLabel, TrainConfig, dict[str, Any]]]) -> None:
    """Each job is its label, its typed config, and the same as plain data."""
    names = ("seed", "debiasing tokens", "fine-tuning tokens, at most", "training", "disk")
    figures = (Column(name, justify="right") for name in names)
    table = Table("model", "debias", "corpus", *figures, "mediation", box=None, pad_edge=False)
    debiasing, finetuning, saved, unknown = {}, list[_Cost](), 0, set[str]()
    for label, config, settings in jobs:
        weights, tuned = _weights(config.model.path, config.model.revision), label.corpus != "none"
        first = _cost(config, weights, _debiasing_tokens(config.debias, config.pretrain), config.pretrain.lora_rank)
        second = _cost(config, weights, config.finetune.tokens * tuned, config.finetune.lora_rank)
        own = 0 if config.model.dtype == "bfloat16" else 4 * weights * (1 + tuned)  # model/ and classifier/
        stage = [settings[key] for key in ("model", "debias", "text", "swap", "pretrain", "trainer", "seed")]
        debiasing[json.dumps(stage)], finetuning, saved = first, [*finetuning, second], saved + own
        estimates = [duration(first.seconds + second.seconds), decimal(first.bytes + second.bytes + own)]
        if not weights:
            estimates, unknown = ["?", "?"], {*unknown, label.model}
        of_weights = {"weight swap": config.weight_swap, "attribution": config.attribution} if label.stages else {}
        analyses = ", ".join([*config.mediation, *(name for name, wanted in of_weights.items() if wanted)])
        tokens = f"{first.tokens:,}", f"{second.tokens:,}"
        table.add_row(label.model, label.debias, label.corpus, str(label.seed), *tokens, *estimates, analyses)
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)
    stages = [*debiasing.values(), *finetuning]
    print(
        f"{len(jobs)} jobs. Debiasing: {sum(each.tokens for each in debiasing.values()):,} tokens, counting a shared "
        f"stage once. Fine-tuning: at most {sum(each.tokens for each in finetuning):,}."
    )
    if saved or any(each.seconds for each in stages):
        print(
            f"Training would take about {duration(sum(each.seconds for each in stages))} on this machine, without the "
            f"measuring, and the runs and the store {decimal(saved + sum(each.bytes for each in stages))} of disk."
        )
    if unknown:
        print(f"There is no estimate for {', '.join(sorted(unknown))}, whose config could not be read.")
    print("Nothing was run, and no weights or data files were checked.")


def _cost(config: TrainConfig, weights: int, tokens: int, lora_rank: int | None) -> _Cost:
    """Of one stage. The store keeps its trained weights, and an adapter's are too few to count."""
    if not (weights and tokens):
        return _Cost(tokens, 0, 0)
    trainer = build_trainer(config.trainer)
    is_mixed = trainer.precision != "32-true" or config.model.dtype == "bfloat16"
    device = trainer.strategy.root_device
    rate = _product_rate(device, is_mixed) * (_CPU_SHARE if device.type == "cpu" else _GPU_SHARE * trainer.world_size)
    return _Cost(tokens, _OPERATIONS * weights * tokens / rate, 0 if lora_rank else 4 * weights)


@cache
def _weights(path: str, revision: str | None) -> int:
    """Their number, without a head's own, or 0 if the model's config cannot be read."""
    try:
        checkpoint = find_checkpoint(path, revision)
        objective_of(checkpoint.config, checkpoint.source)
        with checkpoint.reading(), torch.device("meta"):
            return AutoModel.from_config(
                AutoConfig.for_model(**checkpoint.config), attn_implementation=None
            ).num_parameters()
    except UserError:
        return 0


@cache
def _product_rate(device: torch.device, is_mixed: bool) -> float:
    """Operations a second, in the best of a few large matrix products."""
    size, seconds = 768 if device.type == "cpu" else 8_192, []
    matrix = torch.rand(size, size, device=device).to(torch.bfloat16 if is_mixed else torch.float32)
    with best_kernels(device):
        for _ in range(8):
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()  # which waits for the device
            seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def _debiasing_tokens(method: Plugin, pretrain: PretrainConfig) -> int:
    """What the method trains on, by its return annotation. One with no annotation is taken to train."""
    from whatchanged.debias.neutralize.method import Neutralization, estimated_tokens
    from whatchanged.debias.recipe import Recipe

    returned = get_type_hints(method.function).get("return", Recipe)
    if returned is Neutralization:
        return estimated_tokens(pretrain, method.options.get("step_factor"), method.options.get("axes"))
    trains = any(isinstance(kind, type) and issubclass(kind, Recipe) for kind in (returned, *get_args(returned)))
    return pretrain.tokens if trains else 0
