"""The untouched model's measurements: made once for a sweep, and copied into each of its runs."""

import hashlib
import json
import shutil
from pathlib import Path

from filelock import FileLock

from whatchanged.benchmarks.suite import metrics_of, run_analyses, unscored_of
from whatchanged.console import log
from whatchanged.pipelines.job import Job, notes_of, saving_to
from whatchanged.pipelines.plan import Plan
from whatchanged.results import Run, RunLabel, is_run, read_results, write_results


def measure_untouched(plan: Plan, name: str, job: Job) -> Run:
    """Leaves a run of its own in the job's `untouched/`, so that the two can be paired item by item."""
    model, target = plan.model, job.folder / "untouched"
    analyses = plan.benchmarks + plan.mediation
    settings = {key: job.settings[key] for key in ("metric", "mediation", "data")}

    def measure(folder: Path) -> None:
        if analyses:
            log.info("Measuring the untouched %s.", name)
        results = run_analyses(model, saving_to(folder, analyses))
        provenance = job.provenance(model, (result.checksums for result in results))
        label, notes = RunLabel("evaluate", name, "none", "none", 0), notes_of(results)
        run = Run(label, metrics_of(results), provenance | {"config": settings}, {}, notes, unscored_of(results))
        write_results(folder, run)

    if job.shared is None:
        measure(target)
    else:
        # The shared folder lives only as long as its sweep, so names identify the weights and the data.
        identity = json.dumps([model.name, job.settings["model"], str(model.device), settings], sort_keys=True)
        shared = job.shared / hashlib.sha256(identity.encode()).hexdigest()
        shared.mkdir(parents=True, exist_ok=True)
        with FileLock(shared.with_suffix(".lock")):
            if not is_run(shared):
                measure(shared)
        shutil.copytree(shared, target)
    return read_results(target)
