"""`evaluate` and `mediate`: measure a language model, a classifier or both, as they are.

With no baseline, benchmarks are computed afresh, so that `evaluate` is a real check of a run.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.suite import metrics_of, unscored_of
from whatchanged.comparison.compatibility import reading_like, require_comparable
from whatchanged.comparison.verdicts import has_collapsed
from whatchanged.config import EvaluateConfig, MeasureConfig, MediateConfig, model_label
from whatchanged.errors import Damaged, UserError
from whatchanged.models.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.classifier import Classifier, load_classifier
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.loading import load_quietly
from whatchanged.pipelines.baseline import measure_baseline, plan_swap, swap_weights
from whatchanged.pipelines.job import Job, notes_of
from whatchanged.pipelines.plan import Plan, Planned, make_plan, open_store
from whatchanged.pipelines.reporting import finish_run
from whatchanged.pipelines.task import Task, make_task
from whatchanged.results import Metric, Result, Run, RunLabel, run_behind
from whatchanged.results.history import History
from whatchanged.results.ownership import BASELINE_FOLDER, UNTOUCHED_FOLDER, checked_file
from whatchanged.training.loggers import log_metrics
from whatchanged.training.trainer import device_of


@dataclass(frozen=True)
class Subject:
    """`plan` is there if the language model is measured, and `task` and `classifier` if the classifier is."""

    checkpoint: Checkpoint
    plan: Plan | None
    task: Task | None = None
    classifier: Classifier | None = None
    baseline: Plan | None = None
    swap: Planned | None = None


def prepare(config: MeasureConfig, job: Job) -> Subject:
    checkpoint = find_checkpoint(config.model.path, config.model.revision)
    job.require_safe_folder(*checkpoint.sources)
    open_store(config)
    if isinstance(config, MediateConfig) and config.baseline is not None:
        return _with_baseline(checkpoint, config, job)
    plan = make_plan(config, job) if config.metric or config.mediation else None
    if isinstance(config, EvaluateConfig) and config.corpus.name != "none":
        reading = config.model.toxic_label, config.model.activation
        classifier = load_classifier(checkpoint, device_of(config.trainer), *reading)
        return Subject(checkpoint, plan, make_task(config), classifier)
    if plan is None:
        raise UserError("There is nothing to measure: metric and mediation are empty, and there is no corpus.")
    return Subject(checkpoint, plan)


def _with_baseline(checkpoint: Checkpoint, config: MediateConfig, job: Job) -> Subject:
    if not (config.metric or config.mediation or config.weight_swap):
        raise UserError("There is nothing to compare: metric and mediation are empty, and weight_swap is false.")
    plan = make_plan(config, job)
    baseline = load_quietly(str(config.baseline), device=plan.model.device)
    job.require_safe_folder(*baseline.sources)
    require_comparable(plan.model, baseline)
    plan = replace(plan, model=reading_like(plan.model, baseline))
    swap = plan_swap(plan.model, config) if config.weight_swap else None
    return Subject(checkpoint, plan, baseline=replace(plan, model=baseline), swap=swap)


def run(config: MeasureConfig, job: Job) -> Run:
    subject = prepare(config, job)
    plan, task, classifier, history = subject.plan, subject.task, subject.classifier, subject.checkpoint.history
    corpus = config.corpus.name if isinstance(config, EvaluateConfig) else "none"
    label = RunLabel(job.command, model_label(subject.checkpoint.source), "none", corpus, config.seed)
    if history is not None:
        label = replace(history.run, command=job.command)
    notes = [*(history.notes if history else ()), *(plan.model.notes if plan else ())]
    with job.writing(config.logger, label) as (job, loggers):
        results: list[Result] = []
        untouched: dict[str, Metric] = {}
        extra: dict[str, Any] = {"training": history.training} if history and history.run.stages else {}
        if plan and subject.baseline:
            start = subject.baseline.model
            name = start.history.run.name if start.history else model_label(start.name)
            baseline = measure_baseline(subject.baseline, name, job, BASELINE_FOLDER)
            untouched, extra["baseline"] = baseline.run.metrics, {"name": name, **baseline.run.provenance["model"]}
            results += baseline.guide(plan).measure(job.output, label.name)
            swap = swap_weights(subject.swap, plan, subject.baseline, label.name) if subject.swap else []
            sunk = [_collapsed_in_training(each.name) for each in (plan.model, start)]
            extra["collapsed"], extra["baseline"]["collapsed"] = sunk
            notes += ["COLLAPSED: a side's own run found over twice its parent's perplexity."] * any(sunk)
            notes += [*baseline.compare(results, swap, job, guided=True, damaged=any(sunk)), *notes_of(swap)]
            shared = [*notes, *notes_of(results)]
            notes += [f"Of the baseline: {note}" for note in (*start.notes, *baseline.run.notes) if note not in shared]
            results += swap
        elif plan:
            results += plan.measure(job.output, label.name, fresh_benchmarks=True)
        if plan and config.model.parent:
            notes.append(f"The encoder is scored under the language-model head of {config.model.parent}.")
        if task and classifier:
            notes += [*classifier.notes, *task.overlap_notes(history), *task.notes()]
            results += task.score(classifier, job.output, replace(open_store(config), reuse=False), label.name)
        log_metrics(loggers, metrics_of(results), step=0)
        measured = plan.model if plan else classifier
        assert measured is not None
        provenance = job.provenance(measured, (result.checksums for result in results))
        provenance |= extra | ({"corpus": task.corpus.record()} if task else {})
        if plan and history and history.run.stages and not subject.baseline:
            try:
                untouched = _parent_scores(history, plan, job)
            except UserError as error:
                notes.append(f"The untouched model could not be scored. {error}")
        notes = list(dict.fromkeys([*notes, *notes_of(results)]))
        finished = Run(label, metrics_of(results), provenance, untouched, notes, unscored_of(results))
        finish_run(job, finished, loggers)
    return finished


def _collapsed_in_training(source: str) -> bool:
    own = run_behind(source)
    return own is not None and has_collapsed(own.metrics, own.untouched, own.unscored)


def _copy_run(folder: Path, target: Path) -> None:
    """Only the files that the run wrote, and nothing unless all of them are intact."""
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*")]
    for name in [name for name in names if checked_file(folder, name)]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, target / name)


def _parent_scores(history: History, plan: Plan, job: Job) -> dict[str, Metric]:
    """The scores of the model that training started from: its run's stored ones if they were measured alike."""
    source = run_behind(plan.model.name)
    if plan.store.reuse and source and set(plan.digests()) <= set(source.provenance.get("analyses", ())):
        with suppress(Damaged):  # then they are measured again
            _copy_run(Path(plan.model.name).with_name(UNTOUCHED_FOLDER), job.output / UNTOUCHED_FOLDER)
            return source.untouched
    if not plan.benchmarks:
        return {}
    parent = load_quietly(history.parent["path"], revision=history.parent["revision"], device=plan.model.device)
    if Path(parent.name).is_dir() and fingerprint(parent.model, parent.tokenizer) != history.parent["fingerprint"]:
        raise UserError(f"{parent.name} is no longer the model that training started from.")
    only_benchmarks = replace(job, settings=job.settings | {"mediation": {}})
    return measure_baseline(replace(plan, model=parent, mediation=[]), history.run.model, only_benchmarks).run.metrics
