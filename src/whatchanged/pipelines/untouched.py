"""The untouched model's measurements. The store makes them once, for all the runs that start from it."""

from whatchanged.benchmarks.suite import metrics_of, unscored_of
from whatchanged.console import log
from whatchanged.pipelines.job import Job, notes_of
from whatchanged.pipelines.plan import Plan
from whatchanged.results import Run, RunLabel, write_results


def measure_untouched(plan: Plan, name: str, job: Job) -> Run:
    """Leaves a run of its own in the job's `untouched/`, so that the two can be paired item by item."""
    folder = job.folder / "untouched"
    if plan.everything:
        log.info("Measuring the untouched %s.", name)
    results = plan.measure(folder, f"the untouched {name}")
    provenance = job.provenance(plan.model, (result.checksums for result in results))
    provenance["config"] = {key: job.settings[key] for key in ("metric", "mediation", "data")}
    label = RunLabel("evaluate", name, "none", "none", 0)
    run = Run(label, metrics_of(results), provenance, {}, notes_of(results), unscored_of(results))
    write_results(folder, run)
    return run
