"""Measuring the model that a job is set against: the one that training starts from, or the `baseline` of `mediate`."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from whatchanged.comparison.checkpoints import Measured
from whatchanged.console import log
from whatchanged.errors import Damaged, UserError
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import Switch, reading_as
from whatchanged.models.loading.checkpoints import recorded_checkpoint
from whatchanged.models.loading.language_models import load_quietly
from whatchanged.results import Metric, Run, RunLabel, run_behind, write_results
from whatchanged.results.history import History
from whatchanged.results.ownership import UNTOUCHED_FOLDER, checked_file
from whatchanged.workflows.job import Job
from whatchanged.workflows.plan import Plan


def measure_baseline(plan: Plan, name: str, job: Job, role: str = UNTOUCHED_FOLDER) -> Measured:
    """Leaves a run of its own in the job's folder `role`. The store measures it once for all the jobs that need it."""
    if plan.analyses:
        log.info("Measuring the %s %s.", role, name)
    results = plan.measure(f"the {role} {name}", job.output / role)
    provenance = job.provenance(plan.model, results)
    provenance["config"] = {key: job.settings[key] for key in ("metric", "mediation", "data")}
    origins = filter(None, (benchmark.inputs.origin for benchmark in plan.benchmarks))
    provenance["benchmark_data"] = sorted(checksum for origin in origins for checksum in origin.checksums.values())
    run = Run.of(RunLabel("evaluate", name, "none", "none", 0), results, provenance)
    write_results(job.output / role, run)
    return Measured(run, results)


def scores_before_training(history: History, plan: Plan, job: Job) -> dict[str, Metric]:
    """Of the model that a saved model was trained from. They come from its run if that measured them alike."""
    source = run_behind(plan.model.name)
    may_reuse = plan.store is not None and plan.store.reuse and all(analysis.storable for analysis in plan.analyses)
    as_saved = job.settings["model"]["start_token"] == job.settings["model"]["chat"] == "auto"
    if may_reuse and as_saved and source and set(plan.digests()) <= set(source.provenance.get("analyses", ())):
        with suppress(Damaged):  # then they are measured again
            _copy_run(Path(plan.model.name).with_name(UNTOUCHED_FOLDER), job.output / UNTOUCHED_FOLDER)
            return source.untouched
    if not plan.benchmarks:
        return {}
    parent = load_quietly(
        recorded_checkpoint(history.parent["path"], history.parent["revision"]), device=plan.model.device
    )
    # Training may have switched the start token. So may this job, and the parent is then read as the model is.
    switches: list[Switch] = ["auto", not parent.opening]
    readings = (reading_as(parent, start_token=switch) for switch in switches)
    known = (fingerprint(each.model, each.tokenizer, buffers=buffers) for each in readings for buffers in (True, False))
    if Path(parent.name).is_dir() and history.parent["fingerprint"] not in known:
        raise UserError(f"{parent.name} is no longer the model that training started from.")
    parent = reading_as(parent, start_token=parent.masked or bool(plan.model.opening), chat=plan.model.chat)
    benchmarks, job = replace(plan, mediation=[]), replace(job, settings=job.settings | {"mediation": {}})
    return measure_baseline(benchmarks.for_model(parent), history.run.model, job).run.metrics


def _copy_run(folder: Path, target: Path) -> None:
    """Only the files that the run wrote, and nothing unless all of them are intact."""
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*")]
    for name in [name for name in names if checked_file(folder, name)]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, target / name)
