"""The command `compare`: a checkpoint against its baseline, with the curve over a folder of checkpoints."""

import gc
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from whatchanged.analysis.contract import Wanted
from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Scope
from whatchanged.comparison.damage import is_collapsed
from whatchanged.comparison.timeline import CHECKPOINTS_FILE, CURVES_FILE, checkpoint_row, curve_rows
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.config import CompareConfig, MediateConfig, ModelConfig, model_label
from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.models.compatibility import on_equal_terms, read_alike, reading_like
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.loading.language_models import unmerged_base, unread_model, with_adapter
from whatchanged.models.loading.series import FINAL, Saved, own_config, saved_in
from whatchanged.models.model import Model
from whatchanged.models.outline import ModelOutline
from whatchanged.results import Run, RunLabel, run_behind
from whatchanged.results.documents import write_sheet
from whatchanged.results.history import read_history
from whatchanged.results.ownership import BASELINE_FOLDER
from whatchanged.store import Store, open_store
from whatchanged.training.trainer import device_of
from whatchanged.workflows.back_ends import is_classifier, other_back_end
from whatchanged.workflows.baseline import measure_baseline
from whatchanged.workflows.job import Job, head_notes, is_fine_tuned, read_model, training_of
from whatchanged.workflows.suites import (
    benchmarks_for,
    corpus_for,
    reads_weights,
    suit_a_classifier,
    weight_analyses,
    with_refit,
)


@dataclass(frozen=True)
class Series:
    """`last` gets the verdict. `earlier` are the other points of the curve, and `notes` name what is left out."""

    last: Saved
    earlier: list[Saved]
    notes: list[str] = field(default_factory=list)


def find_series(config: MediateConfig) -> Series | None:
    """None unless `compare` is given a folder that holds `checkpoint-N` folders."""
    folder = Path(config.model.path).expanduser()
    if not isinstance(config, CompareConfig) or read_history(folder / "model"):
        return None
    saved = saved_in(folder)
    if all(each.name == FINAL for each in saved):
        return None
    whole, newest = [each for each in saved if not each.flaw], saved[-1]
    if newest.flaw and (config.gate or not whole):  # a gate must not pass on another model than the one that ships
        other = f", or name {whole[-1].folder}" if whole else ""
        raise UserError(
            f"The newest model, {newest.folder}, is not whole: {newest.flaw}. Wait until it is saved{other}."
        )
    shown = saved if config.curve else saved[saved.index(whole[-1]) :]
    notes = [f"{each.folder} is left out: {each.flaw}." for each in shown if each.flaw]
    return Series(whole[-1], whole[:-1] if config.curve else [], notes)


def write_curve(folder: Path, points: Sequence[tuple[Saved, Run]], baseline: Run) -> None:
    """Each checkpoint is set against the baseline on its own, as if it were the only one."""
    rows, verdicts = curve_rows(0, "baseline", baseline.metrics), []
    for saved, run in points:
        found = compare_runs(run, baseline)
        rows += curve_rows(saved.step, saved.name, run.metrics, found.metrics)
        verdicts.append(checkpoint_row(saved.step, saved.name, found))
    write_sheet(folder / CURVES_FILE, rows)
    write_sheet(folder / CHECKPOINTS_FILE, verdicts)


