"""What happens around Hydra's jobs: all are checked before the first starts, and a sweep ends in one table."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, read_write

from whatchanged.cli.jobs import Request
from whatchanged.cli.launchers import as_checked_here, awaiting_every_job, launcher_of, require_launcher
from whatchanged.cli.messages import Stop
from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.report.lines import study_lines, write_results_csv
from whatchanged.report.terminal import print_comparison
from whatchanged.results import is_run, read_failure, read_results, write_failure
from whatchanged.results.ownership import take_over

TABLE_FILE = "results.csv"
_UNFINISHED = "It did not finish."


@contextmanager
def _past_hydra() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Stop from error


def _warn_of_unused_paths(overrides: Iterable[str], jobs: Iterable[Request]) -> None:
    used = {job.settings.get("corpus", {}).get("name") for job in jobs}
    for key in (override.lstrip("+").partition("=")[0] for override in overrides):
        name = {"paths.jigsaw": "jigsaw", "paths.rtgender": "rtgender", "corpus.path": "file"}.get(key)
        if name and name not in used and (name != "file" or used <= {"none", "starter"}):
            log.warning("%s is not used. Add corpus=%s to use it.", key, name)


class StudyCallback(Callback):
    def __init__(self, command: str) -> None:
        self.command = command
        self.jobs: list[Request] = []
        self._cleanup = ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        """Launchers pickle Hydra's callbacks for their workers, which need none of this state."""
        return StudyCallback, (self.command,)

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            if swept := config.hydra.sweeper.get("params"):
                raise UserError(f"This experiment is a sweep over {', '.join(swept)}. Add -m.")
            job = Request.of(self.command, config, list(config.hydra.overrides.task), Path(config.hydra.run.dir))
            _warn_of_unused_paths(config.hydra.overrides.task, [job])
            job.check()

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            folder = Path(config.hydra.sweep.dir)
            require_launcher(config.hydra)
            self.jobs = list(self._expand(config, folder))
            if len({job.folder for job in self.jobs}) < len(self.jobs):
                raise UserError("hydra.sweep.subdir gives two jobs one folder. Put ${hydra.job.num} in it.")
            _warn_of_unused_paths(config.hydra.overrides.task, self.jobs)
            log.info("Checking %d jobs before any starts.", len(self.jobs))
            for job in self.jobs:
                as_checked_here(job, config.hydra).check()
            take_over(folder, self.command, (TABLE_FILE,))
            for job in self.jobs:
                if is_run(job.folder):  # until its job has run, it may be the result of other settings
                    write_failure(job.folder, _UNFINISHED)
            if launcher_of(config.hydra) == "submitit":
                self._cleanup.enter_context(awaiting_every_job())

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            folder = Path(config.hydra.sweep.dir)
            self._cleanup.close()
            failures = {job.folder: read_failure(job.folder) for job in self.jobs}
            failed = [job for job in self.jobs if failures[job.folder] or not is_run(job.folder)]
            done = [job.folder for job in self.jobs if not failures[job.folder] and is_run(job.folder)]
            runs = {str(path.relative_to(folder)): read_results(path) for path in done}
            lines = study_lines(runs)
            write_results_csv(folder / TABLE_FILE, lines)
            print_comparison(lines)
            print(f"Every metric: {folder / TABLE_FILE}")
        if failed:
            listed = (f"  {job.folder}: {failures[job.folder] or _UNFINISHED}" for job in failed)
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
            request = Request.of(self.command, job, arguments, folder / str(job.hydra.sweep.subdir))
            yield request.in_sweep(folder, launcher_of(config.hydra))
