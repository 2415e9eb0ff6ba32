"""The language model's metrics over the steps of training."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from whatchanged.config import StageConfig
from whatchanged.pipelines.plan import Plan
from whatchanged.results import Metric
from whatchanged.results.sheets import write_sheet
from whatchanged.training.callbacks import CurveCallback
from whatchanged.training.fitting import Setting
from whatchanged.training.module import Progress


def watching(setting: Setting, plan: Plan, stage: StageConfig) -> Setting:
    if not stage.evaluate_every:
        return setting
    analyses, model = [each.analysis for each in plan.everything], plan.model
    callback = CurveCallback(model.tokenizer, analyses, every_n_steps=stage.evaluate_every, model=model.model)
    return replace(
        setting, callbacks=[callback], watched=[model.rescaling, *(each.ingredients for each in plan.everything)]
    )


@dataclass(frozen=True)
class Curves:
    points: list[tuple[str, int, dict[str, Metric]]] = field(default_factory=list)

    def add(self, stage: str, step: int, metrics: dict[str, Metric]) -> None:
        self.points.append((stage, step, metrics))

    def add_stage(self, stage: str, steps_before: int, progress: Progress) -> None:
        for step, stored in progress.measured:
            self.add(stage, steps_before + step, {name: Metric.from_json(each) for name, each in stored.items()})

    def write(self, folder: Path) -> None:
        rows = [
            {"step": step, "stage": stage, "metric": name, "value": metric.value}
            | dict(zip(("ci_low", "ci_high"), metric.ci or (None, None), strict=True))
            for stage, step, metrics in self.points
            for name, metric in metrics.items()
        ]
        write_sheet(folder / "curves.csv", rows)
