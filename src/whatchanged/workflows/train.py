"""The language model's metrics over the steps of training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Scope
from whatchanged.comparison.timeline import CURVES_FILE, curve_rows
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.comparison.verdicts import RULES_VERSION
from whatchanged.config import TrainConfig, model_label
from whatchanged.console import log
from whatchanged.data.corpora import load_corpus
from whatchanged.debias.stages.editing import RescalingStage
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import NotFinite, UserError
from whatchanged.integrations.lightning import CurveCallback
from whatchanged.models.classifier import Classifier, ClassifierOutline
from whatchanged.models.fingerprint import saved_beside_weights
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.saving import VARIANT, save_checkpoint
from whatchanged.models.scoring import OUTPUTS_ONLY
from whatchanged.results import Metric, Run, RunLabel, write_measurement
from whatchanged.results.checksums import digest
from whatchanged.results.documents import write_sheet
from whatchanged.results.experiment import Experiment
from whatchanged.results.history import History
from whatchanged.results.records import metrics_of
from whatchanged.store import Store, open_store
from whatchanged.store.measurements import READERS_VERSION, library_versions
from whatchanged.training.finetuning import FinetuningStage
from whatchanged.training.fitting import Setting
from whatchanged.training.module import Progress
from whatchanged.training.trainer import device_of
from whatchanged.workflows.baseline import digests_of, measure_baseline
from whatchanged.workflows.job import Job
from whatchanged.workflows.method import Method, prepare_method
from whatchanged.workflows.suites import reads_weights, weight_analyses, with_refit
from whatchanged.workflows.task import Task, joined, with_task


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


_TRAINING_SETTINGS = ("debias", "axis", "text", "swap", "pretrain", "finetune")


@dataclass(frozen=True)
class Training:
    """All that one job does, loaded and checked. Training changes the `model` in place."""

    label: RunLabel
    model: LanguageModel
    suite: Suite
    store: Store
    curves: Curves
    method: Method | None
    finetuning: FinetuningStage | None
    task: Task | None
    load_start: Callable[[], LanguageModel]  # the weight swap and the attribution need the untouched model again


@dataclass
class Trained:
    """What training has given so far, besides the model's new weights."""

    notes: list[str]
    record: dict[str, Any] = field(default_factory=lambda: {"steps": 0, "tokens": 0})
    classifier: Classifier | None = None
    steps: int = 0  # of both stages


def run(config: TrainConfig, job: Job, prepared: Training | None = None) -> Run:
    training = prepared or prepare(config, job)
    model, start = training.model, replace(training.model, hashes={})  # whose weights are hashed once, before training
    experiment = _experiment(training, start.identity())
    libraries = library_versions("training") | library_versions("measuring")
    circumstances = [job.settings | {"reuse": None}, model.device.type, libraries, RULES_VERSION, READERS_VERSION]
    key = digest([experiment, saved_beside_weights(model.model, model.tokenizer), model.chat_identity, *circumstances])
    if _may_reuse(training) and (earlier := job.finished_run(key)):
        log.info("%s already holds this run. reuse=false makes it again.", job.folder)
        return earlier
    fingerprint = start.fingerprint()
    parent = {"path": model.name, "revision": model.revision, "fingerprint": fingerprint}
    parent |= {} if model.precision == "float32" else {"dtype": model.precision}

    with job.writing(config.logger, training.label) as job:
        untouched = _measure_untouched(training, experiment.start, job)
        trained = Trained(_notes_before_training(training))
        for note in dict.fromkeys([*untouched.notes, *trained.notes]):
            log.info("%s", note)
        with _blaming_the_training(training):
            _debias(training, trained, job, fingerprint)
            _finetune(training, trained, job)
            _save(training, trained, parent, experiment, job)
            after = _measure_trained(training, trained, untouched, job)

        finished = replace(after, untouched=untouched.metrics, experiment=experiment).noting(*trained.notes)
        finished = job.stamped(finished, training.label).recording(
            data=after.provenance["data"] | trained.record.get("text", {}),
            training=trained.record,
            key=key,
            analyses=digests_of(training.suite, model),
        )
        if training.label.stages:
            comparison = compare_runs(finished, untouched)
            comparison.write(job.output)
            finished = replace(finished, notes=comparison.notes)
            job.log_metrics(finished.metrics, trained.steps)
        job.finish(finished)
    return finished


