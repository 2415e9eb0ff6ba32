"""Hydra's errors and help, as a few lines that name the cause and the fix."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from whatchanged.config import PLUGIN_GROUPS, config_folder, leaves
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.packages import config_choices


def own_config(name: str) -> dict[str, Any]:
    return yaml.safe_load((config_folder() / f"{name}.yaml").read_bytes())


def groups_of(command: str) -> list[str]:
    entries = own_config(command)["defaults"]
    return [name for entry in entries if isinstance(entry, dict) for name in entry if " " not in name]


def choices_for_help(command: str) -> str:
    """A line for each group, with the choices on the whole search path, so with a user's own too."""
    options = GlobalHydra.instance().config_loader().get_group_options
    return "".join(f"{group}: {', '.join(sorted(options(group)))}\n" for group in sorted(groups_of(command)))


_NULL_GROUP = "Config group override must be a string or a list"
# Python 3.14 checks the help of each argument as it is added, and Hydra 1.3 gives one that is no string.
_NEW_ARGPARSE = "badly formed help string"
_MISTAKES = (UserError, OSError, HydraException, OmegaConfBaseException)


class Stop(BaseException):
    """Carries an error past Hydra, which would turn it into a warning, or print the overrides before it."""


def is_mistake(error: BaseException) -> bool:
    """False for a fault of the program, which should keep its traceback."""
    return isinstance(error, _MISTAKES) or str(error).startswith((_NULL_GROUP, _NEW_ARGPARSE))


def describe_failure(error: Exception, command: str) -> str:
    return explain(error, command) if is_mistake(error) else f"{type(error).__name__}: {explain(error, command)}"


def explain(error: BaseException, command: str) -> str:
    text = str(error)
    if isinstance(error, UserError):
        return text
    if isinstance(error, MissingConfigException) and "/" in (missing := error.missing_cfg_file or ""):
        # A model's name may be a Hub id or a folder, which has slashes of its own.
        group, _, name = missing.partition("/") if missing.startswith("model/") else missing.rpartition("/")
        options = error.options or list(config_choices(group))
        fix = {"model": " For any other model, use model.path=..."}.get(group, "")
        fix += f" For none, write {group}=[]." if group in PLUGIN_GROUPS else ""
        return f"There is no {group} '{name}'. {suggest(name, options)}{fix}"
    if isinstance(error, OverrideParseException):
        return f"""Cannot read '{error.override}'. Write key=value, and quote odd characters: 'key="a b, c"'."""
    if text.startswith(_NULL_GROUP):
        return (
            "A choice cannot be null. For none, write metric=[], fairness=[], debias=none, corpus=none or logger=none."
        )
    if text.startswith(_NEW_ARGPARSE):
        return "Hydra 1.3 cannot start on Python 3.14 or newer. Install whatchanged with Python 3.11, 3.12 or 3.13."
    if "Ambiguous value" in text:
        return f"""{first_line(error)}: add -m to sweep, write a list as key=[a,b], or quote text as 'key="a, b"'."""
    if found := re.search(r"Could not override '([^']+)'", text):
        return _unknown_key(found[1], command)
    return first_line(error)


def _unknown_key(key: str, command: str) -> str:
    known = list(_known_keys(command))
    if owners := [owner for name, owner in known if name == key and owner]:
        # Hydra first composes a sweep without its swept choices, and only ++ may set a key that is not there.
        in_a_sweep = f"If you sweep over choices that all have the key, write ++{key}=..."
        return f"The key '{key}' exists only with {' or '.join(owners)}. Add that. {in_a_sweep}"
    if key in dict(_known_keys("train")) and command != "train":
        return f"The key '{key}' belongs to train, not to {command}."
    if key.startswith("trainer."):
        return f"Unknown key '{key}'. To set another of Lightning's options, write +{key}=..."
    fix = suggest(key, dict(known))
    return f"Unknown key '{key}'. {fix if fix.startswith('Did') else 'See the keys with --help.'}"


def _known_keys(command: str) -> Iterator[tuple[str, str | None]]:
    """Every key that the command can have, with the choice that brings it in."""
    primary = own_config("shared") | own_config(command)
    if "task" in primary.pop("defaults"):
        yield from ((key, None) for key, _ in leaves(own_config("task")))
    primary.pop("hydra", None)
    yield from ((key, None) for key, _ in leaves(primary))
    for group in groups_of(command):
        yield group, None
        for choice, file in config_choices(group).items():
            prefix = f"{group}.{choice}." if group in PLUGIN_GROUPS else f"{group}."
            yield from (
                (key, f"{group}={choice}") for key, _ in leaves(yaml.safe_load(file.read_bytes()) or {}, prefix)
            )
