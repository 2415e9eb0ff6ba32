"""What every command starts with: the model, and the analyses that have been checked against it."""

from dataclasses import dataclass

from whatchanged.benchmarks.suite import Analysis, bind
from whatchanged.config import MeasureConfig
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading import load_model
from whatchanged.pipelines.job import Job
from whatchanged.training.trainer import device_of


@dataclass(frozen=True)
class Plan:
    model: LanguageModel
    benchmarks: list[Analysis]
    mediation: list[Analysis]


def make_plan(config: MeasureConfig, job: Job) -> Plan:
    wanted, device = config.model, device_of(config.trainer)
    model = load_model(wanted.path, revision=wanted.revision, device=device, parent=wanted.parent)
    job.require_safe_folder(model.name)
    benchmarks = [bind(plugin, data=config.data) for plugin in config.metric.values()]
    mediation = [bind(plugin, data=config.data) for plugin in config.mediation.values()]
    for analysis in benchmarks + mediation:
        model.rehearse(analysis)
    return Plan(model, benchmarks, mediation)
