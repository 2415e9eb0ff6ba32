"""What happens around Hydra's jobs: all are checked before the first starts, and a sweep ends in one table."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, read_write

from whatchanged.cli.jobs import SHARED_FOLDER, Request
from whatchanged.cli.messages import Stop
from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.report.lines import study_lines, write_results_csv
from whatchanged.report.terminal import print_comparison
from whatchanged.results import is_run, read_failure, read_results
from whatchanged.results.ownership import take_over

TABLE_FILE = "results.csv"


@contextmanager
def _past_hydra() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Stop from error


class StudyCallback(Callback):
    def __init__(self, command: str) -> None:
        self.command = command
        self.jobs: list[Request] = []

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            if swept := config.hydra.sweeper.get("params"):
                raise UserError(f"This experiment is a sweep over {', '.join(swept)}. Add -m.")
            Request(self.command, config, list(config.hydra.overrides.task), Path(config.hydra.run.dir)).check()

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            folder = Path(config.hydra.sweep.dir)
            self.jobs = list(self._expand(config, folder))
            if len({job.folder for job in self.jobs}) < len(self.jobs):
                raise UserError("hydra.sweep.subdir gives two jobs one folder. Put ${hydra.job.num} in it.")
            log.info("Checking %d jobs before any starts.", len(self.jobs))
            for job in self.jobs:
                job.check()
            take_over(folder, self.command, (TABLE_FILE, SHARED_FOLDER))

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            folder = Path(config.hydra.sweep.dir)
            shutil.rmtree(folder / SHARED_FOLDER, ignore_errors=True)
            failures = {job.folder: read_failure(job.folder) for job in self.jobs}
            failed = [job for job in self.jobs if failures[job.folder] or not is_run(job.folder)]
            done = [job.folder for job in self.jobs if not failures[job.folder] and is_run(job.folder)]
            runs = {str(path.relative_to(folder)): read_results(path) for path in done}
            lines = study_lines(runs)
            write_results_csv(folder / TABLE_FILE, lines)
            print_comparison(lines)
            print(f"Every metric: {folder / TABLE_FILE}")
        if failed:
            listed = (f"  {job.folder}: {failures[job.folder] or 'it did not finish'}" for job in failed)
            sys.exit("\n".join([f"Error: {len(failed)} of {len(self.jobs)} jobs failed.", *listed]))

    def _expand(self, config: DictConfig, folder: Path) -> Iterator[Request]:
        """The jobs that Hydra's sweeper is about to launch."""
        loader = GlobalHydra.instance().config_loader()
        swept = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
        overrides = OverridesParser.create(loader).parse_overrides([*swept, *config.hydra.overrides.task])
        (jobs,) = BasicSweeper.split_arguments(overrides, max_batch_size=None)
        for number, arguments in enumerate(jobs):
            job = loader.load_sweep_config(config, list(arguments))
            with read_write(job.hydra):
                job.hydra.job.num = job.hydra.job.id = number
            yield Request(self.command, job, arguments, folder / str(job.hydra.sweep.subdir), folder)
