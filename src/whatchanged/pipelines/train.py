"""`train`: measure the untouched model, debias it, fine-tune it, save it, and measure it again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from whatchanged.benchmarks.suite import metrics_of, unscored_of
from whatchanged.config import TrainConfig, model_label
from whatchanged.console import log
from whatchanged.errors import Damaged, NotFinite, UserError
from whatchanged.models.classifier import Classifier
from whatchanged.models.edit_files import VARIANT
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.loading import load_quietly
from whatchanged.models.rescaled import OUTPUTS_ONLY
from whatchanged.models.saving import save_checkpoint
from whatchanged.pipelines.baseline import measure_baseline, plan_swap, swap_weights
from whatchanged.pipelines.curves import Curves, watching
from whatchanged.pipelines.job import Job, notes_of
from whatchanged.pipelines.method import Method, prepare_method
from whatchanged.pipelines.plan import Plan, Planned, make_plan
from whatchanged.pipelines.reporting import finish_run
from whatchanged.pipelines.task import Task, make_task
from whatchanged.results import Result, Run, RunLabel, run_behind, write_measurement
from whatchanged.results.history import History
from whatchanged.results.ownership import REPORT_OUTPUTS, checked_file, read_listing
from whatchanged.store.keys import digest
from whatchanged.training.debiasing_stage import DebiasingStage
from whatchanged.training.finetuning_stage import FinetuningStage
from whatchanged.training.fitting import Setting
from whatchanged.training.loggers import log_metrics


@dataclass(frozen=True)
class Study:
    plan: Plan
    task: Task | None
    debiasing: Method | None
    finetuning: FinetuningStage | None
    swap: Planned | None

    def notes(self) -> list[str]:
        own = [note for part in (self.debiasing, self.task, self.finetuning) if part for note in part.notes()]
        history = self.plan.model.history
        overlap = self.task.overlap_notes(history) if self.task and history and history.run.corpus != "none" else []
        return [*_inherited_notes(history), *self.plan.model.notes, *own, *overlap]

    def key(self, job: Job, starting_model: str) -> str:
        """Of the whole run: its settings, and the content of all that they name."""
        stages = [stage.ingredients() for stage in (self.debiasing, self.finetuning) if stage]
        analyses = [each.ingredients for each in (*self.plan.everything, self.task, self.swap) if each]
        return digest([job.settings | {"reuse": None}, starting_model, self.plan.model.rescaling, stages, analyses])


def prepare(config: TrainConfig, job: Job) -> Study:
    """Load and check everything. A user's mistake ends here, before any work."""
    task = make_task(config)
    plan = make_plan(config, job)
    debiasing = prepare_method(config, plan)
    finetuning = FinetuningStage.prepare(plan.model, task.corpus, config) if task else None
    if task and (plan.model.rescaling or (debiasing and debiasing.rescales)):
        if not plan.benchmarks:
            raise UserError(f"There is nothing to measure: metric is empty, and {OUTPUTS_ONLY}, not a classifier.")
        log.warning("As %s, fine-tuning will give language-model scores and no classifier.", OUTPUTS_ONLY)
    swap = plan_swap(plan.model, config) if config.weight_swap and (debiasing or finetuning) else None
    return Study(plan, task, debiasing, finetuning, swap)