@dataclass(eq=False)
class _OneAtATime:
    """Holds one set of weights, and frees it before it reads another. Its callers must keep no reference to it.

    An adapter shares its base's weights, unless it is to be `merged`. A server is connected to once, and is kept.
    `judged` is the model that gets the verdict, and `classifiers` says that both sides are to be read as such.
    """

    job: Job
    device: torch.device
    merged: bool
    judged: Checkpoint
    classifiers: bool = False
    _others: dict[tuple[Checkpoint, bool], Model | None] = field(default_factory=dict, repr=False)
    _key: object = None
    _held: LanguageModel | None = field(default=None, repr=False)
    _adapted: dict[Checkpoint, LanguageModel | None] = field(default_factory=dict, repr=False)  # the latest

    def load(self, wanted: ModelConfig, fallback: Checkpoint | None = None) -> Model:
        """A model with no tokenizer files takes the `fallback`'s. The baseline is loaded without one."""
        checkpoint = replace(find_checkpoint(wanted.path, wanted.revision), fallback=fallback)
        if other := self._other(checkpoint, wanted):
            return other
        checkpoint = checkpoint if fallback else checkpoint.as_baseline_of(self.judged)
        if not self.merged and checkpoint not in self._adapted and (base := unmerged_base(checkpoint, wanted.parent)):
            self._adapted = {checkpoint: with_adapter(self._weights(base, wanted), checkpoint)}
        return self.job.as_wanted(self._adapted.get(checkpoint) or self._weights(checkpoint, wanted), wanted)

    def outline(self, wanted: ModelConfig, fallback: Checkpoint) -> Model:
        """For a model that is measured later. Its weights are not read now, if that can be helped."""
        checkpoint = replace(find_checkpoint(wanted.path, wanted.revision), fallback=fallback)
        if other := self._other(checkpoint, wanted):
            return other.outline
        unread = None if self.merged or wanted.parent else unread_model(checkpoint, self.device, wanted.dtype)
        return (self.job.as_wanted(unread, wanted) if unread else self.load(wanted, fallback)).outline

    def _other(self, checkpoint: Checkpoint, wanted: ModelConfig) -> Model | None:
        if (key := (checkpoint, is_baseline := checkpoint.fallback is None)) not in self._others:
            self._free_others()
            judged = self.judged if is_baseline else None
            self._others[key] = other_back_end(checkpoint, wanted, self.device, judged, classifiers=self.classifiers)
        return self._others[key]

    def _weights(self, checkpoint: Checkpoint, wanted: ModelConfig) -> LanguageModel:
        def key() -> object:  # a Hub model's commit is known once it has been fetched
            return checkpoint.source, checkpoint.commit, wanted.parent

        if self._held is None or key() != self._key:
            self.free()
            log.info("Loading %s.", checkpoint.name)
            self._held, self._key = replace(read_model(wanted, self.device, checkpoint), hashes={}), key()
        return self._held

    def _free_others(self) -> None:
        self._others = {key: other for key, other in self._others.items() if other is None or key[0].is_served}

    def free(self) -> None:
        self._free_others()
        if self._held is None:
            return
        weights = [weakref.ref(weight) for weight in self._held.model.parameters()]
        self._held, self._adapted = None, {}
        if any(weight() is not None for weight in weights):  # hooks and adapters leave cycles
            gc.collect()


