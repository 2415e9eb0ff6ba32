"""Puts the config folders of installed packages on Hydra's search path."""

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

from whatchanged.console import log
from whatchanged.packages import installed_packages


class InstalledPackages(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        folders = installed_packages().folders
        if folders:  # Hydra puts --config-dir before the first "schema", and a user's own files should come first
            search_path.append("schema", "structured://")
        for folder in folders:
            search_path.append("installed package", f"file://{folder}")


def use_installed_packages() -> None:
    """Call this before Hydra starts. A launcher's workers are sent the search path that it then builds."""
    for problem in installed_packages().problems:
        log.warning("%s", problem)
    Plugins.instance().register(InstalledPackages)
