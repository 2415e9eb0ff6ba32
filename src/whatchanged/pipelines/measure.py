"""`evaluate` and `mediate`: measure a language model, a classifier or both, as they are.

Its benchmarks are always computed afresh, so that `evaluate` is a real check of a run. Mediation reuses the store.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from whatchanged.benchmarks.suite import metrics_of, unscored_of
from whatchanged.config import EvaluateConfig, MeasureConfig, model_label
from whatchanged.errors import UserError
from whatchanged.models.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.classifier import Classifier, load_classifier
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.loading import load_model
from whatchanged.pipelines.job import Job, figure_title, notes_of
from whatchanged.pipelines.plan import Plan, make_plan, open_store
from whatchanged.pipelines.task import Task, make_task
from whatchanged.pipelines.untouched import measure_untouched
from whatchanged.report.figures import draw_figures
from whatchanged.results import Metric, Result, Run, RunLabel, run_behind, write_results
from whatchanged.results.history import History
from whatchanged.training.loggers import log_figures, log_metrics, open_loggers
from whatchanged.training.trainer import device_of


@dataclass(frozen=True)
class Subject:
    """`plan` is there if the language model is measured, and the other two if the classifier is."""

    checkpoint: Checkpoint
    plan: Plan | None
    task: Task | None
    classifier: Classifier | None


def prepare(config: MeasureConfig, job: Job) -> Subject:
    checkpoint = find_checkpoint(config.model.path, config.model.revision)
    job.require_safe_folder(checkpoint.source)
    open_store(config)
    plan = make_plan(config, job) if config.metric or config.mediation else None
    if isinstance(config, EvaluateConfig) and config.corpus.name != "none":
        reading = config.model.toxic_label, config.model.activation
        classifier = load_classifier(checkpoint, device_of(config.trainer), *reading)
        return Subject(checkpoint, plan, make_task(config), classifier)
    if plan is None:
        raise UserError("There is nothing to measure: metric and mediation are empty, and there is no corpus.")
    return Subject(checkpoint, plan, None, None)


def run(config: MeasureConfig, job: Job) -> Run:
    subject = prepare(config, job)
    plan, task, classifier, history = subject.plan, subject.task, subject.classifier, subject.checkpoint.history
    corpus = config.corpus.name if isinstance(config, EvaluateConfig) else "none"
    label = RunLabel(job.command, model_label(subject.checkpoint.source), "none", corpus, config.seed)
    if history is not None:
        label = replace(history.run, command=job.command)
    notes = list(history.notes if history else [])
    job.clear_folder()
    with open_loggers(config.logger, job.folder, label, job.group, job.settings) as loggers:
        results: list[Result] = []
        if plan:
            results += plan.measure(job.folder, label.name, fresh_benchmarks=True)
            if config.model.parent:
                notes.append(f"The encoder is scored under the language-model head of {config.model.parent}.")
        if task and classifier:
            notes += [*classifier.notes, *task.overlap_notes(history), *task.notes()]
            results += task.score(classifier, job.folder, replace(open_store(config), reuse=False), label.name)
        log_metrics(loggers, metrics_of(results), step=0)
        measured = plan.model if plan else classifier
        assert measured is not None
        provenance = job.provenance(measured, (result.checksums for result in results))
        provenance |= {"corpus": task.corpus.record()} if task else {}
        log_figures(loggers, draw_figures(job.folder, figure_title(label, provenance["data"])))
        untouched: dict[str, Metric] = {}
        if history is not None and history.run.stages:
            provenance["training"] = history.training
            try:
                untouched = _parent_scores(history, plan, job) if plan else {}
            except UserError as error:
                notes.append(f"The untouched model could not be scored. {error}")
        notes = list(dict.fromkeys([*notes, *notes_of(results)]))
        finished = Run(label, metrics_of(results), provenance, untouched, notes, unscored_of(results))
        write_results(job.folder, finished)
    return finished


def _parent_scores(history: History, plan: Plan, job: Job) -> dict[str, Metric]:
    """The scores of the model that training started from: its run's stored ones if they were measured alike."""
    source = run_behind(plan.model.name)
    if plan.store.reuse and source and set(plan.digests()) <= set(source.provenance.get("analyses", ())):
        return source.untouched
    if not plan.benchmarks:
        return {}
    parent = load_model(history.parent["path"], revision=history.parent["revision"], device=plan.model.device)
    if Path(parent.name).is_dir() and fingerprint(parent.model, parent.tokenizer) != history.parent["fingerprint"]:
        raise UserError(f"{parent.name} is no longer the model that training started from.")
    only_benchmarks = replace(job, settings=job.settings | {"mediation": {}})
    return measure_untouched(replace(plan, model=parent, mediation=[]), history.run.model, only_benchmarks).metrics
