"""`evaluate` and `mediate`: run benchmarks and mediation analyses on a model as it is."""

from dataclasses import replace

from whatchanged.benchmarks.suite import metrics_of, run_analyses
from whatchanged.config import MeasureConfig, model_label
from whatchanged.errors import UserError
from whatchanged.models.loading import load_model
from whatchanged.pipelines.job import Job, figure_title, notes_of
from whatchanged.pipelines.plan import Plan, make_plan
from whatchanged.pipelines.untouched import score_untouched
from whatchanged.report.figures import draw_figures
from whatchanged.results import Metric, Run, RunLabel, run_behind, write_measurements, write_results
from whatchanged.training.loggers import log_figures, log_metrics, open_loggers


def prepare(config: MeasureConfig, job: Job) -> Plan:
    if not config.metric and not config.mediation:
        raise UserError("There is nothing to measure: both metric and mediation are empty.")
    return make_plan(config, job)


def run(config: MeasureConfig, job: Job) -> Run:
    plan, source = prepare(config, job), run_behind(config.model.path)
    label = RunLabel(job.command, model_label(config.model.path), "none", "none", config.seed)
    if source is not None:
        label = replace(source.run, command=job.command)
    job.clear_folder()
    with open_loggers(config.logger, job.folder, label, job.group, job.settings) as loggers:
        results = run_analyses(plan.model, plan.benchmarks + plan.mediation)
        metrics, notes = metrics_of(results), notes_of(results)
        log_metrics(loggers, metrics, step=0)
        write_measurements(job.folder, results)
        log_figures(loggers, draw_figures(job.folder, figure_title(label, results)))
        provenance = job.provenance(plan.model, plan.model.device, (result.checksums for result in results))
        untouched: dict[str, Metric] = {}
        if source is not None and source.run.command == "train" and source.run.debias != "none" and plan.benchmarks:
            try:
                untouched = _parent_scores(source, plan, job, provenance["data"])
            except UserError as error:
                notes.append(f"The untouched model could not be scored. {error}")
        finished = Run(label, metrics, provenance, untouched, notes)
        write_results(job.folder, finished)
    return finished


def _parent_scores(source: Run, plan: Plan, job: Job, checksums: dict[str, str]) -> dict[str, Metric]:
    """The scores of the model that a run started from: the stored ones if they were measured alike."""
    recorded = source.provenance
    same_options = job.settings["metric"].items() <= recorded["config"]["metric"].items()
    if same_options and checksums.items() <= recorded["data"].items():
        return source.untouched
    parent = load_model(recorded["model"]["path"], revision=recorded["model"]["revision"], device=plan.model.device)
    return score_untouched(parent, source.run.model, plan.benchmarks, job).metrics
