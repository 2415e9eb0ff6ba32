"""`compare`, `evaluate` and `mediate`: measure a language model, a classifier or both, as they are.

With no baseline, benchmarks are computed afresh, so that `evaluate` is a real check of a run.
"""

from dataclasses import dataclass, replace

from whatchanged.analysis.suite import measured_by
from whatchanged.axes.axis import Scope
from whatchanged.comparison.checkpoints import compare_runs
from whatchanged.config import EvaluateConfig, MeasureConfig, MediateConfig, model_label
from whatchanged.errors import UserError
from whatchanged.models.classifier import Classifier, load_classifier
from whatchanged.models.loading.checkpoints import Checkpoint, find_checkpoint
from whatchanged.packages import config_choices
from whatchanged.results import Metric, Result, Run, RunLabel, run_behind
from whatchanged.results.experiment import Experiment
from whatchanged.results.migration import first_release_training
from whatchanged.results.run_folder import Stored
from whatchanged.store import Store, open_store
from whatchanged.training.trainer import device_of
from whatchanged.workflows.against_baseline import BaselineComparison, prepare_comparison
from whatchanged.workflows.baseline import scores_before_training
from whatchanged.workflows.job import Job, head_notes, training_of
from whatchanged.workflows.plan import Plan
from whatchanged.workflows.task import Task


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
        notes, more = list(history.notes if history else ()), training_of(self.checkpoint)
        if plan:
            results += plan.measure(self.label.name, job.output, fresh_benchmarks=True)
            more["axis"] = plan.scope.axis.name
            notes += [*plan.model.notes, *head_notes(self.head_from)]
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
        provenance, experiment = job.provenance(measured, results) | more, self._experiment(measured.identity(), job)
        notes += _not_scored_again(self.checkpoint, job)
        run = Run.of(self.label, results, provenance, untouched=untouched, notes=notes, experiment=experiment)
        if start := Stored(job.output, run).baseline:
            compare_runs(run, start.resampled)[1].write(job.output, run.notes)
        return run

    def _experiment(self, identity: str, job: Job) -> Experiment:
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
        as_saved = not self.head_from and job.settings["model"]["start_token"] == "auto"
        return Experiment(**trained, given=None if as_saved else identity, **measuring)


def prepare(config: MeasureConfig, job: Job) -> Evaluation | BaselineComparison:
    """Load and check everything. A user's mistake ends here, before any work."""
    if isinstance(config, MediateConfig) and config.baseline is not None:
        return prepare_comparison(config, job)
    scope = Scope.of(config.axis, config.side_effects)
    checkpoint = find_checkpoint(config.model.path, config.model.revision)
    job.require_safe_folder(*checkpoint.sources)
    store, device = open_store(config.paths.stages, reuse=config.reuse), device_of(config.trainer)
    corpus = config.corpus.name if isinstance(config, EvaluateConfig) else "none"
    name = checkpoint.name if "@" in config.model.path else checkpoint.source  # model.revision is named as a setting
    label = RunLabel(job.command, model_label(name), "none", corpus, config.seed)
    if checkpoint.history is not None:
        label = replace(checkpoint.history.run, command=job.command)

    if not (config.metric or config.mediation or corpus != "none"):
        raise UserError("There is nothing to measure: metric and mediation are empty, and there is no corpus.")
    own_plan = task = classifier = None
    if config.metric or config.mediation:
        model = job.load_model(config.model, device)
        own_plan = Plan.of(model, config.metric.values(), config.mediation.values(), config.data, store, scope)
        own_plan = own_plan.with_refit(config.text, config.refit) if config.refit_head else own_plan
        own_plan.require_measures(config.tolerance)
    if isinstance(config, EvaluateConfig) and corpus != "none":
        classifier = load_classifier(checkpoint, device, config.model.toxic_label, config.model.activation)
        task = Task.load(config.corpus, config.paths, config.split, config.fairness.values(), config.data, scope.axis)
    return Evaluation(checkpoint, label, store, own_plan, task, classifier, config.model.parent)


def run(config: MeasureConfig, job: Job) -> Run:
    work = prepare(config, job)
    with job.writing(config.logger, work.label) as job:
        finished = work.run(job)
        job.log_metrics(finished.metrics, step=0)
        job.finish(finished)
    return finished


def _not_scored_again(checkpoint: Checkpoint, job: Job) -> list[str]:
    """`evaluate` takes options from a run, but never the name of a function, so a metric from outside is left out."""
    source = run_behind(checkpoint.source) if job.command == "evaluate" else None
    return [
        f"The run's own {group} '{name}' is not scored again. To add it, name it in {group}=[...], with --config-dir."
        for group in ("metric", "fairness")
        for name in (source.provenance.get("config", {}).get(group, ()) if source else ())
        if name not in job.settings[group] and name not in config_choices(group)
    ]
