"""`compare`, `evaluate` and `mediate`: measure a language model, a classifier or both, as they are.

With no baseline, benchmarks are computed afresh, so that `evaluate` is a real check of a run.
"""

from dataclasses import dataclass, replace

from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Scope
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.config import TOXICITY_CORPORA, EvaluateConfig, MeasureConfig, MediateConfig, model_label
from whatchanged.data.corpora import load_corpus
from whatchanged.errors import UserError
from whatchanged.models.classifier import Classifier, Predictor, load_classifier
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.model import Model
from whatchanged.packages import config_choices
from whatchanged.results import Run, RunLabel, run_behind
from whatchanged.results.migration import first_release_training
from whatchanged.results.run_folder import Stored
from whatchanged.store import Store, open_store
from whatchanged.training.trainer import device_of
from whatchanged.workflows.back_ends import other_back_end
from whatchanged.workflows.baseline import scores_before_training
from whatchanged.workflows.compare_command import CheckpointComparison, prepare_comparison
from whatchanged.workflows.job import Job, head_notes, is_fine_tuned, training_of
from whatchanged.workflows.suites import benchmarks_for, corpus_for, reads_weights, with_refit
from whatchanged.workflows.task import Task, joined, with_task


@dataclass(frozen=True)
class Evaluation:
    """One checkpoint: its language model with the `suite`, its classifier on the `task`, or both."""

    config: MeasureConfig
    scope: Scope
    checkpoint: Checkpoint
    label: RunLabel
    store: Store
    model: Model | None
    suite: Suite
    classifier: Classifier | None
    task: Task | None

    def run(self, job: Job) -> Run:
        runs, history, name = [], self.checkpoint.history, self.label.name
        notes = list(history.notes if history else ())
        if self.model:
            with self.model.resumable(self.store, "model"):
                runs.append(
                    measure(self.model, self.suite, name, store=self.store, folder=job.output, fresh_benchmarks=True)
                )
            notes += [*self.model.notes, *head_notes(self.config.model.parent)]
        if self.task and self.classifier:
            runs.append(self.task.score(self.classifier, name, job.output, replace(self.store, reuse=False)))
            notes += [*self.classifier.notes, *self.task.overlap_notes(history), *self.task.notes()]
        run = joined(runs).recording(**training_of(self.checkpoint))
        if self.task:
            run = run.recording(corpus=self.task.corpus.record())
        if isinstance(self.model, LanguageModel) and history and history.run.stages:
            try:
                untouched = scores_before_training(self.model, self.suite, self._benchmarks_for, job, self.store)
                run = replace(run, untouched=untouched)
            except UserError as error:
                notes.append(f"The untouched model could not be scored. {error}")
        run = job.stamped(self._as_trained(run), self.label).noting(*notes, *_not_scored_again(self.checkpoint, job))
        if start := Stored(job.output, run).baseline:
            replace(compare_runs(run, start.resampled), tables={}).write(job.output)
        return run

    def _benchmarks_for(self, model: LanguageModel) -> Suite:
        config = self.config
        suite = Suite.of(model, config.metric.values(), data=config.data, scope=self.scope)
        return with_refit(config, suite, is_tuned=is_fine_tuned(self.checkpoint))[0]

    def _as_trained(self, run: Run) -> Run:
        """A model that a run saved is known by how it was trained, so that its seeds can be pooled."""
        history, model = self.checkpoint.history, self.config.model
        if history is None or not history.run.stages or run.experiment is None:
            return run
        record = history.training
        trained = record.get("experiment") or {
            "start": history.parent["fingerprint"],
            **first_release_training(record, record.get("settings", {})),
        }
        given = None if not model.parent and model.start_token == "auto" else run.experiment.start
        return replace(run, experiment=replace(run.experiment, **trained, given=given))


def prepare(config: MeasureConfig, job: Job) -> Evaluation | CheckpointComparison:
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
    model, task, classifier, suite = None, None, None, Suite()
    if config.metric or config.mediation:
        merged = reads_weights([*config.metric.values(), *config.mediation.values()])
        model = other_back_end(checkpoint, config.model, device)
        model = model or job.load_model(config.model, device, unmerged=not merged)
        benchmarks = benchmarks_for(model, list(config.metric.values()), list(config.mediation.values()))
        if model.kind == "classifier" and (
            corpus in TOXICITY_CORPORA or (config.model.toxic_label and corpus != "none")
        ):
            model = None  # it is scored on the task, which has the benchmarks of toxicity too
        else:
            texts = None if model.kind == "language model" else corpus_for(model, config)
            suite = Suite.of(model, benchmarks, config.mediation.values(), data=config.data, scope=scope, corpus=texts)
            suite.require_one_model()
            (suite,) = with_refit(config, suite, is_tuned=is_fine_tuned(checkpoint))
    if isinstance(config, EvaluateConfig) and corpus != "none" and (model is None or model.kind == "language model"):
        labelled, wanted = load_corpus(config.corpus, config.paths, config.split, config.data), config.model
        of_toxicity = labelled.task == "toxicity"
        classifier = load_classifier(checkpoint, device, wanted.toxic_label, wanted.activation, of_toxicity=of_toxicity)
        task = Task.of(labelled, Predictor.of(classifier).outline, config.fairness.values(), config.data, scope)
    if model:
        with_task(suite, task).require_measures(config.tolerance, config.margin)
    return Evaluation(config, scope, checkpoint, label, store, model, suite, classifier, task)


def run(config: MeasureConfig, job: Job, prepared: Evaluation | CheckpointComparison | None = None) -> Run:
    work = prepared or prepare(config, job)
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