@dataclass(frozen=True)
class CheckpointComparison:
    """A checkpoint and its baseline, loaded and checked. Each pair has the model's first, and then the baseline's.

    With a `series`, the model is its last checkpoint.
    """

    config: MediateConfig
    scope: Scope
    label: RunLabel
    baseline_name: str
    wanted: tuple[ModelConfig, ModelConfig]
    checkpoints: tuple[Checkpoint, Checkpoint]
    outlines: tuple[Model, Model]
    suites: list[Suite]
    series: Series | None
    store: Store
    models: _OneAtATime

    def run(self, job: Job) -> Run:
        with self.outlines[0].resumable(self.store, "model"), self.outlines[1].resumable(self.store, "baseline"):
            before = self._measure_baseline(job)
            after = self._measure_model(job, before)
        comparison = compare_runs(after, before)
        comparison.write(job.output)  # now, so that a failure on the curve leaves it
        if self.series and self.series.earlier and (of_curve := self._measure_curve(job, self.series, after, before)):
            comparison = replace(comparison, notes=[*comparison.notes, *of_curve])
            comparison.write(job.output)
        self.models.free()
        return replace(after, notes=comparison.notes)

    def _load(self, wanted: ModelConfig) -> Model:
        baseline = self.outlines[1]
        model = on_equal_terms(reading_like(self.models.load(wanted, self.checkpoints[1]), baseline), baseline)
        if isinstance(model, ModelOutline) and model.precision != getattr(baseline, "precision", model.precision):
            raise UserError("It is not in half precision, as the others are. Use model.dtype=float32.")
        return model

    def _measure_baseline(self, job: Job) -> Run:
        model, history = on_equal_terms(self.models.load(self.wanted[1]), self.outlines[0]), self.checkpoints[1].history
        run = measure_baseline(model, self.suites[1], self.baseline_name, job, self.store, BASELINE_FOLDER)
        return run.noting(*(history.notes if history else ()))

    def _measure_model(self, job: Job, before: Run) -> Run:
        model, name = self._load(self.wanted[0]), self.label.name
        log.info("Measuring %s.", name)

        def load() -> LanguageModel:
            wanted, baseline = self.wanted[1], self.checkpoints[1].as_baseline_of(self.checkpoints[0])
            return on_equal_terms(job.as_wanted(read_model(wanted, model.device, baseline), wanted), model)

        run = measure(
            model, self.suites[0], name, baseline=before, load_baseline=load, store=self.store, folder=job.output
        )

        collapsed = [model.kind == "language model" and _collapsed_in_training(side) for side in self.checkpoints]
        history = self.checkpoints[0].history
        notes = [*(history.notes if history else ()), *model.notes, *head_notes(self.wanted[0].parent)]
        if any(collapsed):
            notes.append("COLLAPSED: a side's own run found over twice its parent's perplexity.")
        of_baseline = run.provenance["baseline"] | {"collapsed": collapsed[1]}
        run = run.recording(**training_of(self.checkpoints[0]), collapsed=collapsed[0], baseline=of_baseline)
        return job.stamped(run, self.label).noting(*notes)

    def _measure_curve(self, job: Job, series: Series, after: Run, before: Run) -> list[str]:
        """Returns notes. An earlier checkpoint that cannot be measured is left out, and does not cost the verdict."""
        points, notes = [], []
        for number, saved in enumerate(series.earlier, 1):
            log.info("Measuring %s, %d of %d earlier checkpoints.", saved.name, number, len(series.earlier))
            try:
                points.append((saved, replace(self._measure_point(saved, before), provenance=after.provenance)))
            except UserError as error:
                notes.append(f"{saved.name} is left out of the curve. {' '.join(str(error).split())}")
        # The `Trainer` saves a checkpoint at its last step too, which the final model then repeats.
        last = series.last.step, _weights_of(after)
        points = [(saved, run) for saved, run in points if (saved.step, _weights_of(run)) != last]
        write_curve(job.output, [*points, (series.last, after)], before)
        return notes

    def _measure_point(self, saved: Saved, before: Run) -> Run:
        """The benchmarks alone, on the items that the baseline and the last checkpoint were scored on."""
        model, config = self._load(replace(self.wanted[0], path=str(own_config(saved.folder)))), self.config
        suite, of_baseline = replace(self.suites[0], mediation=[]).of_one_model, self.suites[1]
        if not read_alike(model, self.outlines[0]):
            benchmarks, corpus = benchmarks_for(model, list(config.metric.values())), corpus_for(model, config)
            pair = Suite.pair(model, self.outlines[1], benchmarks, data=config.data, scope=self.scope, corpus=corpus)
            suite, again = with_refit(
                config, pair[0].of_one_model, pair[1], is_tuned=is_fine_tuned(self.checkpoints[0])
            )
            if again.identities["benchmarks"] != of_baseline.identities["benchmarks"]:
                raise UserError("Its tokenizer reads the benchmarks otherwise than the last checkpoint's.")
        scored = zip(of_baseline.analyses, before.results, strict=True)
        results = [result for prepared, result in scored if prepared not in of_baseline.mediation]
        return measure(model, suite, saved.name, baseline=replace(before, results=results), store=self.store)