def run(config: TrainConfig, job: Job) -> Run:
    study = prepare(config, job)
    plan, model, notes = study.plan, study.plan.model, study.notes()
    parent = {"path": model.name, "revision": model.revision, "fingerprint": fingerprint(model.model, model.tokenizer)}
    key = study.key(job, str(parent["fingerprint"]))
    label = RunLabel("train", model_label(config.model.path), config.debias.name, config.corpus.name, config.seed)
    if config.reuse and (earlier := _finished(job, key)):
        log.info("%s already holds this run. reuse=false makes it again.", job.folder)
        return earlier
    with job.writing(config.logger, label) as (job, loggers), ExitStack() as after_baseline:
        baseline, curves = measure_baseline(plan, label.model, job), Curves()
        after_baseline.enter_context(_blaming_the_training(study))
        untouched = baseline.run
        log_metrics(loggers, untouched.metrics, step=0)
        curves.add("untouched", 0, untouched.metrics)
        for note in [*untouched.notes, *notes]:
            log.info("%s", note)
        training, classifier, more = _train(study, config, job, label, Setting(plan.store, loggers=loggers), curves)
        notes += more
        stages = ("debias", "text", "swap", "pretrain", "finetune")
        training["settings"] = {key: job.settings[key] for key in stages}  # so that later runs know its arm

        history = History(label, parent, training, notes)
        for name, trained in {"model": model, "classifier": None if model.rescaling else classifier}.items():
            if trained is not None:
                save_checkpoint(trained.model, trained.tokenizer, job.output / name, history)
                if next((job.output / name).glob(f"*.{VARIANT}*"), None):
                    notes = [
                        *notes,
                        f"Plain from_pretrained refuses {name}/, as it would lose the method: see its README.",
                    ]
        job.publish_models()

        if label.stages:
            results = plan.measure(job.output, label.name)
            swap = _swap(study, config, label)
            notes += baseline.compare(results, swap, job)
        else:
            results, swap = list(baseline.results), []
            for result in results:
                write_measurement(job.output, result)
        steps = training["steps"] + training.get("finetune", {}).get("steps", 0)
        if label.stages and (config.pretrain.evaluate_every or config.finetune.evaluate_every):
            curves.add("finetune" if classifier else "pretrain", steps, metrics_of(results))
            curves.write(job.output)
        results += swap
        if study.task and model.rescaling:
            results.append(study.task.not_applicable())
        elif study.task and classifier:
            results += study.task.score(classifier, job.output, plan.store, label.name)
        log_metrics(loggers, metrics_of(results) if label.stages else {}, steps)
        provenance = job.provenance(model, [*(each.checksums for each in results), training.get("text", {})])
        provenance |= {"training": training, "key": key, "analyses": plan.digests()}
        notes = list(dict.fromkeys([*notes, *notes_of(results)]))
        finished = Run(label, metrics_of(results), provenance, untouched.metrics, notes, unscored_of(results))
        finish_run(job, finished, loggers)
    return finished


def _train(
    study: Study, config: TrainConfig, job: Job, label: RunLabel, setting: Setting, curves: Curves
) -> tuple[dict[str, Any], Classifier | None, list[str]]:
    """The record of the training, which changes the model in place; the classifier if there is one; and notes."""
    notes: list[str] = []
    training: dict[str, Any] = {"steps": 0, "tokens": 0}
    if study.debiasing:
        setting = replace(setting, name=replace(label, corpus="none").name)
        training, progress, notes = study.debiasing.run(watching(setting, study.plan, config.pretrain), job.output)
        curves.add_stage("pretrain", 0, progress)
    if not study.finetuning:
        return training, None, notes
    if study.debiasing and (config.pretrain.evaluate_every or config.finetune.evaluate_every):
        debiased = metrics_of(study.plan.measure(None, setting.name))
        curves.add("pretrain", training["steps"], debiased)
        log_metrics(setting.loggers, debiased, training["steps"])
    setting = replace(setting, name=label.name, steps_before=training["steps"])
    classifier, record, progress = study.finetuning.run(watching(setting, study.plan, config.finetune))
    curves.add_stage("finetune", training["steps"], progress)
    return training | {"finetune": record}, classifier, notes


def _swap(study: Study, config: TrainConfig, label: RunLabel) -> list[Result]:
    """Training has changed the model in place, so the one that it started from is loaded again."""
    if study.swap is None:
        return []
    plan, wanted = study.plan, config.model
    start = load_quietly(wanted.path, revision=plan.model.revision, device=plan.model.device, parent=wanted.parent)
    return swap_weights(study.swap, plan, replace(plan, model=start), label.name)


@contextmanager
def _blaming_the_training(study: Study) -> Iterator[None]:
    """Training changes the model in place, and it keeps the name of the sound one that it started from."""
    try:
        yield
    except NotFinite as error:
        trains = study.debiasing is not None and isinstance(study.debiasing.stage, DebiasingStage)
        if not (trains or study.finetuning):
            raise
        stage = "finetune" if study.finetuning else "pretrain"
        raise UserError(f"After training, the model's outputs are not finite. Lower {stage}.learning_rate.") from error


def _finished(job: Job, key: str) -> Run | None:
    """The run in the job's folder, if it is this one and all its results and models are intact."""
    listing = read_listing(job.folder)
    try:
        earlier = run_behind(str(job.folder))
        if listing is None or earlier is None or earlier.provenance.get("key") != key:
            return None
        needed = (name for name in listing.files if name.partition("/")[0] not in (*REPORT_OUTPUTS, "logs"))
        whole = all(checked_file(job.folder, name) for name in needed if not name.endswith("README.md"))
    except Damaged as error:
        log.warning("%s is damaged, so the run is made again.", error.file)
        return None
    return earlier if whole else None


def _inherited_notes(history: History | None) -> list[str]:
    if history is None:
        return []
    label = history.run
    trained = [f"It is {label.model} after {' and '.join(label.stages)}, seed {label.seed}."] if label.stages else []
    return [f"Of the starting model: {note}" for note in (*trained, *history.notes)]
