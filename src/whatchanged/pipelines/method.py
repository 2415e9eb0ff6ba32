"""From a method's function to its stage, which depends on what the function returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.suite import bind
from whatchanged.config import TrainConfig
from whatchanged.data.registry import sha256
from whatchanged.data.tables import files_read
from whatchanged.debias.erasure import Erasure
from whatchanged.debias.recipe import Recipe
from whatchanged.errors import UserError
from whatchanged.models.edits import Rescaling
from whatchanged.pipelines.job import notes_of
from whatchanged.pipelines.plan import Plan, planned, plugins_of
from whatchanged.results.ownership import LOCATING_FOLDER
from whatchanged.training.debiasing_stage import DebiasingStage
from whatchanged.training.editing_stage import ProjectionStage, RescalingStage
from whatchanged.training.fitting import Setting
from whatchanged.training.module import Progress


@dataclass(frozen=True)
class Method:
    stage: DebiasingStage | ProjectionStage | RescalingStage
    locating: Plan  # the analyses by which it chooses the weights to train

    @property
    def rescales(self) -> bool:
        return isinstance(self.stage, RescalingStage)

    def notes(self) -> list[str]:
        return self.stage.notes()

    def ingredients(self) -> list[Any]:
        return [self.stage.ingredients(), *(each.ingredients for each in self.locating.everything)]

    def run(self, setting: Setting, folder: Path) -> tuple[dict[str, Any], Progress, list[str]]:
        """Changes the model in place. Returns its record, its progress, and further notes."""
        stage = self.stage
        if not (isinstance(stage, DebiasingStage) and (target := stage.passages.recipe.target)):
            return *stage.run(setting), []
        found = self.locating.measure(folder / LOCATING_FOLDER, f"the locating data for {setting.name}")
        masks = target.select({result.name: result for result in found}, stage.config.seed)
        record, progress = replace(stage, masks=masks).run(setting)
        rate = stage.config.pretrain.learning_rate * target.rate_factor
        trained = f"Only {record['share_of_weights']:.2%} of the weights were trained, at a learning rate of {rate:g}."
        return (
            record,
            progress,
            [trained, *(f"In locating: {note.partition(' Use mediation.')[0]}" for note in notes_of(found))],
        )


def prepare_method(config: TrainConfig, plan: Plan) -> Method | None:
    model, nothing = plan.model, replace(plan, benchmarks=[], mediation=[])
    with files_read() as files:
        asked = bind(config.debias, data=config.data)(model)
    source = plugins_of([config.debias], map(sha256, list(files)))
    if asked is None:
        return None
    if model.rescaling:
        raise UserError(
            f"{model.name} rescales its probabilities, which no method can build on. Debias its parent first."
        )
    if isinstance(asked, Recipe):
        locating = [planned(model, each, data=config.data) for each in (asked.target.locate if asked.target else ())]
        return Method(DebiasingStage.prepare(model, asked, config, source), replace(nothing, mediation=locating))
    if isinstance(asked, Erasure):
        return Method(ProjectionStage.prepare(model, asked, config, source), nothing)
    if isinstance(asked, Rescaling):
        return Method(RescalingStage.prepare(model, asked), nothing)
    raise UserError(f"debias={config.debias.name} must return a Recipe, an Erasure, a Rescaling or None.")
