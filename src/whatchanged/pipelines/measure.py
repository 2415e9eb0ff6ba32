"""`compare`, `evaluate` and `mediate`: measure a language model, a classifier or both, as they are.

With no baseline, benchmarks are computed afresh, so that `evaluate` is a real check of a run.
"""

from dataclasses import dataclass, replace
from typing import Any

from whatchanged.analysis.suite import measured_by
from whatchanged.comparison.checkpoints import Measured, compare_checkpoints, compare_runs
from whatchanged.comparison.compatibility import reading_like, require_comparable
from whatchanged.comparison.damage import is_collapsed
from whatchanged.config import EvaluateConfig, MeasureConfig, MediateConfig, ModelConfig, model_label
from whatchanged.errors import UserError
from whatchanged.models.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.classifier import Classifier, load_classifier
from whatchanged.models.fingerprint import identity_of
from whatchanged.models.language_model import LanguageModel
from whatchanged.packages import config_choices
from whatchanged.pipelines.baseline import measure_baseline, scores_before_training
from whatchanged.pipelines.job import Job
from whatchanged.pipelines.plan import Plan
from whatchanged.pipelines.task import Task
from whatchanged.results import Metric, Result, Run, RunLabel, run_behind
from whatchanged.results.experiment import Experiment
from whatchanged.results.migration import first_release_training
from whatchanged.results.ownership import BASELINE_FOLDER
from whatchanged.results.stored import Stored
from whatchanged.store import Store, open_store
from whatchanged.training.trainer import device_of


@dataclass(frozen=True)
class Evaluation:
    """One checkpoint. It has a `plan` if its language model is measured, and a `task` if its classifier is."""

    checkpoint: Checkpoint
    label: RunLabel
    store: Store
    plan: Plan | None
    task: Task | None
    classifier: Classifier | None
    head_from: str | None  # the model that lends its head to a classifier's encoder

    def run(self, job: Job) -> Run:
        plan, task, classifier, history = self.plan, self.task, self.classifier, self.checkpoint.history
        results: list[Result] = []
        notes, more = list(history.notes if history else ()), _training_of(self.checkpoint)
        if plan:
            results += plan.measure(self.label.name, job.output, fresh_benchmarks=True)
            notes += [*plan.model.notes, *_head_notes(self.head_from)]
        if task and classifier:
            results += task.score(classifier, self.label.name, job.output, replace(self.store, reuse=False))
            notes += [*classifier.notes, *task.overlap_notes(history), *task.notes()]
            more["corpus"] = task.corpus.record()
        untouched: dict[str, Metric] = {}
        if plan and history and history.run.stages:
            try:
                untouched = scores_before_training(history, plan, job)
            except UserError as error:
                notes.append(f"The untouched model could not be scored. {error}")
        measured = plan.model if plan else classifier
        assert measured is not None
        provenance, experiment = job.provenance(measured, results) | more, self._experiment(identity_of(measured))
        notes += _not_scored_again(self.checkpoint, job)
        run = Run.of(self.label, results, provenance, untouched=untouched, notes=notes, experiment=experiment)
        if start := Stored(job.output, run).baseline:
            compare_runs(run, start.resampled)[1].write(job.output)
        return run

    def _experiment(self, identity: str) -> Experiment:
        """A model that a run saved is known by how it was trained, so that its seeds can be pooled."""
        plan, history = self.plan, self.checkpoint.history
        others = [*(plan.mediation + plan.refitted if plan else ()), *(self.task.analyses if self.task else ())]
        measuring = measured_by(plan.benchmarks if plan else [], others)
        if history is None or not history.run.stages:
            return Experiment(identity, **measuring)
        record = history.training
        trained = record.get("experiment") or {
            "start": history.parent["fingerprint"],
            **first_release_training(record, record.get("settings", {})),
        }
        return Experiment(**trained, given=identity if self.head_from else None, **measuring)