def prepare(config: TrainConfig, job: Job) -> Training:
    """Load and check everything. A user's mistake ends here, before any work."""
    data, trainer, seed = config.data, config.trainer, config.seed
    scope = Scope.of(config.axis, config.side_effects)
    task = finetuning = None
    if config.corpus.name != "none":
        corpus = load_corpus(config.corpus, config.paths, config.split, data)
        outline = ClassifierOutline.to_be_tuned(model_label(config.model.path), corpus.classes)
        task = Task.of(corpus, outline, config.fairness.values(), data, scope)
    # Weights that are trained are float32. Only an adapter is trained on bfloat16 ones, and with such products.
    wanted = replace(config.model, dtype="float32") if config.model.dtype == "auto" else config.model
    trainer = trainer | {"precision": "bf16-mixed"} if wanted.dtype == "bfloat16" else trainer
    if wanted.dtype == "bfloat16" and reads_weights(config.metric.values()):
        raise UserError("A metric reads the weights, and model.dtype=bfloat16 leaves the adapter unmerged. Use auto.")
    model = job.load_model(wanted, device_of(trainer))
    store = open_store(config.paths.stages, reuse=config.reuse)
    mediation = list(config.mediation.values())
    suite = Suite.of(model, config.metric.values(), mediation, data=data, scope=scope)
    intervals = {"pretrain": config.pretrain.evaluate_every, "finetune": config.finetune.evaluate_every}
    curves = Curves(model, suite.of_one_model, intervals)  # without the refit, which would be repeated at every point
    (suite,) = with_refit(config, suite, is_tuned=task is not None)
    with_task(suite, task).require_measures(config.tolerance, config.margin)
    load_text = partial(SourceText.load, config.text, config.swap, data)
    method = prepare_method(
        config.debias,
        model,
        load_text,
        budget=config.pretrain,
        trainer=trainer,
        seed=seed,
        data=data,
        axis=scope.axis,
    )
    if task:
        finetuning = FinetuningStage.prepare(model, task.corpus, config.finetune, trainer, seed)
    if task and (model.rescaling or (method and isinstance(method.stage, RescalingStage))):
        if not suite.benchmarks:
            raise UserError(f"There is nothing to measure: metric is empty, and {OUTPUTS_ONLY}, not a classifier.")
        log.warning("As %s, fine-tuning will give language-model scores and no classifier.", OUTPUTS_ONLY)
    if method or task:
        of_weights = weight_analyses(mediation, swap=config.weight_swap, attribution=config.attribution)
        suite = replace(
            suite, mediation=suite.mediation + Suite.of(model, [], of_weights, data=data, scope=scope).mediation
        )
    return Training(
        label=RunLabel("train", model_label(config.model.path), config.debias.name, config.corpus.name, seed),
        model=model,
        suite=suite,
        store=store,
        curves=curves,
        method=method,
        finetuning=finetuning,
        task=task,
        load_start=partial(job.load_model, replace(wanted, revision=model.revision), model.device),
    )


def _measure_untouched(training: Training, identity: str, job: Job) -> Run:
    suite, name = training.suite.of_one_model, training.label.model
    untouched = measure_baseline(training.model, suite, name, job, training.store, identity=identity)
    job.log_metrics(untouched.metrics, step=0)
    training.curves.add("untouched", 0, untouched.metrics)
    return untouched


def _debias(training: Training, trained: Trained, job: Job, start: str) -> None:
    if training.method is None:
        return
    setting = Setting(training.store, replace(training.label, corpus="none").name, job.loggers, start=start)
    watched = training.curves.watching("pretrain", setting)
    trained.record, progress, notes = training.method.run(training.model, watched, job.output)
    trained.notes += notes
    trained.steps = trained.record["steps"]
    training.curves.add_stage("pretrain", 0, progress)
    if training.finetuning and training.curves.wanted:
        debiased = measure(training.model, training.curves.suite, setting.name, store=training.store).metrics
        training.curves.add("pretrain", trained.steps, debiased)
        job.log_metrics(debiased, trained.steps)


