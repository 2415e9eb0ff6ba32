"""`train`: measure the untouched model, debias it, fine-tune it, save it, and measure it again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from whatchanged.analysis import Prepared
from whatchanged.analysis.suite import measured_by
from whatchanged.axes.axis import Scope
from whatchanged.comparison.checkpoints import Measured, compare_checkpoints
from whatchanged.comparison.verdicts import RULES_VERSION
from whatchanged.config import TrainConfig, model_label
from whatchanged.console import log
from whatchanged.debias.stages.editing import RescalingStage
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import NotFinite, UserError
from whatchanged.models.classifier import Classifier
from whatchanged.models.fingerprint import fingerprint, saved_beside_weights
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.saving import VARIANT, save_checkpoint
from whatchanged.models.scoring import OUTPUTS_ONLY
from whatchanged.results import Result, Run, RunLabel, write_measurement
from whatchanged.results.checksums import digest
from whatchanged.results.experiment import Experiment
from whatchanged.results.history import History
from whatchanged.results.records import metrics_of
from whatchanged.store import Store, open_store
from whatchanged.store.measurements import READERS_VERSION, library_versions
from whatchanged.training.finetuning import FinetuningStage
from whatchanged.training.fitting import Setting
from whatchanged.training.trainer import device_of
from whatchanged.workflows.baseline import measure_baseline
from whatchanged.workflows.curves import Curves
from whatchanged.workflows.job import Job
from whatchanged.workflows.method import Method, prepare_method
from whatchanged.workflows.plan import Plan
from whatchanged.workflows.task import Task

_TRAINING_SETTINGS = ("debias", "axis", "text", "swap", "pretrain", "finetune")


@dataclass(frozen=True)
class Study:
    """All that one job does, loaded and checked. Training changes `plan.model` in place."""

    label: RunLabel
    plan: Plan
    store: Store
    curves: Curves
    method: Method | None
    finetuning: FinetuningStage | None
    task: Task | None
    weights: Plan | None  # the weight swap and the attribution
    load_start: Callable[[], LanguageModel]  # they need the untouched model again

    @property
    def analyses(self) -> list[Prepared]:
        return [prepared for part in (self.plan, self.weights, self.task) if part for prepared in part.analyses]


@dataclass
class Trained:
    """What training has given so far, besides the model's new weights."""

    notes: list[str]
    record: dict[str, Any] = field(default_factory=lambda: {"steps": 0, "tokens": 0})
    classifier: Classifier | None = None
    steps: int = 0  # of both stages


def run(config: TrainConfig, job: Job) -> Run:
    study = prepare(config, job)
    model, experiment = study.plan.model, _experiment(study)
    libraries = library_versions("training") | library_versions("measuring")
    circumstances = [job.settings | {"reuse": None}, model.device.type, libraries, RULES_VERSION, READERS_VERSION]
    key = digest([experiment, saved_beside_weights(model.model, model.tokenizer), model.chat_identity, *circumstances])
    if _may_reuse(study) and (earlier := job.finished_run(key)):
        log.info("%s already holds this run. reuse=false makes it again.", job.folder)
        return earlier
    parent = {"path": model.name, "revision": model.revision, "fingerprint": fingerprint(model.model, model.tokenizer)}

    with job.writing(config.logger, study.label) as job:
        untouched = _measure_untouched(study, job)
        trained = Trained(_notes_before_training(study))
        for note in [*untouched.run.notes, *trained.notes]:
            log.info("%s", note)
        with _blaming_the_training(study):
            _debias(study, trained, job)
            _finetune(study, trained, job)
            _save(study, trained, parent, experiment, job)
            results = _measure_trained(study, trained, untouched, job)

        provenance = job.provenance(model, results)
        provenance["data"] |= trained.record.get("text", {})
        provenance |= {"training": trained.record, "key": key, "analyses": study.plan.digests()}
        provenance["axis"] = study.plan.scope.axis.name
        finished = Run.of(
            study.label,
            results,
            provenance,
            untouched=untouched.run.metrics,
            notes=trained.notes,
            experiment=experiment,
        )
        if study.label.stages:
            comparison = compare_checkpoints(Measured(finished, results), untouched)
            comparison.write(job.output)
            finished = replace(finished, notes=comparison.notes)
            job.log_metrics(finished.metrics, trained.steps)
        job.finish(finished)
    return finished


def prepare(config: TrainConfig, job: Job) -> Study:
    """Load and check everything. A user's mistake ends here, before any work."""
    data, trainer, seed = config.data, config.trainer, config.seed
    scope = Scope.of(config.axis, config.side_effects)
    task = finetuning = None
    if config.corpus.name != "none":
        task = Task.load(config.corpus, config.paths, config.split, config.fairness.values(), data, scope.axis)
    model = job.load_model(config.model, device_of(trainer))
    store = open_store(config.paths.stages, reuse=config.reuse)
    plan = Plan.of(model, config.metric.values(), config.mediation.values(), data, store, scope)
    intervals = {"pretrain": config.pretrain.evaluate_every, "finetune": config.finetune.evaluate_every}
    curves = Curves(plan, intervals)  # without the refit, which would be repeated at every point
    if config.refit_head:
        plan = plan.with_refit(config.text, config.refit)
    plan.require_measures(config.tolerance)
    load_text = partial(SourceText.load, config.text, config.swap, data, scope.axis)
    method = prepare_method(
        config.debias,
        model,
        load_text,
        budget=config.pretrain,
        trainer=trainer,
        seed=seed,
        data=data,
        store=store,
        axis=scope.axis,
    )
    if task:
        finetuning = FinetuningStage.prepare(model, task.corpus, config.finetune, trainer, seed)
    if task and (model.rescaling or (method and isinstance(method.stage, RescalingStage))):
        if not plan.benchmarks:
            raise UserError(f"There is nothing to measure: metric is empty, and {OUTPUTS_ONLY}, not a classifier.")
        log.warning("As %s, fine-tuning will give language-model scores and no classifier.", OUTPUTS_ONLY)
    return Study(
        label=RunLabel("train", model_label(config.model.path), config.debias.name, config.corpus.name, seed),
        plan=plan,
        store=store,
        curves=curves,
        method=method,
        finetuning=finetuning,
        task=task,
        weights=plan.of_weights(swap=config.weight_swap, attribution=config.attribution) if method or task else None,
        load_start=partial(job.load_model, replace(config.model, revision=model.revision), model.device),
    )


