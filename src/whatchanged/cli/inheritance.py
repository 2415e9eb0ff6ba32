"""`evaluate` scores a run as it was scored before, except where the command line says otherwise.

Only options are taken from the run. Which function is called is never read from a results file.
"""

from pathlib import Path
from typing import Any

import yaml
from hydra import compose
from omegaconf import OmegaConf

from whatchanged.packages import config_choices
from whatchanged.results import run_behind

Settings = dict[str, Any]


def inherit(settings: Settings, given: set[str]) -> None:
    """Copy a run's recorded settings into `settings`, except the keys that are `given` on the command line."""
    run = run_behind(str(settings["model"]["path"]))
    if run is None or "experiment" in given:
        return
    recorded = run.provenance["config"]
    for key in {"data", "axis", "side_effects"} & recorded.keys() - given:
        settings[key] = recorded[key]
    if run.run.command != "train":  # there, they describe the model that training started from
        _take_options(settings, recorded, "model", given | {"model.path", "model.revision"})
    has_corpus = recorded.get("corpus", {}).get("name", "none") != "none"
    has_corpus &= any(metric.meaning.of_classifier for metric in run.metrics.values())  # else it has no classifier
    if recorded["metric"] or has_corpus:
        _take_plugins(settings, recorded, "metric", given)
    for name, options in settings["metric"].items() if "axis" not in recorded else ():
        if options.get("bias_types") == ["gender"] and f"metric.{name}.bias_types" not in given:
            options["bias_types"] = None  # that was the default, which now follows the axis
    for key in {"tolerance", "margin"} & recorded.keys():
        if not given & {key, "metric", "axis", "side_effects"}:
            settings[key] = recorded[key]
    if "refit_head" not in given:
        settings["refit_head"] = recorded.get("refit_head", False)
    if recorded.get("refit_head") and "refit_head" not in given:
        _take_options(settings, recorded, "refit", given)
        if not any(key.partition(".")[0] == "text" for key in given):
            settings["text"] = recorded["text"]
    if run.experiment is None:  # it is of the first release, which had one frame and did not record it
        for group in ("metric", "mediation"):
            for name, options in settings[group].items():
                if "frame" in options and f"{group}.{name}.frame" not in given:
                    options["frame"] = "vig"
    if has_corpus:
        if "fairness" in recorded:  # a comparison has none
            _take_plugins(settings, recorded, "fairness", given)
        if "corpus" not in given:
            own = {key: value for key, value in settings["corpus"].items() if f"corpus.{key}" in given}
            settings["corpus"] = recorded["corpus"] | own
        _take_options(settings, recorded, "split", given)
        _take_options(settings, recorded, "paths", given | {"paths.stages"})


def _take_options(settings: Settings, recorded: Settings, group: str, given: set[str]) -> None:
    for key, value in recorded.get(group, {}).items():
        if key in settings[group] and key != "_target_" and f"{group}.{key}" not in given:
            settings[group][key] = value


def _take_plugins(settings: Settings, recorded: Settings, group: str, given: set[str]) -> None:
    chosen, inner = settings[group], {key.removeprefix(f"{group}.") for key in given if key.startswith(f"{group}.")}
    if group not in given:
        files = config_choices(group)
        named = [name for name in chosen if any(key.startswith(f"{name}.") for key in inner)]
        names = [name for name in dict.fromkeys([*recorded[group], *named]) if name in chosen or name in files]
        settings[group] = {name: chosen.get(name) or _options_in(files[name]) for name in names}
    for name in settings[group]:
        _take_options(settings[group], recorded[group], name, inner)


def _options_in(file: Path) -> Any:
    """A package's file may build on another, through a list of defaults that only Hydra can follow."""
    if "defaults" not in (options := yaml.safe_load(file.read_bytes()) or {}):
        return options
    group, name = file.parent.name, file.stem
    return OmegaConf.to_container(compose("evaluate", [f"{group}={name}"])[group][name], resolve=True)
