"""`dry_run=true`: the jobs and their budgets, with no model or data loaded."""

import json
from collections.abc import Sequence
from typing import Any, get_args, get_type_hints

from rich.console import Console
from rich.table import Column, Table

from whatchanged.config import Plugin, PretrainConfig, TrainConfig
from whatchanged.results import RunLabel


def list_jobs(jobs: Sequence[tuple[RunLabel, TrainConfig, dict[str, Any]]]) -> None:
    """Each job is its label, its typed config, and the same as plain data."""
    figures = (Column(name, justify="right") for name in ("seed", "debiasing tokens", "fine-tuning tokens, at most"))
    table = Table("model", "debias", "corpus", *figures, "mediation", box=None, pad_edge=False)
    debiasing, finetuning = {}, 0
    for label, config, settings in jobs:
        tokens = _debiasing_tokens(config.debias, config.pretrain)
        tuned = config.finetune.tokens if label.corpus != "none" else 0
        stage = [settings[key] for key in ("model", "debias", "text", "swap", "pretrain", "trainer", "seed")]
        debiasing[json.dumps(stage)], finetuning = tokens, finetuning + tuned
        of_weights = {"weight swap": config.weight_swap, "attribution": config.attribution} if label.stages else {}
        analyses = ", ".join([*config.mediation, *(name for name, wanted in of_weights.items() if wanted)])
        table.add_row(label.model, label.debias, label.corpus, str(label.seed), f"{tokens:,}", f"{tuned:,}", analyses)
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)
    print(
        f"{len(jobs)} jobs. Debiasing: {sum(debiasing.values()):,} tokens, counting a shared stage once. "
        f"Fine-tuning: at most {finetuning:,}. Nothing was run, and no model or data file was checked."
    )


def _debiasing_tokens(method: Plugin, pretrain: PretrainConfig) -> int:
    """What the method trains on, by its return annotation. One with no annotation is taken to train."""
    from whatchanged.debias.neutralize.method import Neutralization, estimated_tokens
    from whatchanged.debias.recipe import Recipe

    returned = get_type_hints(method.function).get("return", Recipe)
    if returned is Neutralization:
        return estimated_tokens(pretrain, method.options.get("step_factor"))
    trains = any(isinstance(kind, type) and issubclass(kind, Recipe) for kind in (returned, *get_args(returned)))
    return pretrain.tokens if trains else 0
