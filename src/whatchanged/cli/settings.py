"""From Hydra's composed config to the typed one."""

import inspect
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from types import GenericAlias
from typing import Any, get_type_hints

import yaml
from hydra.utils import get_method
from omegaconf import DictConfig, OmegaConf
from pydantic import ConfigDict, TypeAdapter, ValidationError

from whatchanged.config import MeasureConfig, Plugin, TrainConfig, config_folder
from whatchanged.errors import UserError, suggest
from whatchanged.results import run_behind

# Parameters of a plugin's function that the pipeline fills in.
_SUPPLIED = ("model", "data", "earlier")
_GROUPS = ("metric", "mediation")


def plain_settings(command: str, config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """The resolved config as plain data, which is what a run records."""
    keys = [str(key) for key in config if key != "hydra"]
    nodes = {key: config[key] for key in keys}
    settings: dict[str, Any] = {
        key: OmegaConf.to_container(node, resolve=True, throw_on_missing=True) if OmegaConf.is_config(node) else node
        for key, node in nodes.items()
    }
    for group in _GROUPS:
        settings.setdefault(group, {})
    if command == "evaluate":
        _inherit(settings, {override.lstrip("+~").split("=")[0] for override in overrides})
    for options in (options for group in _GROUPS for options in settings[group].values()):
        if isinstance(options, dict) and isinstance(options.get("path"), str):
            options["path"] = str(Path(options["path"]).expanduser().absolute())  # so that it can be inherited
    return settings


def _inherit(settings: dict[str, Any], given: set[str]) -> None:
    """A run is scored as it was before, except where the command line says otherwise.

    Only options are taken from the run. Which function is called is never read from a results file.
    """
    run = run_behind(str(settings["model"]["path"]))
    if run is None or "experiment" in given:
        return
    recorded = run.provenance["config"]
    if "data" not in given:
        settings["data"] = recorded["data"]
    metrics = settings["metric"]
    if "metric" not in given and recorded["metric"]:
        files = {file.stem: file for file in (config_folder() / "metric").glob("*.yaml")}
        named = [name for name in metrics if any(key.startswith(f"metric.{name}.") for key in given)]
        names = [name for name in dict.fromkeys([*recorded["metric"], *named]) if name in metrics or name in files]
        settings["metric"] = {name: metrics.get(name) or yaml.safe_load(files[name].read_bytes()) for name in names}
    for name, options in settings["metric"].items():
        for key, value in recorded["metric"].get(name, {}).items():
            if key in options and key != "_target_" and f"metric.{name}.{key}" not in given:
                options[key] = value


def typed_config(command: str, settings: dict[str, Any]) -> Any:
    schema = TrainConfig if command == "train" else MeasureConfig
    for key in settings.keys() - (known := {field.name for field in fields(schema)}):
        raise UserError(f"Unknown key '{key}'. {suggest(key, known)}")
    values = dict(settings)
    for group in _GROUPS:
        values[group] = {name: _plugin(f"{group}.{name}", name, node) for name, node in settings[group].items()}
    if "debias" in values:
        options = dict(values["debias"])
        values["debias"] = _plugin("debias", options.pop("name"), options)
    return _validate(TypeAdapter(schema), values, "")


def _plugin(key: str, name: str, node: Any) -> Plugin:
    """A plugin's options are typed by the signature of its function."""
    if not isinstance(node, dict) or "_target_" not in node:
        group = key.split(".")[0]
        raise UserError(f"{key} has options, but is not selected. Add it to {group}=[...].")
    try:
        function = get_method(node["_target_"])
    except (ImportError, ValueError) as error:
        raise UserError(f"{key}._target_ names '{node['_target_']}', which cannot be imported.") from error
    known = [parameter for parameter in inspect.signature(function).parameters if parameter not in _SUPPLIED]
    hints, options = get_type_hints(function), {}
    for option, value in node.items():
        if option == "_target_":
            continue
        if option not in known:
            raise UserError(f"Unknown key '{key}.{option}'. {suggest(option, known) if known else ''}")
        # Inside a list, because pydantic takes no config for a bare dataclass.
        hint: Any = GenericAlias(list, hints.get(option, Any))
        adapter = TypeAdapter(hint, config=ConfigDict(coerce_numbers_to_str=True, extra="forbid"))
        if "Sequence" in str(hint) and isinstance(value, str | int):
            value = [value]
        (options[option],) = _validate(adapter, [value], f"{key}.{option}")
    return Plugin(name, function, options)


def _validate(adapter: TypeAdapter[Any], value: Any, prefix: str) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(filter(None, [prefix, *(part for part in problem["loc"] if isinstance(part, str))]))
        if problem["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
            raise UserError(f"Unknown key '{key}'. See the keys with --cfg job.") from error
        raise UserError(f"{key} cannot be {problem['input']!r}. {problem['msg']}.") from error
