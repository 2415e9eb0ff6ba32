"""The untouched model's scores: computed once for a sweep, and copied into each of its runs."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from whatchanged.benchmarks.suite import Analysis, metrics_of, run_analyses
from whatchanged.console import log
from whatchanged.models.language_model import LanguageModel
from whatchanged.pipelines.job import Job, notes_of
from whatchanged.results import Run, RunLabel, is_run, read_results, write_measurements, write_results


def score_untouched(model: LanguageModel, name: str, benchmarks: Sequence[Analysis], job: Job) -> Run:
    """Leaves a run of its own in the job's `untouched/`, so that the two can be paired item by item."""
    target = job.folder / "untouched"
    settings = {key: job.settings[key] for key in ("metric", "data")}

    def score(folder: Path) -> None:
        if benchmarks:
            log.info("Scoring the untouched %s.", name)
        results = run_analyses(model, benchmarks)
        provenance = job.provenance(model, model.device, (result.checksums for result in results))
        label = RunLabel("evaluate", name, "none", "none", 0)
        write_measurements(folder, results)
        write_results(
            folder,
            Run(label, metrics_of(results), provenance | {"config": settings}, notes=notes_of(results)),
        )

    if job.shared is None:
        score(target)
    else:
        # The shared folder lives only as long as its sweep, so names identify the weights and the data.
        identity = json.dumps([model.name, model.revision, str(model.device), settings], sort_keys=True)
        shared = job.shared / hashlib.sha256(identity.encode()).hexdigest()
        shared.mkdir(parents=True, exist_ok=True)
        with FileLock(shared.with_suffix(".lock")):
            if not is_run(shared):
                score(shared)
        shutil.copytree(shared, target)
    return read_results(target)
