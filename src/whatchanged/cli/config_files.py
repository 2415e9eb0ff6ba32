"""Hydra's reader of config files, with a check that comes before OmegaConf writes out their aliases."""

from pathlib import Path

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult

from whatchanged.errors import UserError
from whatchanged.yaml_size import bounded_nodes


class FileConfigSource(file_config_source.FileConfigSource):
    """It has the name of Hydra's own, as Hydra refuses two names for one scheme when it scans for plugins again."""

    def load_config(self, config_path: str) -> ConfigResult:
        if (file := Path(self.path, self._normalize_file_name(config_path))).is_file():
            try:
                bounded_nodes(file.read_bytes(), file)
            except yaml.YAMLError as error:
                raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())[:300]}") from error
        return super().load_config(config_path)


def check_config_files() -> None:
    """Call this before Hydra starts. It has no public way to replace the reader of a scheme."""
    SourcesRegistry.instance().types[FileConfigSource.scheme()] = FileConfigSource
