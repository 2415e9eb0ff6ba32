"""From a method's function to its stage, which depends on what the function returns."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Axis
from whatchanged.config import Plugin, PretrainConfig, takes_axis
from whatchanged.debias.erasure import Erasure
from whatchanged.debias.neutralize.method import Neutralization
from whatchanged.debias.neutralize.stage import NeutralizingStage
from whatchanged.debias.recipe import Recipe
from whatchanged.debias.stages.editing import ProjectionStage, RescalingStage
from whatchanged.debias.stages.pretraining import DebiasingStage
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError
from whatchanged.models.edits import Rescaling
from whatchanged.models.language_model import LanguageModel
from whatchanged.results.checksums import digest
from whatchanged.results.experiment import by_content
from whatchanged.results.ownership import LOCATING_FOLDER
from whatchanged.results.records import notes_of
from whatchanged.training.fitting import Setting
from whatchanged.training.module import Progress


@dataclass(frozen=True)
class Method:
    """`identity` is a digest of the method with its options and data. It is `versioned` if that covers its code too."""

    stage: DebiasingStage | NeutralizingStage | ProjectionStage | RescalingStage
    identity: str
    versioned: bool = True
    locating: Suite | None = None  # the analyses by which it chooses the weights to train

    @property
    def pretraining(self) -> str | None:
        """A digest of its text and budget, if it trains."""
        return self.stage.identity if isinstance(self.stage, DebiasingStage | NeutralizingStage) else None

    def run(self, model: LanguageModel, setting: Setting, folder: Path) -> tuple[dict[str, Any], Progress, list[str]]:
        """Changes the model in place. Returns its record, its progress, and further notes."""
        stage, store = self.stage, setting.store
        if isinstance(stage, DebiasingStage) and not self.versioned:
            setting = replace(setting, store=replace(setting.store, reuse=False, resume=False))
        if not (self.locating and isinstance(stage, DebiasingStage) and (target := stage.passages.recipe.target)):
            return *stage.run(setting, self.identity), []
        name = f"the locating data for {setting.name}"
        found = measure(model, self.locating, name, store=store, folder=folder / LOCATING_FOLDER).results
        masks = target.select({result.name: result for result in found}, stage.passages.seed)
        record, progress = replace(stage, masks=masks).run(setting, self.identity)
        rate = stage.budget.learning_rate * target.rate_factor
        trained = f"Only {record['share_of_weights']:.2%} of the weights were trained, at a learning rate of {rate:g}."
        return record, progress, [trained, *(f"In locating: {note}" for note in notes_of(found))]


def prepare_method(
    method: Plugin,
    model: LanguageModel,
    load_text: Callable[[Axis | None], SourceText],
    *,
    budget: PretrainConfig,
    trainer: dict[str, Any],
    seed: int,
    data: str,
    axis: Axis,
) -> Method | None:
    """None for a method that leaves the model untouched. The text is loaded only for one that needs it.

    `load_text` gives the passages about an axis, or all of them.
    """
    supplied: dict[str, Any] = {"data": data} if "data" in inspect.signature(method.function).parameters else {}
    asked = method.bound(model, **supplied, **({"axis": axis} if takes_axis(method.function) else {}))
    if asked is None:
        return None
    if model.rescaling:
        raise UserError(
            f"{model.name} rescales its probabilities, which no method can build on. Debias its parent first."
        )
    named = [method.function.__module__, method.function.__name__, by_content(method.options)]
    if isinstance(asked, Rescaling):
        return Method(RescalingStage.prepare(model, asked), digest(asdict(asked)))
    if isinstance(asked, Erasure):
        model.require_family()
        text = load_text(axis)
        identity = digest([named, asked.version, asked.sentences, text.identity])
        return Method(ProjectionStage.prepare(model, asked, text, seed), identity, asked.version is not None)
    if isinstance(asked, Neutralization):
        neutralizing = NeutralizingStage.prepare(model, asked, load_text(None), budget, trainer, seed)
        return Method(neutralizing, digest([neutralizing.identity, asked.neutralizes]))
    if not isinstance(asked, Recipe):
        raise UserError(f"debias={method.name} must return a Recipe, an Erasure, a Rescaling or None.")

    stage = DebiasingStage.prepare(model, asked, load_text(axis), budget, trainer, seed)
    content: list[Any] = [named, asdict(replace(asked, target=None))]
    versions, locating = [vars(type(asked)).get("version")], None  # a subclass does not inherit a version
    if target := asked.target:
        locating = Suite.of(model, [], target.locate, data=data)
        content += [target.rate_factor, *(analysis.identity for analysis in locating.analyses)]
        versions += [target.version, *(prepared.analysis.version for prepared in locating.analyses)]
    return Method(stage, digest([content, versions]), None not in versions, locating)
