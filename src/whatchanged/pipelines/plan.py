"""What every command starts with: the model, and the analyses that have been checked against it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.suite import Analysis, bind, named_apart, run_analyses, takes
from whatchanged.config import MeasureConfig, Plugin
from whatchanged.console import log
from whatchanged.data.registry import sha256
from whatchanged.data.tables import files_read
from whatchanged.errors import UserError
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading import load_quietly
from whatchanged.pipelines.job import Job
from whatchanged.results import Result, write_measurement
from whatchanged.store import Store
from whatchanged.store.keys import code_of, digest, plugin_code
from whatchanged.store.measurements import recall
from whatchanged.training.trainer import device_of


@dataclass(frozen=True, eq=False)
class Planned:
    """An analysis, with all that decides its result but for the model."""

    name: str
    analysis: Analysis
    ingredients: dict[str, Any]
    files: dict[Path, str]

    def require_same_files(self) -> None:
        for file, checksum in self.files.items():
            if sha256(file) != checksum:
                raise UserError(f"{file} changed during the run. Run the command again: finished training is reused.")


@dataclass(frozen=True)
class Plan:
    model: LanguageModel
    benchmarks: list[Planned]
    mediation: list[Planned]
    store: Store

    @property
    def everything(self) -> list[Planned]:
        """In the order in which they run."""
        return sorted(self.benchmarks + self.mediation, key=lambda each: takes(each.analysis, "earlier"))

    def identity(self) -> list[Any]:
        model = self.model
        return [fingerprint(model.model, model.tokenizer), model.rescaling, model.delimiters, model.device.type]

    def digests(self) -> list[str]:
        """Equal digests mean that two models were measured alike."""
        return [digest([each.ingredients, self.model.device.type]) for each in self.everything]

    def measure(self, folder: Path | None, subject: str, *, fresh_benchmarks: bool = False) -> list[Result]:
        """Each analysis is stored and writes its files as it ends, so that a later one's failure costs nothing."""
        if not self.everything:
            return []
        identity = self.identity()
        reused: list[str] = []
        results: list[Result] = []
        for each in self.everything:
            ingredients = each.ingredients | {"model": identity}
            if takes(each.analysis, "earlier"):
                ingredients["earlier"] = [other.ingredients for other in self.everything]
            store = replace(self.store, reuse=False) if fresh_benchmarks and each in self.benchmarks else self.store

            def measure(journal: Path, each: Planned = each) -> list[Result]:
                each.require_same_files()
                return run_analyses(replace(self.model, journal=journal), [each.analysis], results)

            (result,), stored = recall(store, ingredients, f"{each.name} of {subject}", measure)
            reused += [each.name] * stored
            results.append(named_apart(result, results, each.name))
            if folder is not None:
                write_measurement(folder, results[-1])
        if reused:
            log.info("Reusing the stored %s of %s.", ", ".join(reused), subject)
        return results


def open_store(config: MeasureConfig) -> Store:
    store = Store(Path(config.paths.stages), config.reuse)
    store.require_writable()
    return store


def plugins_of(plugins: Sequence[Plugin], checksums: Iterable[str]) -> dict[str, Any]:
    """`checksums` are of the files that they read, which also tell a fall back on the starter set."""
    functions = [[plugin_code(plugin.function), plugin.options] for plugin in plugins]
    return {"functions": functions, "files": sorted(checksums)}


def plugin_ingredients(plugins: Sequence[Plugin], data: str, checksums: Iterable[str]) -> dict[str, Any]:
    return plugins_of(plugins, checksums) | {"data": data, "code": code_of("measuring")}


def planned(model: LanguageModel, plugin: Plugin, *, data: str, **supplied: Any) -> Planned:
    analysis = bind(plugin, data=data, **supplied)
    with files_read() as files:
        model.rehearse(analysis)
    checksums = {file: sha256(file) for file in files}
    return Planned(plugin.name, analysis, plugin_ingredients([plugin], data, checksums.values()), checksums)


def make_plan(config: MeasureConfig, job: Job) -> Plan:
    wanted, device = config.model, device_of(config.trainer)
    model = load_quietly(wanted.path, revision=wanted.revision, device=device, parent=wanted.parent)
    job.require_safe_folder(*model.sources)
    benchmarks, mediation = (
        [planned(model, plugin, data=config.data) for plugin in group.values()]
        for group in (config.metric, config.mediation)
    )
    return Plan(model, benchmarks, mediation, open_store(config))