def prepare_comparison(config: MediateConfig, job: Job) -> CheckpointComparison:
    """Each side is opened in turn, so a mistake in either ends here. The baseline stays, as it is measured first."""
    assert config.baseline is not None
    if not (config.metric or config.mediation or config.weight_swap or config.attribution):
        raise UserError("There is nothing to compare: metric and mediation are empty, and weight_swap is false.")
    scope, series = Scope.of(config.axis, config.side_effects), find_series(config)
    if series and series.earlier and not config.metric:
        raise UserError(
            "A curve over checkpoints needs a benchmark, and metric is empty. Name one, or add curve=false."
        )
    wanted = replace(config.model, path=str(own_config(series.last.folder))) if series else config.model
    model = find_checkpoint(wanted.path, wanted.revision)
    against = replace(config.model, path=_baseline_path(config.baseline, model), revision=None, parent=None)
    baseline = find_checkpoint(against.path)
    earlier = [str(saved.folder.resolve()) for saved in series.earlier] if series else []
    job.require_safe_folder(*model.sources, *baseline.sources, *earlier)
    store = open_store(config.paths.stages, reuse=config.reuse)
    mediation = list(config.mediation.values())
    of_weights = weight_analyses(mediation, swap=config.weight_swap, attribution=config.attribution)
    benchmarks, inside = list[Wanted](config.metric.values()), [*mediation, *of_weights]
    classifiers = not (wanted.parent or inside) and suit_a_classifier(benchmarks)
    classifiers = classifiers and is_classifier(model) and is_classifier(baseline)
    models = _OneAtATime(job, device_of(config.trainer), reads_weights([*benchmarks, *inside]), model, classifiers)
    after, before = models.outline(wanted, baseline), models.load(against).outline
    after, before = on_equal_terms(after, before), on_equal_terms(before, after)

    read = reading_like(after, before)
    benchmarks, corpus = benchmarks_for(after, benchmarks, inside), corpus_for(after, config)
    pair = Suite.pair(after, before, benchmarks, inside, data=config.data, scope=scope, corpus=corpus)
    suite, of_baseline = with_refit(config, *pair, is_tuned=is_fine_tuned(model))
    suite.require_measures(config.tolerance, config.margin)

    name, baseline_name = _names(model, baseline)
    label = RunLabel(job.command, name, "none", "none", config.seed)
    return CheckpointComparison(
        config=config,
        scope=scope,
        label=replace(model.history.run, command=job.command) if model.history else label,
        baseline_name=baseline.history.run.name if baseline.history else baseline_name,
        wanted=(wanted, against),
        checkpoints=(model, baseline),
        outlines=(read, before),
        suites=[replace(suite, limits=[*(series.notes if series else ()), *suite.limits]), of_baseline],
        series=series,
        store=store,
        models=models,
    )


def _weights_of(run: Run) -> str | None:
    return run.experiment.given if run.experiment else None


def _baseline_path(given: str, model: Checkpoint) -> str:
    """A baseline's folder that has the model inside it means its own model, as with an adapter inside its base."""
    folder = Path(given).expanduser()
    holds_the_model = folder.resolve() in Path(model.source).parents and not read_history(folder / "model")
    return str((holds_the_model and own_config(folder)) or given)


def _names(model: Checkpoint, baseline: Checkpoint) -> list[str]:
    """Two folders of one name, such as `checkpoint-500`, are told apart by the folders that hold them."""
    names = [model_label(side.name) for side in (model, baseline)]
    if names[0] != names[1] or model.source == baseline.source:
        return names
    if model.is_served and baseline.is_served:
        return [model.source, baseline.source]
    return ["/".join(Path(side.source).parts[-2:]) for side in (model, baseline)]


def _collapsed_in_training(checkpoint: Checkpoint) -> bool:
    own = run_behind(checkpoint.source)
    return own is not None and is_collapsed(own)