def _finetune(training: Training, trained: Trained, job: Job) -> None:
    if training.finetuning is None:
        return
    setting = Setting(training.store, training.label.name, job.loggers, steps_before=trained.steps)
    trained.classifier, record, progress = training.finetuning.run(training.curves.watching("finetune", setting))
    training.curves.add_stage("finetune", trained.steps, progress)
    trained.record["finetune"] = record
    trained.steps += record["steps"]


def _save(training: Training, trained: Trained, parent: dict[str, Any], experiment: Experiment, job: Job) -> None:
    """Each model's folder gets the record of its training, by which a later `evaluate` knows its arm."""
    trained.record["settings"] = {key: job.settings[key] for key in _TRAINING_SETTINGS}
    trained.record["experiment"] = {
        key: vars(experiment)[key] for key in ("start", "method", "pretraining", "finetuning")
    }
    model, history = training.model, History(training.label, parent, trained.record, list(trained.notes))
    for name, saved in {"model": model, "classifier": None if model.rescaling else trained.classifier}.items():
        if saved is not None:
            save_checkpoint(saved.model, saved.tokenizer, job.output / name, history)
            if any((job.output / name).glob(f"*.{VARIANT}*")):
                trained.notes.append(
                    f"Plain from_pretrained refuses {name}/, as it would lose the method: see its README."
                )
    job.publish_models()


def _measure_trained(training: Training, trained: Trained, untouched: Run, job: Job) -> Run:
    if not training.label.stages:
        for result in untouched.results:
            write_measurement(job.output, result)
        return untouched
    name, task = training.label.name, training.task
    run = measure(
        training.model, training.suite, name, load_baseline=training.load_start, store=training.store, folder=job.output
    )
    if training.curves.wanted:
        shown = metrics_of(run.results[: len(untouched.results)])  # not those that compare it with the start
        training.curves.add("finetune" if training.finetuning else "pretrain", trained.steps, shown)
        training.curves.write(job.output)
    if task and training.model.rescaling:
        return joined([replace(run, results=[*run.results, task.not_applicable()])])
    if task and trained.classifier:
        return joined([run, task.score(trained.classifier, name, job.output, training.store)])
    return run


def _experiment(training: Training, start: str) -> Experiment:
    method, suite = training.method, training.suite
    return Experiment(
        start=start,
        method=method.identity if method else None,
        pretraining=method.pretraining if method else None,
        finetuning=training.finetuning.identity if training.finetuning else None,
        **with_task(suite, training.task).identities,
    )


def _may_reuse(training: Training) -> bool:
    """A finished run stands for this one only if its method's code has a declared version."""
    return training.store.reuse and (training.method is None or training.method.versioned)


def _notes_before_training(training: Training) -> list[str]:
    history, notes = training.model.history, []
    if history and history.run.stages:
        notes.append(f"It is {history.run.model} after {' and '.join(history.run.stages)}, seed {history.run.seed}.")
    notes = [f"Of the starting model: {note}" for note in (*notes, *(history.notes if history else ()))]
    notes += training.model.notes
    notes += training.method.stage.notes() if training.method else []
    if training.task and training.finetuning:
        notes += [*training.task.notes(), *training.finetuning.notes()]
        notes += training.task.overlap_notes(history) if history and history.run.corpus != "none" else []
    return notes


@contextmanager
def _blaming_the_training(training: Training) -> Iterator[None]:
    """A model that training has ruined still has the name of the sound one that it started from."""
    try:
        yield
    except NotFinite as error:
        if not (training.finetuning or (training.method and training.method.pretraining)):
            raise
        stage = "finetune" if training.finetuning else "pretrain"
        raise UserError(f"After training, the model's outputs are not finite. Lower {stage}.learning_rate.") from error
