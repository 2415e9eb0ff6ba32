"""`train`: measure the untouched model, debias it, save it, and measure it again."""

import shutil
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.suite import metrics_of
from whatchanged.config import TrainConfig, model_label
from whatchanged.console import log
from whatchanged.models.loading import save_model
from whatchanged.pipelines.job import Job, figure_title, notes_of, saving_to
from whatchanged.pipelines.plan import Plan, make_plan
from whatchanged.pipelines.untouched import measure_untouched
from whatchanged.report.figures import draw_figures
from whatchanged.results import Metric, Run, RunLabel, write_results
from whatchanged.results.history import History
from whatchanged.results.sheets import write_sheet
from whatchanged.training.callbacks import BenchmarkCallback, MediationCallback
from whatchanged.training.loggers import log_figures, log_metrics, open_loggers
from whatchanged.training.stage import DebiasingStage


def prepare(config: TrainConfig, job: Job) -> tuple[Plan, DebiasingStage | None]:
    """Load and check everything. A user's mistake ends here, before any work."""
    plan = make_plan(config, job)
    recipe = config.debias.function(plan.model, **config.debias.options)
    return plan, recipe and DebiasingStage.prepare(plan.model, recipe, config)


def run(config: TrainConfig, job: Job) -> Run:
    plan, stage = prepare(config, job)
    model, device = plan.model, plan.model.device
    label = RunLabel("train", model_label(config.model.path), config.debias.name, config.corpus.name, config.seed)
    notes = [*_inherited_notes(model.history), *(stage.notes() if stage else [])]

    def save(training: dict[str, Any]) -> None:
        parent = {"path": model.name, "revision": model.revision}
        save_model(model, job.folder / "model", History(label, parent, training, notes))

    job.clear_folder()
    with open_loggers(config.logger, job.folder, label, job.group, job.settings) as loggers:
        untouched = measure_untouched(plan, label.model, job)
        log_metrics(loggers, untouched.metrics, step=0)
        for note in [*untouched.notes, *notes]:
            log.info("%s", note)
        checksums = dict(untouched.provenance["data"])
        if stage is None:
            training: dict[str, Any] = {"steps": 0, "tokens": 0}
            save(training)
            _adopt_untouched(job.folder)
            metrics, remarks = untouched.metrics, untouched.notes
        else:
            every = config.pretrain.evaluate_every
            measures = [
                BenchmarkCallback(model.tokenizer, saving_to(job.folder, plan.benchmarks), every_n_steps=every),
                MediationCallback(model.tokenizer, saving_to(job.folder, plan.mediation), every_n_steps=every),
            ]
            training = stage.run(loggers, measures, save)
            results = [result for measure in measures for result in measure.results]
            metrics, remarks = metrics_of(results), notes_of(results)
            checksums |= training["text"]
            if every:
                _write_curves(job.folder, [{0: untouched.metrics}, *(measure.history for measure in measures)])
        log_figures(loggers, draw_figures(job.folder, figure_title(label, checksums)))
        provenance = job.provenance(model, device, [checksums]) | {"training": training}
        finished = Run(label, metrics, provenance, untouched.metrics, [*notes, *remarks])
        write_results(job.folder, finished)
    return finished


def _inherited_notes(history: History | None) -> list[str]:
    if history is None:
        return []
    label = history.run
    trained = [f"It is {label.model} after {label.debias}, seed {label.seed}."] if label.debias != "none" else []
    return [f"Of the starting model: {note}" for note in (*trained, *history.notes)]


def _adopt_untouched(folder: Path) -> None:
    for name in ("items", "mediation"):
        if (folder / "untouched" / name).is_dir():
            shutil.copytree(folder / "untouched" / name, folder / name)


def _write_curves(folder: Path, histories: list[dict[int, dict[str, Metric]]]) -> None:
    rows = [
        {"step": step, "metric": name, "value": metric.value}
        | dict(zip(("ci_low", "ci_high"), metric.ci or (None, None), strict=True))
        for history in histories
        for step, metrics in history.items()
        for name, metric in metrics.items()
    ]
    write_sheet(folder / "curves.csv", rows)
