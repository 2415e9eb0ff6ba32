"""From Hydra's composed config to the typed one."""

import inspect
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from types import GenericAlias
from typing import Any, get_type_hints

from hydra.utils import get_method
from omegaconf import DictConfig, OmegaConf
from pydantic import ConfigDict, TypeAdapter, ValidationError

from whatchanged.cli.inheritance import inherit
from whatchanged.config import (
    FILE_OPTIONS,
    PLUGIN_GROUPS,
    SUPPLIED,
    CompareConfig,
    EvaluateConfig,
    MediateConfig,
    Plugin,
    TrainConfig,
    takes_axis,
)
from whatchanged.data.tables import existing_file
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.interpret.tracing.config import TraceConfig
from whatchanged.results.meaning import DEFAULT_AXIS

_SCHEMAS = {
    "train": TrainConfig,
    "evaluate": EvaluateConfig,
    "mediate": MediateConfig,
    "compare": CompareConfig,
    "trace": TraceConfig,
}
_LIMITS = {"greater_than_equal": "at least", "greater_than": "above", "less_than_equal": "at most"}


def plain_settings(command: str, config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """The resolved config as plain data, which is what a run records."""
    keys = [str(key) for key in config if key != "hydra"]
    nodes = {key: config[key] for key in keys}
    settings: dict[str, Any] = {
        key: OmegaConf.to_container(node, resolve=True, throw_on_missing=True) if OmegaConf.is_config(node) else node
        for key, node in nodes.items()
    }
    for group in _plugin_groups(command):
        settings.setdefault(group, {})
    if command == "evaluate":
        inherit(settings, {override.lstrip("+~").split("=")[0] for override in overrides})
    if command == "trace":
        settings |= _as_a_comparison(settings)
    if command in ("compare", "trace") and not any(
        override.lstrip("+").startswith(("model=", "model.path=", "experiment=")) for override in overrides
    ):
        raise UserError(f"{command} needs the model from after the training: add model.path=AFTER.")
    if command in ("compare", "trace") and "decisions" in settings["metric"]:
        chosen = any(override.lstrip("+").startswith(("metric=", "metric.decisions.")) for override in overrides)
        settings["metric"]["decisions"]["chat_only"] |= not chosen  # by default, only a chat model is asked
    # A release must not pass on the starter set by accident.
    if settings["gate"] is True and settings["data"] == "auto":
        settings["data"] = "public"
    if isinstance(settings.get("baseline"), str) and not settings["baseline"].strip():
        raise UserError("baseline is empty. If it comes from a shell variable, that is not set.")
    if isinstance(axis := settings["axis"], str) and Path(axis).suffix:
        settings["axis"] = str(Path(axis).expanduser().absolute())
    corpus, paths = settings.get("corpus", {}), settings.get("paths", {})
    if corpus.get("path") and corpus["name"] in paths:  # two spellings of one thing: a run records one
        paths[corpus["name"]], corpus["path"] = corpus["path"], None
    plugins = [options for group in _plugin_groups(command) for options in settings[group].values()]
    files = [(options, key) for options in [*plugins, corpus] for key in FILE_OPTIONS]
    if Path(str(corpus.get("hub") or "-")).is_dir():
        files.append((corpus, "hub"))
    for options, key in [*files, (settings, "examples"), *((paths, name) for name in paths)]:
        if isinstance(options, dict) and isinstance(options.get(key), str):
            if not options[key].strip():
                raise UserError("A path is empty. If it comes from a shell variable, that is not set.")
            options[key] = str(Path(options[key]).expanduser().absolute())  # so that it can be inherited
    return settings


def _as_a_comparison(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that `trace` fills in, to measure the two models as `compare` would."""
    axis, side_effects = settings["axis"], settings["side_effects"]
    if axis is None and side_effects is False:  # as in the gate's own command
        axis = DEFAULT_AXIS
    scope = {"axis": axis or DEFAULT_AXIS, "side_effects": axis is None if side_effects is None else side_effects}
    return scope | {"weight_swap": False, "attribution": False, "curve": False, "refit_head": False}


def _plugin_groups(command: str) -> list[str]:
    return [field.name for field in fields(_SCHEMAS[command]) if field.name in PLUGIN_GROUPS]


def require_paths(command: str, settings: dict[str, Any]) -> None:
    """Refuses a wrong key, and a file or a model that is not there, before the slow imports."""
    config = typed_config(command, settings, with_plugins=False)
    plugins = [options for group in _plugin_groups(command) for options in settings[group].values()]
    own = (each for each in plugins if isinstance(each, dict) and str(each.get("_target_")).startswith("whatchanged."))
    files = [options.get(key) for options in own for key in FILE_OPTIONS]
    files += [config.axis] if Path(config.axis).suffix else []
    files += [config.examples] if command == "trace" else []
    files += [config.text.path] if command == "train" and config.text.name == "file" else []
    files += [config.corpus.path] if isinstance(config, EvaluateConfig) and config.corpus.name == "file" else []
    for file in files:
        if isinstance(file, str) and not Path(file).expanduser().exists():
            existing_file(file)  # which may yet find it inside a zip
    model = config.model
    for path, revision in [
        (model.path, model.revision),
        (getattr(config, "baseline", None), None),
        (model.parent, None),
    ]:
        if path and not Path(path).expanduser().exists():
            from whatchanged.models.loading.checkpoints import find_checkpoint

            find_checkpoint(path, revision).require_found()


def typed_config(command: str, settings: dict[str, Any], *, with_plugins: bool = True) -> Any:
    """Without plugins, none is imported, and their options are not checked."""
    schema = _SCHEMAS[command]
    for key in settings.keys() - (known := {field.name for field in fields(schema)}):
        raise UserError(f"Unknown key '{key}'. {suggest(key, known)}")
    values, plugin = dict(settings), _plugin if with_plugins else lambda _, name, __: Plugin(name, object, {})
    for group in _plugin_groups(command):
        if "_target_" in settings[group]:
            raise UserError(
                f"A file in {group}/ must begin with the line '# @package {group}.NAME', where NAME is its own."
            )
        values[group] = {name: plugin(f"{group}.{name}", name, node) for name, node in settings[group].items()}
    if "debias" in values:
        options = {key: value for key, value in values["debias"].items() if key != "about"}  # that is for the report
        if not options.keys() >= {"name", "_target_"}:
            raise UserError("A method's file in debias/ needs the keys name and _target_.")
        values["debias"] = plugin("debias", options.pop("name"), options)
    return _validate(TypeAdapter(schema), values, "")


def _plugin(key: str, name: str, node: Any) -> Plugin:
    """A plugin's options are typed by the signature of its function."""
    if not isinstance(node, dict) or "_target_" not in node:
        group = key.split(".")[0]
        raise UserError(f"{key} has options, but is not selected. Add it to {group}=[...].")
    try:
        function = get_method(node["_target_"])
    except (ImportError, ValueError) as error:
        cause = f" {type(error.__cause__).__name__}: {first_line(error.__cause__)}" if error.__cause__ else ""
        raise UserError(f"{key}._target_ names '{node['_target_']}', which cannot be imported.{cause}") from error
    given = ("model", *SUPPLIED, *getattr(function, "uses", ["axis"] if takes_axis(function) else []))
    known = [parameter for parameter in inspect.signature(function).parameters if parameter not in given]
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
        if limit := _LIMITS.get(problem["type"]):
            (bound,) = problem["ctx"].values()
            raise UserError(f"{key} must be {limit} {bound:g}, not {problem['input']}.") from error
        raise UserError(f"{key} cannot be {problem['input']!r}. {problem['msg']}.") from error
