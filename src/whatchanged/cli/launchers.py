"""Under Hydra's launchers, a job that is killed outright must not take the sweep with it."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from whatchanged.cli.jobs import Request
from whatchanged.console import show_notices
from whatchanged.errors import UserError, first_line
from whatchanged.results import write_failure

_PLUGINS = {"joblib": "hydra_plugins.hydra_joblib_launcher", "submitit": "hydra_plugins.hydra_submitit_launcher"}


def launcher_of(hydra: Any) -> str | None:
    """The name of its extra. None for Hydra's own, which runs the jobs in turn."""
    return next((name for name, module in _PLUGINS.items() if hydra.launcher._target_.startswith(module)), None)


def require_launcher(hydra: DictConfig) -> None:
    if (name := launcher_of(hydra)) and not (find_spec("hydra_plugins") and find_spec(_PLUGINS[name])):
        raise UserError(f"This launcher is not installed. Run: pip install 'whatchanged[{name}]'")


def as_checked_here(request: Request, hydra: DictConfig) -> Request:
    """A login node lacks the job's GPUs, so as many CPU processes stand in for them."""
    if launcher_of(hydra) != "submitit":
        return request
    trainer = request.settings["trainer"]
    devices = trainer.get("devices", "auto")
    if devices in ("auto", -1):
        devices = hydra.launcher.get("gpus_per_node") or "auto"
    stand_in = {"accelerator": "cpu", "devices": len(devices) if isinstance(devices, list) else devices}
    return replace(request, settings=request.settings | {"trainer": trainer | stand_in})


def run_apart(request: Request) -> None:
    """In a process of its own: when a worker of joblib's dies, as for lack of memory, joblib ends all the others."""
    done = subprocess.run([sys.executable, "-m", __name__], input=pickle.dumps(request), check=False)
    if done.returncode:
        ending = f"signal {-done.returncode}" if done.returncode < 0 else f"exit status {done.returncode}"
        write_failure(request.folder, f"Its process ended with {ending}.")


@contextmanager
def awaiting_every_job() -> Iterator[None]:
    """Hydra's submitit launcher gives up at the first job that the scheduler killed, and has no option for that."""
    import submitit

    original = submitit.Job.results

    def results(job: Any) -> list[Any]:
        try:
            return original(job)
        except (submitit.core.utils.UncompletedJobError, submitit.core.utils.FailedJobError) as error:
            print(f"{first_line(error)} See {job.paths.stderr}", file=sys.stderr)
            return [JobReturn(status=JobStatus.COMPLETED)]

    submitit.Job.results = results  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        submitit.Job.results = original  # type: ignore[method-assign]


if __name__ == "__main__":
    show_notices()
    pickle.load(sys.stdin.buffer).run_in_sweep()  # from `run_apart`
