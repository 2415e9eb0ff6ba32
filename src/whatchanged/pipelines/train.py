"""`train`: measure the untouched model, debias it, fine-tune it, save it, and measure it again."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.suite import metrics_of, unscored_of
from whatchanged.config import TrainConfig, model_label
from whatchanged.console import log
from whatchanged.models.checkpoints import save_checkpoint
from whatchanged.models.classifier import Classifier
from whatchanged.pipelines.curves import Measures
from whatchanged.pipelines.job import Job, figure_title, notes_of
from whatchanged.pipelines.plan import Plan, make_plan
from whatchanged.pipelines.task import Task, make_task
from whatchanged.pipelines.untouched import measure_untouched
from whatchanged.report.figures import draw_figures
from whatchanged.results import Result, Run, RunLabel, write_results
from whatchanged.results.history import History
from whatchanged.training.debiasing_stage import DebiasingStage
from whatchanged.training.finetuning_stage import FinetuningStage
from whatchanged.training.loggers import log_figures, log_metrics, open_loggers


@dataclass(frozen=True)
class Study:
    plan: Plan
    task: Task | None
    debiasing: DebiasingStage | None
    finetuning: FinetuningStage | None

    def notes(self) -> list[str]:
        own = [note for part in (self.debiasing, self.task, self.finetuning) if part for note in part.notes()]
        return [*_inherited_notes(self.plan.model.history), *own]


def prepare(config: TrainConfig, job: Job) -> Study:
    """Load and check everything. A user's mistake ends here, before any work."""
    task = make_task(config)
    plan = make_plan(config, job)
    recipe = config.debias.function(plan.model, **config.debias.options)
    debiasing = recipe and DebiasingStage.prepare(plan.model, recipe, config)
    return Study(plan, task, debiasing, FinetuningStage.prepare(plan.model, task.corpus, config) if task else None)


def run(config: TrainConfig, job: Job) -> Run:
    study = prepare(config, job)
    model, notes = study.plan.model, study.notes()
    label = RunLabel("train", model_label(config.model.path), config.debias.name, config.corpus.name, config.seed)
    training: dict[str, Any] = {"steps": 0, "tokens": 0}

    def save(record: dict[str, Any], classifier: Classifier | None = None) -> None:
        history = History(label, {"path": model.name, "revision": model.revision}, training | record, notes)
        if classifier is not None:
            save_checkpoint(classifier.model, classifier.tokenizer, job.folder / "classifier", history)
        if classifier is not None or study.finetuning is None:
            save_checkpoint(model.model, model.tokenizer, job.folder / "model", history)

    job.clear_folder()
    with open_loggers(config.logger, job.folder, label, job.group, job.settings) as loggers:
        untouched = measure_untouched(study.plan, label.model, job)
        log_metrics(loggers, untouched.metrics, step=0)
        for note in [*untouched.notes, *notes, *_unused_paths(config, job)]:
            log.info("%s", note)
        measures = Measures(study.plan, job.folder)
        if study.debiasing:
            watching = measures.during(config.pretrain, 0, last=study.finetuning is None)
            training = study.debiasing.run(loggers, watching, save)
        scores: list[Result] = []
        if study.finetuning and study.task:
            watching = measures.during(config.finetune, training["steps"], last=True)
            classifier, training["finetune"] = study.finetuning.run(
                loggers, watching, lambda trained, record: save({"finetune": record}, trained), training["steps"]
            )
            scores = study.task.score(classifier, job.folder)
            log_metrics(loggers, metrics_of(scores), training["steps"] + config.finetune.steps)
        if label.stages:
            results = [*measures.results(), *scores]
            measures.write_curves(untouched.metrics)
        else:
            save({})
            results = [_adopt(untouched, job.folder)]
        checksums = [untouched.provenance["data"], training.get("text", {}), *(each.checksums for each in scores)]
        provenance = job.provenance(model, checksums) | {"training": training}
        log_figures(loggers, draw_figures(job.folder, figure_title(label, provenance["data"])))
        notes = list(dict.fromkeys([*notes, *notes_of(results)]))
        finished = Run(label, metrics_of(results), provenance, untouched.metrics, notes, unscored_of(results))
        write_results(job.folder, finished)
    return finished


def _inherited_notes(history: History | None) -> list[str]:
    if history is None:
        return []
    label = history.run
    trained = [f"It is {label.model} after {' and '.join(label.stages)}, seed {label.seed}."] if label.stages else []
    return [f"Of the starting model: {note}" for note in (*trained, *history.notes)]


def _unused_paths(config: TrainConfig, job: Job) -> list[str]:
    """In a sweep, another job may be the one that uses it."""
    given = [name for name, path in vars(config.paths).items() if path and name != config.corpus.name]
    return [f"paths.{name} is not used. Add corpus={name} to fine-tune on it." for name in given if job.group is None]


def _adopt(untouched: Run, folder: Path) -> Result:
    """With no training, the untouched model's measurements are the run's own."""
    for name in ("items", "mediation"):
        if (folder / "untouched" / name).is_dir():
            shutil.copytree(folder / "untouched" / name, folder / name)
    return Result("untouched", untouched.metrics, notes=untouched.notes, unscored=untouched.unscored)
