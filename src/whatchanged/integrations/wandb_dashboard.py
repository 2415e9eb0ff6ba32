"""A ready Weights & Biases workspace for a project's runs."""

import os
from typing import Any

from whatchanged.errors import UserError, first_line
from whatchanged.integrations.wandb_run import (
    ARM,
    DEFAULT_PROJECT,
    LOCAL_MODES,
    STEP,
    chosen_mode,
    logged_in,
    user_settings,
)

GROUPED_BY = (ARM,)
# W&B's own limit is ten a panel. `experiment=paper` has 24 arms, in 72 runs and a report.
_MOST_SHOWN = 100
_BIAS = ("gender/relative_gap", "crows/gender", "seat/mean_abs")
_GAPS = ("total_effect/stereotype_gap", "gender/definitional_gap")
_PERPLEXITY = "perplexity/value"
_TRAINING = ("pretrain/loss", "pretrain/learning_rate", "finetune/loss", "finetune/validation_auc")
_CLASSIFIER = ("toxicity/accuracy", "toxicity/auc", "fairness/flip_rate", "fairness/false_positive_gap")
_FIGURES = ("change_in_neurons", "change_of_each_head", "heads_heat_map", "change_in_attention", "weight_swap")


def build_workspace(entity: str, project: str) -> Any:
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    def bars(*keys: str) -> list[Any]:
        return [
            panels.BarPlot(title=key, metrics=[key], max_runs_to_show=_MOST_SHOWN, max_bars_to_show=_MOST_SHOWN)
            for key in keys
        ]

    def curves(*keys: str) -> list[Any]:
        return [panels.LinePlot(title=key, x=STEP, y=[key], max_runs_to_show=_MOST_SHOWN) for key in keys]

    sections = {
        "Verdicts": [
            panels.WeavePanelSummaryTable(table_name="tables/verdicts"),
            panels.MediaBrowser(title="stereotype against gender", media_keys=["figures/stereotype_against_gender"]),
        ],
        "Bias": bars(*_BIAS, *_GAPS, _PERPLEXITY),
        "Bias against perplexity": [panels.ScatterPlot(title=key, x=_PERPLEXITY, y=key) for key in _BIAS],
        "Over training": curves(*_BIAS, *_GAPS, _PERPLEXITY, *_TRAINING),
        "Toxicity": bars(*_CLASSIFIER),
        "Where inside": [panels.MediaBrowser(title=name, media_keys=[f"figures/{name}"]) for name in _FIGURES],
        "Tables": [panels.WeavePanelSummaryTable(table_name=f"tables/table{number}") for number in (1, 2, 3, 4)],
        "Report": [panels.MediaBrowser(title="report", media_keys=["report"])],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="What changed",
        sections=[workspaces.Section(name=name, panels=panels, is_open=True) for name, panels in sections.items()],
        settings=workspaces.WorkspaceSettings(x_axis=STEP, max_runs=_MOST_SHOWN),
        runset_settings=workspaces.RunsetSettings(
            filters=workspaces.And(
                # Until a run has finished, its summary holds the untouched model's scores.
                workspaces.Metric("State") == "finished",
                # All the runs that name no arm would be averaged as one.
                workspaces.Config(ARM) != None,  # noqa: E711
            ),
            groupby=[workspaces.Config(key) for key in GROUPED_BY],
        ),
    )


def create_dashboard(entity: str | None, project: str | None) -> str:
    """Create the workspace, and return its URL."""
    import wandb

    try:
        _require_server()
        settings = user_settings()
        if not (entity := entity or settings.entity or wandb.Api().default_entity):
            raise ValueError("you have no default entity. Name one with --entity")
        return build_workspace(entity, project or settings.project or DEFAULT_PROJECT).save().url
    except UserError:
        raise
    except Exception as error:  # its client's errors have no common base
        raise UserError(f"W&B did not make the dashboard: {first_line(error)}") from error


def _require_server() -> None:
    if (mode := chosen_mode()) in LOCAL_MODES:
        cause = (
            f"WANDB_MODE is {mode}. Unset it" if "WANDB_MODE" in os.environ else f"W&B is {mode}. Run `wandb online`"
        )
        raise UserError(f"A dashboard is made on W&B's server, and {cause}.")
    if not logged_in():
        raise UserError("A dashboard is made on W&B's server. Run `wandb login` first.")
