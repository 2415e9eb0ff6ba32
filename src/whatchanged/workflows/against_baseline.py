"""`compare`, and `mediate` with a baseline. One model is in memory at a time, unless their weights are compared."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whatchanged.analysis.suite import measured_by
from whatchanged.axes.axis import Scope
from whatchanged.comparison.checkpoints import Measured, compare_checkpoints
from whatchanged.comparison.damage import is_collapsed
from whatchanged.config import MediateConfig, ModelConfig, model_label
from whatchanged.console import log
from whatchanged.data.text import load_text
from whatchanged.errors import UserError
from whatchanged.models.loading.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.loading.series import Saved, own_config
from whatchanged.results import Result, Run, RunLabel, run_behind
from whatchanged.results.experiment import Experiment
from whatchanged.results.history import read_history
from whatchanged.results.ownership import BASELINE_FOLDER
from whatchanged.store import open_store
from whatchanged.training.refit import Refit
from whatchanged.training.trainer import device_of
from whatchanged.workflows.baseline import measure_baseline
from whatchanged.workflows.compatibility import Pairing, Side
from whatchanged.workflows.job import Job, head_notes, training_of
from whatchanged.workflows.one_at_a_time import OneAtATime
from whatchanged.workflows.pairing import Agendas, agendas_for, without_counterpart
from whatchanged.workflows.plan import Agenda
from whatchanged.workflows.series import Series, find_series, write_curve


@dataclass(frozen=True)
class Given:
    """One side, as the user named it and as it was found."""

    wanted: ModelConfig
    checkpoint: Checkpoint

    @classmethod
    def of(cls, wanted: ModelConfig) -> "Given":
        return cls(wanted, find_checkpoint(wanted.path, wanted.revision))


@dataclass(frozen=True)
class Start:
    """What is kept of the baseline once its weights are freed."""

    measured: Measured
    identity: str


@dataclass(frozen=True)
class BaselineComparison:
    """A checkpoint and its baseline, with the same analyses for each. With a `series`, the checkpoint is its last."""

    label: RunLabel
    start_name: str
    model: Given
    baseline: Given
    pairing: Pairing
    agendas: Agendas
    series: Series | None
    models: OneAtATime

    def run(self, job: Job) -> Run:
        start = self._measure_baseline(job)
        after = self._measure_model(job, start)
        comparison = compare_checkpoints(after, start.measured)
        comparison.write(job.output)  # now, so that a failure on the curve leaves it
        if self.series and self.series.earlier and (of_curve := self._measure_curve(job, after, start.measured)):
            comparison = replace(comparison, notes=[*comparison.notes, *of_curve])
            comparison.write(job.output)
        self.models.free()
        return replace(after.run, notes=comparison.notes)

    def _measure_baseline(self, job: Job) -> Start:
        model = self.models.load(self.baseline.wanted)
        measured = measure_baseline(self.agendas.baseline.on(model), self.start_name, job, BASELINE_FOLDER)
        notes = [*(model.history.notes if model.history else ()), *model.notes, *measured.run.notes]
        return Start(replace(measured, run=replace(measured.run, notes=notes)), model.identity())

    def _measure_model(self, job: Job, start: Start) -> Measured:
        model = self.pairing.reading(self.models.load(self.model.wanted, self.baseline.checkpoint))
        agenda, weights, before, name = self.agendas.model, self.agendas.weights, start.measured, self.label.name
        log.info("Measuring %s.", name)
        results = agenda.on(model).measure(name, job.output, baseline=before.results)
        if weights:
            baseline = job.load_model(self.baseline.wanted, model.device)
            results += weights.on(model).measure(name, baseline_model=baseline)

        limits = [*(self.series.notes if self.series else ()), *self.agendas.limits]
        collapsed, start_collapsed = (_collapsed_in_training(side.checkpoint) for side in (self.model, self.baseline))
        provenance = job.provenance(model, results) | training_of(self.model.checkpoint) | {"collapsed": collapsed}
        provenance["baseline"] = {
            "name": self.start_name,
            **before.run.provenance["model"],
            "collapsed": start_collapsed,
        }
        provenance |= {"limits": limits, "axis": agenda.scope.axis.name}
        notes = [*(model.history.notes if model.history else ()), *model.notes, *head_notes(self.model.wanted.parent)]
        if collapsed or start_collapsed:
            notes.append("COLLAPSED: a side's own run found over twice its parent's perplexity.")
        others = [*agenda.mediation, *agenda.refitted, *(weights.mediation if weights else ())]
        # The baseline's benchmarks, as they tell whether two jobs of a sweep have one set of the baseline's scores.
        measuring = measured_by(self.agendas.baseline.benchmarks, others)
        more: dict[str, Any] = {"untouched": before.run.metrics, "notes": [*notes, *limits]}
        more["experiment"] = Experiment(start.identity, given=model.identity(), **measuring)
        return Measured(Run.of(self.label, results, provenance, **more), results)

    def _measure_curve(self, job: Job, after: Measured, before: Measured) -> list[str]:
        """Returns notes. An earlier checkpoint that cannot be measured is left out, and does not cost the verdict."""
        assert self.series is not None
        points, notes = [], []
        for number, saved in enumerate(self.series.earlier, 1):
            log.info("Measuring %s, %d of %d earlier checkpoints.", saved.name, number, len(self.series.earlier))
            try:
                points.append((saved, self._measure_point(saved, after.run, before)))
            except UserError as error:
                notes.append(f"{saved.name} is left out of the curve. {' '.join(str(error).split())}")
        last = self.series.last
        # The `Trainer` saves a checkpoint at its last step too, which the final model then repeats.
        points = [
            (saved, run) for saved, run in points if (saved.step, run.experiment) != (last.step, after.run.experiment)
        ]
        write_curve(job.output, [*points, (last, after.run)], before.run)
        return notes

    def _measure_point(self, saved: Saved, last: Run, before: Measured) -> Run:
        """The benchmarks alone, on the items that the baseline and the last checkpoint were scored on."""
        model = self.models.load(
            replace(self.model.wanted, path=str(own_config(saved.folder))), self.baseline.checkpoint
        )
        pairing, baseline = Pairing(Side.of(model), self.pairing.baseline), self.agendas.baseline
        agenda = replace(self.agendas.model, mediation=[])
        if pairing.reading_rules != self.pairing.reading_rules:
            unpaired = [(prepared.name, without_counterpart(prepared)) for prepared in agenda.benchmarks]
            agendas = agendas_for(pairing, unpaired, [], agenda, swap=False, attribution=False)
            if measured_by(agendas.baseline.benchmarks, []) != measured_by(baseline.benchmarks, []):
                raise UserError("Its tokenizer reads the benchmarks otherwise than the last checkpoint's.")
            agenda = agendas.model
        of_baseline: list[Result] = [
            result
            for prepared, result in zip(baseline.analyses, before.results, strict=True)
            if prepared not in baseline.mediation
        ]
        results = agenda.on(pairing.reading(model)).measure(saved.name, baseline=of_baseline)
        assert last.experiment is not None
        experiment = replace(last.experiment, given=model.identity())
        return Run.of(self.label, results, last.provenance, untouched=last.untouched, experiment=experiment)


def prepare_comparison(config: MediateConfig, job: Job) -> BaselineComparison:
    """Each side is loaded in turn, so a mistake in either ends here. The baseline stays, as it is measured first."""
    assert config.baseline is not None
    if not (config.metric or config.mediation or config.weight_swap or config.attribution):
        raise UserError("There is nothing to compare: metric and mediation are empty, and weight_swap is false.")
    scope, series = Scope.of(config.axis, config.side_effects), find_series(config)
    if series and series.earlier and not config.metric:
        raise UserError(
            "A curve over checkpoints needs a benchmark, and metric is empty. Name one, or add curve=false."
        )
    model = Given.of(replace(config.model, path=str(own_config(series.last.folder))) if series else config.model)
    before = _baseline_path(config.baseline, model.checkpoint)
    baseline = Given.of(replace(config.model, path=before, revision=None, parent=None))
    earlier = [str(saved.folder.resolve()) for saved in series.earlier] if series else []
    job.require_safe_folder(*model.checkpoint.sources, *baseline.checkpoint.sources, *earlier)
    store, models = open_store(config.paths.stages, reuse=config.reuse), OneAtATime(job, device_of(config.trainer))
    after = Side.of(models.load(model.wanted, baseline.checkpoint))
    pairing = Pairing(after, Side.of(models.load(baseline.wanted)))

    refit = Refit.prepare(load_text(config.text, config.data), config.refit) if config.refit_head else None
    groups = (config.metric, config.mediation)
    benchmarks, mediation = ([(plugin.name, plugin.bound) for plugin in group.values()] for group in groups)
    blank = Agenda([], [], config.data, store, refit, scope)
    agendas = agendas_for(
        pairing, benchmarks, mediation, blank, swap=config.weight_swap, attribution=config.attribution
    )
    agendas.model.require_measures(config.tolerance)

    name, start_name = _names(model.checkpoint, baseline.checkpoint)
    label = RunLabel(job.command, name, "none", "none", config.seed)
    if history := model.checkpoint.history:
        label = replace(history.run, command=job.command)
    if history := baseline.checkpoint.history:
        start_name = history.run.name
    return BaselineComparison(label, start_name, model, baseline, pairing, agendas, series, models)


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
    return ["/".join(Path(side.source).parts[-2:]) for side in (model, baseline)]


def _collapsed_in_training(checkpoint: Checkpoint) -> bool:
    own = run_behind(checkpoint.source)
    return own is not None and is_collapsed(own)
