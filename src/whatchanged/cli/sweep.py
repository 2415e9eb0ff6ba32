"""What happens around Hydra's jobs: all are checked before the first starts, and a sweep ends in one table."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, read_write

from whatchanged.cli.jobs import Checked, Request
from whatchanged.cli.launchers import as_checked_here, launcher_of, require_launcher, submitted_jobs, wait_for_jobs
from whatchanged.cli.messages import Stop
from whatchanged.cli.settings import typed_config
from whatchanged.config import LoggerConfig
from whatchanged.console import log
from whatchanged.errors import UserError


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
        from whatchanged.workflows.dry_run import list_jobs

        list_jobs([(job.label, typed_config(job.command, job.settings), job.settings) for job in jobs])
        sys.exit(0)


def _choices(override: Override) -> list[str]:
    """The arguments that one override stands for, as `seed=0,1` does for `seed=0` and `seed=1`."""
    if not override.is_sweep_override():
        return [f"{override.get_key_element()}={override.get_value_element_as_str()}"]
    if not override.is_discrete_sweep():
        raise UserError(f"Cannot sweep over '{override.input_line}'. List its values, as in seed=0,1,2.")
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


class StudyCallback(Callback):
    _running: ClassVar[tuple["StudyCallback", DictConfig] | None] = None  # this process's sweep
    checked: ClassVar[list[Checked]] = []  # of a single job, until that job takes it

    def __init__(self, command: str) -> None:
        self.command = command
        self.jobs: list[Request] = []
        self._left_out: list[Request] = []
        self._submitted_earlier: set[str] = set()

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
            StudyCallback.checked[:] = [job.check()]

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with _past_hydra():
            if self.command == "trace":
                raise UserError("trace takes one model and one file at a time. Leave out -m.")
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
            from whatchanged.workflows.reporting import begin_sweep  # late, as all that is slow to import

            typed = shlex.join(["whatchanged", self.command, *sys.argv[1:]])
            begin_sweep(folder, self.command, typed, {job.folder: job.label for job in self.jobs})
            self._submitted_earlier = submitted_jobs(config.hydra)
            StudyCallback._running = self, config

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        from whatchanged.workflows.reporting import end_sweep

        with _past_hydra():
            for job in self._left_out:  # Hydra has made it a folder
                if [path.name for path in job.folder.glob("*")] == [".hydra"]:
                    shutil.rmtree(job.folder)
            gate = any(job.settings["gate"] for job in self.jobs)
            end_sweep(Path(config.hydra.sweep.dir), LoggerConfig(**self.jobs[0].settings["logger"]), gate=gate)

    @classmethod
    def end_abandoned_sweep(cls) -> None:
        """Wait for the jobs that the launcher no longer waits for, and then end the sweep as Hydra would have."""
        assert cls._running is not None
        callback, config = cls._running
        wait_for_jobs(config.hydra, submitted_jobs(config.hydra) - callback._submitted_earlier)
        callback.on_multirun_end(config)

    def _expand(self, config: DictConfig, folder: Path) -> Iterator[Request]:
        """The jobs that Hydra's sweeper is about to launch."""
        loader = GlobalHydra.instance().config_loader()
        swept = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
        overrides = OverridesParser.create(loader).parse_overrides([*swept, *config.hydra.overrides.task])
        latest = {override.get_key_element(): override for override in overrides}
        for number, arguments in enumerate(product(*map(_choices, latest.values()))):
            job = loader.load_sweep_config(config, list(arguments))
            with read_write(job.hydra):
                job.hydra.job.num = job.hydra.job.id = number
            request = Request.of(self.command, job, arguments, folder / str(job.hydra.sweep.subdir))
            yield request.in_sweep(folder, launcher_of(config.hydra))
