"""Under Hydra's launchers, a job that is killed outright must not take the sweep with it."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from whatchanged.cli.jobs import Request
from whatchanged.console import show_notices
from whatchanged.errors import UserError
from whatchanged.results import write_failure

_SUBMITTED = "_submitted.pkl"
_PLUGINS = {"joblib": "hydra_plugins.hydra_joblib_launcher", "submitit": "hydra_plugins.hydra_submitit_launcher"}


def launcher_of(hydra: Any) -> str | None:
    """The launcher, named as its pip extra is. None for Hydra's own, which runs the jobs in turn."""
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
    """Run a job in its own process. If a joblib worker dies, as for lack of memory, joblib ends all the others."""
    done = subprocess.run([sys.executable, "-m", __name__], input=pickle.dumps(request), check=False)
    if done.returncode:
        ending = f"signal {-done.returncode}" if done.returncode < 0 else f"exit status {done.returncode}"
        write_failure(request.folder, f"Its process ended with {ending}.")


def submitted_jobs(hydra: DictConfig) -> set[str]:
    """The ids of the jobs that submitit has left files for in its folder."""
    if launcher_of(hydra) != "submitit":
        return set()
    root = Path(str(hydra.launcher.submitit_folder).partition("%")[0])
    return {file.name.removesuffix(_SUBMITTED) for file in root.rglob(f"*{_SUBMITTED}")}


def wait_for_jobs(hydra: DictConfig, ids: Iterable[str]) -> None:
    import submitit

    for job in ids:
        if hydra.launcher._target_.endswith("SlurmLauncher"):
            submitit.SlurmJob[Any](hydra.launcher.submitit_folder, job).wait()
        else:  # a local job's id is that of its process
            with suppress(ChildProcessError):
                os.waitpid(int(job), 0)


if __name__ == "__main__":
    show_notices()
    pickle.load(sys.stdin.buffer).run_in_sweep()  # from `run_apart`
