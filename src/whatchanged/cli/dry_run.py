"""`dry_run=true`: the jobs and their budgets, with no model or data loaded."""

import json
from collections.abc import Sequence
from typing import get_args, get_type_hints

from rich.console import Console
from rich.table import Column, Table

from whatchanged.cli.jobs import Request
from whatchanged.cli.settings import typed_config
from whatchanged.config import Plugin


def list_jobs(jobs: Sequence[Request]) -> None:
    figures = (Column(name, justify="right") for name in ("seed", "debiasing tokens", "fine-tuning tokens, at most"))
    table = Table("model", "debias", "corpus", *figures, "mediation", box=None, pad_edge=False)
    debiasing, finetuning = {}, 0
    for job in jobs:
        config, label = typed_config(job.command, job.settings), job.label
        tokens = config.pretrain.tokens if _trains(config.debias) else 0
        tuned = config.finetune.tokens if label.corpus != "none" else 0
        stage = [job.settings[key] for key in ("model", "debias", "text", "swap", "pretrain", "trainer", "seed")]
        debiasing[json.dumps(stage)], finetuning = tokens, finetuning + tuned
        of_weights = {"weight swap": config.weight_swap, "attribution": config.attribution} if label.stages else {}
        analyses = ", ".join([*config.mediation, *(name for name, wanted in of_weights.items() if wanted)])
        table.add_row(label.model, label.debias, label.corpus, str(label.seed), f"{tokens:,}", f"{tuned:,}", analyses)
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)
    print(
        f"{len(jobs)} jobs. Debiasing: {sum(debiasing.values()):,} tokens, counting a shared stage once. "
        f"Fine-tuning: at most {finetuning:,}. Nothing was run, and no model or data file was checked."
    )


def _trains(method: Plugin) -> bool:
    """Whether the method trains the model, by its return annotation. One with no annotation is taken to train."""
    from whatchanged.debias.recipe import Recipe

    returned = get_type_hints(method.function).get("return", Recipe)
    return any(isinstance(kind, type) and issubclass(kind, Recipe) for kind in (returned, *get_args(returned)))