@dataclass(frozen=True)
class BaselineComparison:
    """A checkpoint and its baseline, with the same plan for each."""

    checkpoint: Checkpoint
    label: RunLabel
    plan: Plan
    baseline: Plan
    swap: Plan | None
    head_from: str | None

    def run(self, job: Job) -> Run:
        model, start, name = self.plan.model, self.baseline.model, self.label.name
        start_name = start.history.run.name if start.history else model_label(start.name)
        before = measure_baseline(self.baseline, start_name, job, BASELINE_FOLDER)
        results = self.plan.measure(name, job.output, baseline=before.results)
        if self.swap:
            results += self.swap.measure(name, baseline_model=start)

        collapsed, start_collapsed = _collapsed_in_training(model.name), _collapsed_in_training(start.name)
        provenance = job.provenance(model, results) | _training_of(self.checkpoint)
        provenance["collapsed"] = collapsed
        provenance["baseline"] = {"name": start_name, **before.run.provenance["model"], "collapsed": start_collapsed}
        notes = [*(model.history.notes if model.history else ()), *model.notes, *_head_notes(self.head_from)]
        if collapsed or start_collapsed:
            notes.append("COLLAPSED: a side's own run found over twice its parent's perplexity.")
        measuring = measured_by(
            self.plan.benchmarks,
            [*self.plan.mediation, *self.plan.refitted, *(self.swap.mediation if self.swap else ())],
        )
        experiment = Experiment(identity_of(start), given=identity_of(model), **measuring)
        run = Run.of(self.label, results, provenance, untouched=before.run.metrics, notes=notes, experiment=experiment)

        comparison = compare_checkpoints(Measured(run, results), before)
        comparison.write(job.output)
        of_start = [f"Of the baseline: {note}" for note in (*start.notes, *before.run.notes) if note not in run.notes]
        return replace(run, notes=[*run.notes, *comparison.notes, *of_start])


def prepare(config: MeasureConfig, job: Job) -> Evaluation | BaselineComparison:
    """Load and check everything. A user's mistake ends here, before any work."""
    checkpoint = find_checkpoint(config.model.path, config.model.revision)
    job.require_safe_folder(*checkpoint.sources)
    store, device = open_store(config.paths.stages, reuse=config.reuse), device_of(config.trainer)
    corpus = config.corpus.name if isinstance(config, EvaluateConfig) else "none"
    label = RunLabel(job.command, model_label(checkpoint.source), "none", corpus, config.seed)
    if checkpoint.history is not None:
        label = replace(checkpoint.history.run, command=job.command)

    def plan_for(model: LanguageModel) -> Plan:
        plan = Plan.of(model, config.metric.values(), config.mediation.values(), config.data, store)
        plan = plan.with_refit(config.text, config.refit) if config.refit_head else plan
        plan.require_measures(config.tolerance)
        return plan

    if isinstance(config, MediateConfig) and config.baseline is not None:
        if not (config.metric or config.mediation or config.weight_swap):
            raise UserError("There is nothing to compare: metric and mediation are empty, and weight_swap is false.")
        model = job.load_model(config.model, device)
        baseline = job.load_model(ModelConfig(config.baseline, None, dtype=config.model.dtype), device)
        require_comparable(model, baseline)
        plan = plan_for(reading_like(model, baseline))
        swap = plan.of_weight_swap() if config.weight_swap else None
        return BaselineComparison(checkpoint, label, plan, plan.for_model(baseline), swap, config.model.parent)

    if not (config.metric or config.mediation or corpus != "none"):
        raise UserError("There is nothing to measure: metric and mediation are empty, and there is no corpus.")
    own_plan = task = classifier = None
    if config.metric or config.mediation:
        own_plan = plan_for(job.load_model(config.model, device))
    if isinstance(config, EvaluateConfig) and corpus != "none":
        classifier = load_classifier(checkpoint, device, config.model.toxic_label, config.model.activation)
        task = Task.load(config.corpus, config.paths, config.split, config.fairness.values(), config.data)
    return Evaluation(checkpoint, label, store, own_plan, task, classifier, config.model.parent)


def run(config: MeasureConfig, job: Job) -> Run:
    work = prepare(config, job)
    with job.writing(config.logger, work.label) as job:
        finished = work.run(job)
        job.log_metrics(finished.metrics, step=0)
        job.finish(finished)
    return finished


def _training_of(checkpoint: Checkpoint) -> dict[str, Any]:
    history = checkpoint.history
    return {"training": history.training} if history and history.run.stages else {}


def _not_scored_again(checkpoint: Checkpoint, job: Job) -> list[str]:
    """`evaluate` takes options from a run, but never the name of a function, so a metric from outside is left out."""
    source = run_behind(checkpoint.source) if job.command == "evaluate" else None
    return [
        f"The run's own {group} '{name}' is not scored again. To add it, name it in {group}=[...], with --config-dir."
        for group in ("metric", "fairness")
        for name in (source.provenance.get("config", {}).get(group, ()) if source else ())
        if name not in job.settings[group] and name not in config_choices(group)
    ]


def _head_notes(parent: str | None) -> list[str]:
    return [f"The encoder is scored under the language-model head of {parent}."] if parent else []


def _collapsed_in_training(source: str) -> bool:
    own = run_behind(source)
    return own is not None and is_collapsed(own)
