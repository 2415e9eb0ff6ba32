"""Measuring the model that a job is set against: the one that training starts from, or the `baseline` of `mediate`."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.console import log
from whatchanged.errors import Damaged, UserError
from whatchanged.models.fingerprint import fingerprint, hash_of_weights
from whatchanged.models.language_model import LanguageModel, Switch, reading_as
from whatchanged.models.loading.checkpoints import recorded_checkpoint
from whatchanged.models.loading.language_models import load_quietly
from whatchanged.models.model import Model
from whatchanged.results import Metric, Run, RunLabel, run_behind, write_results
from whatchanged.results.checksums import digest
from whatchanged.results.ownership import UNTOUCHED_FOLDER, checked_file
from whatchanged.store import Store
from whatchanged.store.measurements import library_versions
from whatchanged.workflows.job import Job


def measure_baseline(
    model: Model,
    suite: Suite,
    name: str,
    job: Job,
    store: Store,
    role: str = UNTOUCHED_FOLDER,
    *,
    identity: str | None = None,
) -> Run:
    """Leaves a run of its own in the job's folder `role`. The store measures it once for all the jobs that need it."""
    if suite.analyses:
        log.info("Measuring the %s %s.", role, name)
    run = measure(model, suite, f"the {role} {name}", store=store, folder=job.output / role, identity=identity)
    origins = filter(None, (benchmark.inputs.origin for benchmark in suite.benchmarks))
    run = job.stamped(run, RunLabel("evaluate", name, "none", "none", 0)).recording(
        config={key: job.settings[key] for key in ("metric", "mediation", "data")},
        benchmark_data=sorted(checksum for origin in origins for checksum in origin.checksums.values()),
    )
    write_results(job.output / role, run)
    return run


def digests_of(suite: Suite, model: LanguageModel) -> list[str]:
    """Equal digests mean that two models were measured alike, on one kind of device and with the same libraries."""
    circumstances = [
        model.device.type,
        library_versions("measuring"),
        *([] if model.precision == "float32" else [model.precision]),
    ]
    return [digest([prepared.identity, circumstances]) for prepared in suite.of_one_model.analyses]


def scores_before_training(
    model: LanguageModel, suite: Suite, benchmarks_for: Callable[[LanguageModel], Suite], job: Job, store: Store
) -> dict[str, Metric]:
    """Of the model that a saved model was trained from. They come from its run if that measured them alike."""
    source, history = run_behind(model.name), model.history
    assert history is not None
    as_saved = job.settings["model"]["start_token"] == job.settings["model"]["chat"] == "auto"
    if (
        store.reuse
        and as_saved
        and source
        and set(digests_of(suite, model)) <= set(source.provenance.get("analyses", ()))
    ):
        with suppress(Damaged):  # then they are measured again
            _copy_run(Path(model.name).with_name(UNTOUCHED_FOLDER), job.output / UNTOUCHED_FOLDER)
            return source.untouched
    if not suite.benchmarks:
        return {}
    start, dtype = recorded_checkpoint(history.parent["path"], history.parent["revision"]), history.parent.get("dtype")
    parent = load_quietly(start, device=model.device, dtype=dtype or "float32")
    # Training may have switched the start token. So may this job, and the parent is then read as the model is.
    switches: list[Switch] = ["auto", not parent.opening]
    readings = (reading_as(parent, start_token=switch) for switch in switches)
    hashes = {hash_of_weights(parent.model, fast=bool(dtype), buffers=each) for each in (True, False)}
    known = (
        fingerprint(each.model, each.tokenizer, weights, fast=bool(dtype)) for each in readings for weights in hashes
    )
    if Path(parent.name).is_dir() and history.parent["fingerprint"] not in known:
        raise UserError(f"{parent.name} is no longer the model that training started from.")
    parent = replace(parent, precision=model.precision)
    parent = reading_as(parent, start_token=parent.masked or bool(model.opening), chat=model.chat)
    job = replace(job, settings=job.settings | {"mediation": {}})
    return measure_baseline(parent, benchmarks_for(parent), history.run.model, job, store).metrics


def _copy_run(folder: Path, target: Path) -> None:
    """Only the files that the run wrote, and nothing unless all of them are intact."""
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*")]
    for name in [name for name in names if checked_file(folder, name)]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, target / name)
