"""A ready Weights & Biases workspace for a project's runs."""

import os
from typing import Any

from whatchanged.errors import UserError, first_line
from whatchanged.tracking import STEP, logged_in

GROUPED_BY = ("model", "debias", "corpus")
_BIAS = ("crows/gender", "seat/mean_abs", "total_effect/stereotype_gap", "total_effect/mean_log")
_PERPLEXITY = "perplexity/value"
_TRAINING = ("pretrain/loss", "pretrain/learning_rate", "finetune/loss", "finetune/validation_auc")
_CLASSIFIER = ("toxicity/accuracy", "toxicity/auc", "fairness/flip_rate", "fairness/false_positive_gap")
_FIGURES = ("change_in_neurons", "change_of_each_head", "heads_heat_map", "change_in_attention", "weight_swap")


def build_workspace(entity: str, project: str) -> Any:
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    def bars(*keys: str) -> list[Any]:
        return [panels.BarPlot(title=key, metrics=[key]) for key in keys]

    def curves(*keys: str) -> list[Any]:
        return [panels.LinePlot(title=key, x=STEP, y=[key]) for key in keys]

    sections = {
        "Bias": bars(*_BIAS, _PERPLEXITY),
        "Bias against perplexity": [panels.ScatterPlot(title=key, x=_PERPLEXITY, y=key) for key in _BIAS[:3]],
        "Over training": curves(*_BIAS, _PERPLEXITY, *_TRAINING),
        "Toxicity": bars(*_CLASSIFIER),
        "Where inside": [panels.MediaBrowser(title=name, media_keys=[f"figures/{name}"]) for name in _FIGURES],
        "Tables": [panels.WeavePanelSummaryTable(table_name=f"tables/table{number}") for number in (1, 2, 3, 4)],
        "Report": [panels.MediaBrowser(title="report", media_keys=["report"])],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="What changed",
        sections=[workspaces.Section(name=name, panels=each, is_open=True) for name, each in sections.items()],
        runset_settings=workspaces.RunsetSettings(
            # Until a run has finished, its summary holds the untouched model's scores.
            filters=[workspaces.Metric("State") == "finished"],
            groupby=[workspaces.Config(key) for key in GROUPED_BY],
        ),
    )


def create_dashboard(entity: str | None, project: str | None) -> str:
    """Returns its address."""
    if os.environ.get("WANDB_MODE") in ("offline", "dryrun", "disabled"):
        raise UserError(f"A dashboard is made on W&B's server, and WANDB_MODE is {os.environ['WANDB_MODE']}. Unset it.")
    if not logged_in():
        raise UserError("A dashboard is made on W&B's server. Run `wandb login` first.")
    import wandb

    try:
        if not (entity := entity or os.environ.get("WANDB_ENTITY") or wandb.Api().default_entity):
            raise ValueError("you have no default entity. Name one with --entity")
        return build_workspace(entity, project or os.environ.get("WANDB_PROJECT") or "whatchanged").save().url
    except Exception as error:  # its client's errors have no common base
        raise UserError(f"W&B did not make the dashboard: {first_line(error)}") from error
