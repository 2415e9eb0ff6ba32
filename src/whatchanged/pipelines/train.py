"""`train`: score the untouched model, debias it, save it, and measure it again."""

import shutil
from pathlib import Path

from whatchanged.benchmarks.suite import metrics_of, run_analyses
from whatchanged.config import TrainConfig, model_label
from whatchanged.console import log
from whatchanged.models.loading import save_model
from whatchanged.pipelines.job import Job, figure_title, notes_of
from whatchanged.pipelines.plan import Plan, make_plan
from whatchanged.pipelines.untouched import score_untouched
from whatchanged.report.figures import draw_figures
from whatchanged.results import Metric, Run, RunLabel, write_measurements, write_results
from whatchanged.results.sheets import write_sheet
from whatchanged.training.callbacks import BenchmarkCallback, MediationCallback
from whatchanged.training.loggers import log_figures, log_metrics, open_loggers
from whatchanged.training.stage import DebiasingStage
from whatchanged.training.trainer import AtLastStep


def prepare(config: TrainConfig, job: Job) -> tuple[Plan, DebiasingStage | None]:
    """Load and check everything. A user's mistake ends here, before any work."""
    plan = make_plan(config, job)
    recipe = config.debias.function(plan.model, **config.debias.options)
    return plan, recipe and DebiasingStage.prepare(plan.model, recipe, config)


def run(config: TrainConfig, job: Job) -> Run:
    plan, stage = prepare(config, job)
    model, device = plan.model, plan.model.device
    label = RunLabel("train", model_label(config.model.path), config.debias.name, config.corpus.name, config.seed)
    notes = [stage.describe_budget(), *stage.passages.text.notes] if stage else []
    job.clear_folder()
    with open_loggers(config.logger, job.folder, label, job.group, job.settings) as loggers:
        untouched = score_untouched(model, label.model, plan.benchmarks, job)
        log_metrics(loggers, untouched.metrics, step=0)
        for note in [*notes, *untouched.notes]:
            log.info("%s", note)
        if stage is None:
            save_model(model, job.folder / "model")
            _copy_items(job.folder)
            results, training = run_analyses(model, plan.mediation), {"steps": 0, "tokens": 0}
            log_metrics(loggers, metrics_of(results), step=0)
            metrics = untouched.metrics | metrics_of(results)
        else:
            every = config.pretrain.evaluate_every
            measures = [
                BenchmarkCallback(model.tokenizer, plan.benchmarks, every_n_steps=every),
                MediationCallback(model.tokenizer, plan.mediation, every_n_steps=every),
            ]
            # Saved before the last measurement, so that a failure there costs no training.
            training = stage.run(loggers, [AtLastStep(lambda: save_model(model, job.folder / "model")), *measures])
            results = [result for measure in measures for result in measure.results]
            metrics = metrics_of(results)
            if every:
                _write_curves(job.folder, [{0: untouched.metrics}, *(measure.history for measure in measures)])
        write_measurements(job.folder, results)
        log_figures(loggers, draw_figures(job.folder, figure_title(label, results)))
        checksums = [untouched.provenance["data"], *(result.checksums for result in results)]
        checksums += [stage.passages.text.checksums] if stage else []
        provenance = job.provenance(model, device, checksums) | {"training": training}
        notes = list(dict.fromkeys([*notes, *untouched.notes, *notes_of(results)]))
        finished = Run(label, metrics, provenance, untouched.metrics, notes)
        write_results(job.folder, finished)
    return finished


def _copy_items(folder: Path) -> None:
    if (items := folder / "untouched" / "items").is_dir():
        shutil.copytree(items, folder / "items")


def _write_curves(folder: Path, histories: list[dict[int, dict[str, Metric]]]) -> None:
    rows = [
        {"step": step, "metric": name, "value": metric.value}
        | dict(zip(("ci_low", "ci_high"), metric.ci or (None, None), strict=True))
        for history in histories
        for step, metrics in history.items()
        for name, metric in metrics.items()
    ]
    write_sheet(folder / "curves.csv", rows)
