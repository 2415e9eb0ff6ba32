"""What happens around Hydra's jobs: all are checked before the first starts, and a sweep ends in one table."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, read_write

from whatchanged import tracking
from whatchanged.cli.dry_run import list_jobs
from whatchanged.cli.jobs import Request
from whatchanged.cli.launchers import as_checked_here, awaiting_every_job, launcher_of, require_launcher
from whatchanged.cli.messages import Stop
from whatchanged.cli.report import OUTPUTS, report
from whatchanged.config import LoggerConfig
from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.report.lines import study_lines
from whatchanged.report.terminal import print_comparison
from whatchanged.results import is_run, write_failure
from whatchanged.results.ownership import take_over
from whatchanged.results.sweeps import SWEEP_FILE, UNFINISHED, find_runs, write_sweep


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


def _stop_if_dry(jobs: Sequence[Request]) -> None:
    if not any(job.wanted for job in jobs):
        raise UserError("`only.corpus` leaves no job. Choose another method or corpus, or set only.corpus=null.")
    if any(job.dry_run for job in jobs):
        list_jobs(jobs)
        sys.exit(0)


class StudyCallback(Callback):
    def __init__(self, command: str) -> None:
        self.command = command
        self.jobs: list[Request] = []
        self._left_out: list[Request] = []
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
            _stop_if_dry([job])
            job.check()

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            folder = Path(config.hydra.sweep.dir)
            require_launcher(config.hydra)
            grid = list(self._expand(config, folder))
            self.jobs, self._left_out = [job for job in grid if job.wanted], [job for job in grid if not job.wanted]
            _stop_if_dry(self.jobs)
            if len({job.folder for job in grid}) < len(grid):
                raise UserError("hydra.sweep.subdir gives two jobs one folder. Put ${hydra.job.num} in it.")
            _warn_of_unused_paths(config.hydra.overrides.task, self.jobs)
            log.info("Checking %d jobs before any starts.", len(self.jobs))
            for job in self.jobs:
                as_checked_here(job, config.hydra).check()
            take_over(folder, self.command, (*OUTPUTS, SWEEP_FILE))
            typed = shlex.join(["whatchanged", self.command, *sys.argv[1:]])
            write_sweep(folder, typed, {job.folder: job.label for job in self.jobs})
            for job in self.jobs:
                if is_run(job.folder):  # until its job has run, it may be the result of other settings
                    write_failure(job.folder, UNFINISHED)
            if launcher_of(config.hydra) == "submitit":
                self._cleanup.enter_context(awaiting_every_job())

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            folder = Path(config.hydra.sweep.dir)
            self._cleanup.close()
            for job in self._left_out:  # Hydra has made it a folder
                if [path.name for path in job.folder.glob("*")] == [".hydra"]:
                    shutil.rmtree(job.folder)
            found = find_runs(folder)
            print_comparison(study_lines(found.runs))
            files, logger = report(folder, found), LoggerConfig(**self.jobs[0].settings["logger"])
            if logger.name == "wandb":
                with tracking.wandb_run(logger, folder, None, folder.name, {}) as run:
                    if run is not None:
                        tracking.log_report(run, files)
        if found.absent:
            listed = (f"  {folder / name}: {absent.reason}" for name, absent in found.absent.items())
            sys.exit("\n".join([f"Error: {len(found.absent)} of {len(self.jobs)} jobs failed.", *listed]))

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
