"""The one way to measure: a model and a suite of analyses give a `Run`."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, count, zip_longest
from pathlib import Path
from typing import Any

from whatchanged.analysis.contract import Prepared
from whatchanged.analysis.suite import Suite
from whatchanged.console import log
from whatchanged.models.model import Model
from whatchanged.results import Meaning, Result, Run, RunLabel, write_measurement
from whatchanged.results.experiment import Experiment
from whatchanged.store import Store
from whatchanged.store.measurements import READERS_VERSION, library_versions, recall


def measure(
    model: Model,
    suite: Suite,
    name: str,
    *,
    baseline: Run | None = None,
    load_baseline: Callable[[], Model] | None = None,
    store: Store | None = None,
    folder: Path | None = None,
    fresh_benchmarks: bool = False,
    identity: str | None = None,
) -> Run:
    """Run the suite on the model as it is now.

    Args:
        model: The model that the suite was prepared for.
        suite: The analyses.
        name: What the run and messages call the model.
        baseline: The run of the model that it is compared with. An analysis may follow that run's choice of items.
        load_baseline: Gives that model, and is called only for an analysis that needs the weights of both.
        store: Where results are looked up and kept. With none, each is computed.
        folder: Where each result's files are written as it comes, so that a later failure does not cost them.
        fresh_benchmarks: Whether the benchmarks are computed even if they are stored.
        identity: The model's, if the caller has it already or has no use for it. Finding it reads every weight.
    """
    identity = model.identity() if identity is None else identity
    results: list[Result] = []
    reused, baseline_model = [], None
    for prepared, of_baseline in zip_longest(suite.analyses, baseline.results if baseline else ()):
        if prepared.analysis.takes_two_models and baseline_model is None and load_baseline:
            baseline_model = load_baseline()
        offered = {"earlier": tuple(results), "baseline": of_baseline, "baseline_model": baseline_model}
        given = {key: value for key, value in offered.items() if value is not None and key in prepared.analysis.uses}
        if store and identity:
            is_fresh = fresh_benchmarks and prepared not in suite.mediation
            own = replace(store, reuse=False) if is_fresh else store
            result, was_stored = _looked_up(own, prepared, model, identity, given, name)
            reused += [prepared.name] * was_stored
        else:
            result = prepared.compute(model, **given)
        results.append(_named_apart(_finite(prepared.describe(result)), results, prepared.name))
        if folder is not None:
            write_measurement(folder, results[-1])
    if reused:
        log.info("Reusing the stored %s of %s.", ", ".join(reused), name)
    return _run_of(model, suite, name, results, identity or model.name, baseline)


def _run_of(model: Model, suite: Suite, name: str, results: list[Result], identity: str, baseline: Run | None) -> Run:
    checksums = {file: checksum for result in results for file, checksum in result.checksums.items()}
    provenance = model.provenance | {"data": checksums, "axis": suite.axis}
    provenance |= {} if model.kind == "language model" else {"kind": model.kind}
    experiment = Experiment(identity, **suite.identities)
    if baseline and (start := baseline.experiment):
        provenance["baseline"] = {"name": baseline.run.model, **baseline.provenance["model"]}
        provenance["limits"] = list(suite.limits)
        # The baseline's benchmarks, as they tell whether two jobs of a sweep have one set of the baseline's scores.
        experiment = replace(experiment, start=start.start, given=identity, benchmarks=start.benchmarks)
    return Run.of(
        RunLabel("compare" if baseline else "evaluate", name, "none", "none", 0),
        results,
        provenance,
        untouched=baseline.metrics if baseline else {},
        notes=[*model.notes, *suite.limits],
        experiment=experiment,
    )


def _looked_up(
    store: Store, prepared: Prepared, model: Model, identity: str, given: dict[str, Any], name: str
) -> tuple[Result, bool]:
    """The result from the store, or else computed and stored, and whether it was there."""
    key = {
        "analysis": [prepared.identity, prepared.inputs.additions],
        "model": [identity, *model.circumstances],
        "libraries": library_versions("measuring"),
        **{argument: _content_of(value) for argument, value in given.items()},
    }
    if prepared.inputs.origin and prepared.inputs.origin.kind == "user":
        key["readers"] = READERS_VERSION

    def compute(journal: Path) -> Result:
        log.info("Running %s.", prepared.name)
        return prepared.compute(replace(model, journal=journal), **given)

    return recall(store, key, f"{prepared.name} of {name}", compute)


def _content_of(given: Model | Result | Sequence[Result]) -> Any:
    if isinstance(given, Model):
        return given.identity()
    if not isinstance(given, Result):
        return [_content_of(result) for result in given]
    arrays = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in given.arrays.items()}
    return [given.name, {name: metric.value for name, metric in given.metrics.items()}, arrays]


def _finite(result: Result) -> Result:
    """A collapsed model's ratios can overflow. That is a finding, and must not cost its other scores."""
    lost = {name: metric.meaning for name, metric in result.metrics.items() if not math.isfinite(metric.value)}
    if not lost:
        return result
    return replace(
        result,
        metrics={name: metric for name, metric in result.metrics.items() if name not in lost},
        notes=[*result.notes, f"COLLAPSED: {', '.join(lost)} overflowed."],
        unscored=result.unscored | dict.fromkeys(lost, "overflowed"),
        unscored_meanings=result.unscored_meanings | lost,
    )


def _named_apart(result: Result, earlier: Sequence[Result], own_name: str) -> Result:
    """Names clash when one benchmark is run twice with other options.

    A result's name that is taken gives way to `own_name`, or else gets a number. A metric's name then follows it.
    """
    taken = {other.name.casefold() for other in earlier}
    candidates = chain([result.name, own_name], (f"{result.name}_{number}" for number in count(2)))
    name = next(candidate for candidate in candidates if candidate.casefold() not in taken)
    used = {key for other in earlier for key in (*other.metrics, *other.unscored)}

    def renamed(key: str) -> str:
        if key not in used:
            return key
        following = key.replace(f"{result.name}/", f"{name}/", 1)
        return following if following != key else f"{name}/{key}"

    def marked(meaning: Meaning) -> Meaning:
        return meaning if name == result.name else replace(meaning, result=name)

    return replace(
        result,
        name=name,
        metrics={
            renamed(key): replace(metric, meaning=marked(metric.meaning)) for key, metric in result.metrics.items()
        },
        unscored={renamed(key): reason for key, reason in result.unscored.items()},
        unscored_meanings={renamed(key): marked(meaning) for key, meaning in result.unscored_meanings.items()},
    )