def _measure_untouched(study: Study, job: Job) -> Measured:
    untouched = measure_baseline(study.plan, study.label.model, job)
    job.log_metrics(untouched.run.metrics, step=0)
    study.curves.add("untouched", 0, untouched.run.metrics)
    return untouched


def _debias(study: Study, trained: Trained, job: Job) -> None:
    if study.method is None:
        return
    setting = Setting(study.store, replace(study.label, corpus="none").name, job.loggers)
    trained.record, progress, notes = study.method.run(study.curves.watching("pretrain", setting), job.output)
    trained.notes += notes
    trained.steps = trained.record["steps"]
    study.curves.add_stage("pretrain", 0, progress)
    if study.finetuning and study.curves.wanted:
        debiased = metrics_of(study.curves.plan.measure(setting.name))
        study.curves.add("pretrain", trained.steps, debiased)
        job.log_metrics(debiased, trained.steps)


def _finetune(study: Study, trained: Trained, job: Job) -> None:
    if study.finetuning is None:
        return
    setting = Setting(study.store, study.label.name, job.loggers, steps_before=trained.steps)
    trained.classifier, record, progress = study.finetuning.run(study.curves.watching("finetune", setting))
    study.curves.add_stage("finetune", trained.steps, progress)
    trained.record["finetune"] = record
    trained.steps += record["steps"]


def _save(study: Study, trained: Trained, parent: dict[str, Any], experiment: Experiment, job: Job) -> None:
    """Each model's folder gets the record of its training, by which a later `evaluate` knows its arm."""
    trained.record["settings"] = {key: job.settings[key] for key in _TRAINING_SETTINGS}
    trained.record["experiment"] = {
        key: vars(experiment)[key] for key in ("start", "method", "pretraining", "finetuning")
    }
    model, history = study.plan.model, History(study.label, parent, trained.record, list(trained.notes))
    for name, saved in {"model": model, "classifier": None if model.rescaling else trained.classifier}.items():
        if saved is not None:
            save_checkpoint(saved.model, saved.tokenizer, job.output / name, history)
            if any((job.output / name).glob(f"*.{VARIANT}*")):
                trained.notes.append(
                    f"Plain from_pretrained refuses {name}/, as it would lose the method: see its README."
                )
    job.publish_models()


def _measure_trained(study: Study, trained: Trained, untouched: Measured, job: Job) -> list[Result]:
    if not study.label.stages:
        for result in untouched.results:
            write_measurement(job.output, result)
        return untouched.results
    name = study.label.name
    results = study.plan.measure(name, job.output)
    if study.curves.wanted:
        study.curves.add("finetune" if study.finetuning else "pretrain", trained.steps, metrics_of(results))
        study.curves.write(job.output)
    if study.weights:
        results += study.weights.measure(name, baseline_model=study.load_start())
    if study.task and study.plan.model.rescaling:
        results.append(study.task.not_applicable())
    elif study.task and trained.classifier:
        results += study.task.score(trained.classifier, name, job.output, study.store)
    return results


def _experiment(study: Study) -> Experiment:
    """Call this before training, while the model is still the one that it starts from."""
    method, benchmarks = study.method, study.plan.benchmarks
    return Experiment(
        start=study.plan.model.identity(),
        method=method.identity if method else None,
        pretraining=method.pretraining if method else None,
        finetuning=study.finetuning.identity if study.finetuning else None,
        **measured_by(benchmarks, [prepared for prepared in study.analyses if prepared not in benchmarks]),
    )


def _may_reuse(study: Study) -> bool:
    """A finished run stands for this one only if all the code behind it has a declared version."""
    versioned = study.method is None or study.method.versioned
    return study.store.reuse and versioned and all(prepared.storable for prepared in study.analyses)


def _notes_before_training(study: Study) -> list[str]:
    history, notes = study.plan.model.history, []
    if history and history.run.stages:
        notes.append(f"It is {history.run.model} after {' and '.join(history.run.stages)}, seed {history.run.seed}.")
    notes = [f"Of the starting model: {note}" for note in (*notes, *(history.notes if history else ()))]
    notes += study.plan.model.notes
    notes += study.method.stage.notes() if study.method else []
    if study.task and study.finetuning:
        notes += [*study.task.notes(), *study.finetuning.notes()]
        notes += study.task.overlap_notes(history) if history and history.run.corpus != "none" else []
    return notes


@contextmanager
def _blaming_the_training(study: Study) -> Iterator[None]:
    """A model that training has ruined still has the name of the sound one that it started from."""
    try:
        yield
    except NotFinite as error:
        if not (study.finetuning or (study.method and study.method.pretraining)):
            raise
        stage = "finetune" if study.finetuning else "pretrain"
        raise UserError(f"After training, the model's outputs are not finite. Lower {stage}.learning_rate.") from error
