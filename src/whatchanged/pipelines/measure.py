"""`evaluate` and `mediate`: run benchmarks and mediation analyses on a model as it is."""

from dataclasses import replace

from whatchanged.benchmarks.suite import metrics_of, run_analyses
from whatchanged.config import MeasureConfig, model_label
from whatchanged.errors import UserError
from whatchanged.models.loading import load_model
from whatchanged.pipelines.job import Job, figure_title, notes_of, saving_to
from whatchanged.pipelines.plan import Plan, make_plan
from whatchanged.pipelines.untouched import measure_untouched
from whatchanged.report.figures import draw_figures
from whatchanged.results import Metric, Run, RunLabel, run_behind, write_results
from whatchanged.results.history import History
from whatchanged.training.loggers import log_figures, log_metrics, open_loggers


def prepare(config: MeasureConfig, job: Job) -> Plan:
    if not config.metric and not config.mediation:
        raise UserError("There is nothing to measure: both metric and mediation are empty.")
    return make_plan(config, job)


def run(config: MeasureConfig, job: Job) -> Run:
    plan = prepare(config, job)
    model, history = plan.model, plan.model.history
    label = RunLabel(job.command, model_label(model.name), "none", "none", config.seed)
    if history is not None:
        label = replace(history.run, command=job.command)
    job.clear_folder()
    with open_loggers(config.logger, job.folder, label, job.group, job.settings) as loggers:
        results = run_analyses(model, saving_to(job.folder, plan.benchmarks + plan.mediation))
        metrics, notes = metrics_of(results), [*(history.notes if history else []), *notes_of(results)]
        log_metrics(loggers, metrics, step=0)
        provenance = job.provenance(model, model.device, (result.checksums for result in results))
        log_figures(loggers, draw_figures(job.folder, figure_title(label, provenance["data"])))
        untouched: dict[str, Metric] = {}
        if history is not None and history.run.debias != "none":
            provenance["training"] = history.training
            try:
                untouched = _parent_scores(history, replace(plan, mediation=[]), job, provenance["data"])
            except UserError as error:
                notes.append(f"The untouched model could not be scored. {error}")
        finished = Run(label, metrics, provenance, untouched, notes)
        write_results(job.folder, finished)
    return finished


def _parent_scores(history: History, plan: Plan, job: Job, checksums: dict[str, str]) -> dict[str, Metric]:
    """The scores of the model that training started from: its run's stored ones if they were measured alike."""
    source = run_behind(plan.model.name)
    if source is not None and checksums.items() <= source.provenance["data"].items():
        recorded = source.provenance["config"]
        if all(job.settings[group].items() <= recorded[group].items() for group in ("metric", "mediation")):
            return source.untouched
    if not plan.benchmarks:
        return {}
    parent = load_model(history.parent["path"], revision=history.parent["revision"], device=plan.model.device)
    only_benchmarks = replace(job, settings=job.settings | {"mediation": {}})
    return measure_untouched(replace(plan, model=parent), history.run.model, only_benchmarks).metrics
