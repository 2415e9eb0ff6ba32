"""Checking and running one job that Hydra has composed."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from whatchanged.cli.settings import plain_settings, typed_config
from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.results import LOG_FILE, Run

SHARED_FOLDER = ".shared"


@dataclass(frozen=True)
class Request:
    command: str
    config: DictConfig
    overrides: Sequence[str]
    folder: Path
    sweep: Path | None = None

    def check(self) -> None:
        """Meet every mistake that the job would meet, without doing or writing anything."""
        if any(sign in self.folder.name for sign in "=,"):
            raise UserError(f"The run folder '{self.folder.name}' has '=' or ',', so model.path could not name it.")
        self._call("prepare")

    def run(self) -> Run:
        with _log_file(self.folder / LOG_FILE):
            return self._call("run")

    def _call(self, step: str) -> Any:
        settings = plain_settings(self.command, self.config, self.overrides)
        config = typed_config(self.command, settings)
        # Imported late, so that --help and a mistyped key are answered without loading PyTorch.
        from whatchanged.pipelines.job import Job

        pipeline = import_module(f"whatchanged.pipelines.{'train' if self.command == 'train' else 'measure'}")
        group, shared = (self.sweep.name, self.sweep / SHARED_FOLDER) if self.sweep else (None, None)
        return getattr(pipeline, step)(config, Job(self.command, self.folder, settings, group, shared))


@contextmanager
def _log_file(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    try:
        yield
    except Exception as error:
        record = log.makeRecord(
            log.name, logging.ERROR, "", 0, "Failed.", (), (type(error), error, error.__traceback__)
        )
        handler.handle(record)  # to the file alone: the terminal gets one line
        raise
    finally:
        log.removeHandler(handler)
        handler.close()
