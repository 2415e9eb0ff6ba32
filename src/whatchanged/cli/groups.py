"""The config groups that a command takes. Hydra's own help would list those of every command."""

from typing import Any

import yaml
from hydra.core.global_hydra import GlobalHydra

from whatchanged.config import config_folder


def own_config(name: str) -> dict[str, Any]:
    return yaml.safe_load((config_folder() / f"{name}.yaml").read_bytes())


def groups_of(command: str) -> list[str]:
    entries = own_config(command)["defaults"]
    return [name for entry in entries if isinstance(entry, dict) for name in entry if " " not in name]


def choices_for_help(command: str) -> str:
    """A line for each group, with the choices on the whole search path, so with a user's own too."""
    options = GlobalHydra.instance().config_loader().get_group_options
    return "".join(f"{group}: {', '.join(sorted(options(group)))}\n" for group in sorted(groups_of(command)))
