"""Measuring the language model while it trains, and at the end."""

from dataclasses import dataclass, field
from pathlib import Path

from whatchanged.config import StageConfig
from whatchanged.pipelines.job import saving_to
from whatchanged.pipelines.plan import Plan
from whatchanged.results import Metric, Result
from whatchanged.results.sheets import write_sheet
from whatchanged.training.callbacks import AnalysisCallback


@dataclass(frozen=True)
class Measures:
    """The callbacks that measure the language model in each stage, with the steps that came before it."""

    plan: Plan
    folder: Path
    _stages: list[tuple[StageConfig, int, AnalysisCallback]] = field(default_factory=list)

    def during(self, stage: StageConfig, steps_before: int, *, last: bool) -> list[AnalysisCallback]:
        """An earlier stage is measured only for its curve, and leaves no item files."""
        if not (last or stage.evaluate_every):
            return []
        analyses = self.plan.benchmarks + self.plan.mediation
        analyses = saving_to(self.folder, analyses) if last else analyses
        callback = AnalysisCallback(
            self.plan.model.tokenizer, analyses, every_n_steps=stage.evaluate_every, model=self.plan.model.model
        )
        self._stages.append((stage, steps_before, callback))
        return [callback]

    def results(self) -> list[Result]:
        return self._stages[-1][2].results

    def write_curves(self, untouched: dict[str, Metric]) -> None:
        if not any(stage.evaluate_every for stage, _, _ in self._stages):
            return
        points = [("untouched", 0, untouched)]
        for stage, before, callback in self._stages:
            points += [(stage.key, before + step, metrics) for step, metrics in callback.history.items()]
        rows = [
            {"step": step, "stage": key, "metric": name, "value": metric.value}
            | dict(zip(("ci_low", "ci_high"), metric.ci or (None, None), strict=True))
            for key, step, metrics in points
            for name, metric in metrics.items()
        ]
        write_sheet(self.folder / "curves.csv", rows)
