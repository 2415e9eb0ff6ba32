"""The language model's metrics over the steps of training."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from whatchanged.analysis.suite import Suite
from whatchanged.comparison.timeline import CURVES_FILE, curve_rows
from whatchanged.integrations.lightning import CurveCallback
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import Metric
from whatchanged.results.documents import write_sheet
from whatchanged.training.fitting import Setting
from whatchanged.training.module import Progress
from whatchanged.workflows.baseline import digests_of


@dataclass(frozen=True)
class Curves:
    """`intervals` says for each stage, by its key in the config, after how many steps the suite is measured."""

    model: LanguageModel
    suite: Suite
    intervals: dict[str, int | None]
    points: list[tuple[str, int, dict[str, Metric]]] = field(default_factory=list)

    @property
    def wanted(self) -> bool:
        return any(self.intervals.values())

    def watching(self, stage: str, setting: Setting) -> Setting:
        """The setting, with a callback that measures the suite during that stage."""
        if not (every := self.intervals[stage]):
            return setting
        model, functions = self.model, [partial(each.analysis, **each.options) for each in self.suite.analyses]
        callback = CurveCallback(model.tokenizer, functions, every_n_steps=every, model=model.model)
        return replace(setting, callbacks=[callback], watched=[model.rescaling, digests_of(self.suite, model)])

    def add(self, stage: str, step: int, metrics: dict[str, Metric]) -> None:
        self.points.append((stage, step, metrics))

    def add_stage(self, stage: str, steps_before: int, progress: Progress) -> None:
        for step, stored in progress.measured:
            self.add(stage, steps_before + step, {name: Metric.from_json(fields) for name, fields in stored.items()})

    def write(self, folder: Path) -> None:
        rows = [row for stage, step, metrics in self.points for row in curve_rows(step, stage, metrics)]
        write_sheet(folder / CURVES_FILE, rows)
