"""The Hydra entry point of `train`, `compare`, `trace`, `evaluate` and `mediate`."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from whatchanged.cli.messages import Stop, choices_for_help, explain, is_mistake
from whatchanged.config import config_folder, is_url, model_label
from whatchanged.console import log, show_notices
from whatchanged.packages import installed_packages


class InstalledPackages(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        folders = installed_packages().folders
        if folders:  # Hydra puts --config-dir before the first "schema", and a user's own files should come first
            search_path.append("schema", "structured://")
        for folder in folders:
            search_path.append("installed package", f"file://{folder}")


# For PyTorch, unless the user sets them.
ENVIRONMENT = {
    # Huge pages for large tensors. Without them, training on a CPU spends a tenth of its time in page faults.
    "THP_MEM_ALLOC_ENABLE": "1",
    # oneDNN keeps a kernel for each shape of a product. With its usual 1,024, a long run grows by 500 MB.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
}


def use_installed_packages() -> None:
    """Call this before Hydra starts. A launcher's workers are sent the search path that it then builds."""
    for problem in installed_packages().problems:
        log.warning("%s", problem)
    Plugins.instance().register(InstalledPackages)


# Our launcher configs take the names of the plugins' own, and Hydra warns that it checks them against those.
# This is set on import, because a launcher's workers compose the config too.
warnings.filterwarnings("ignore", r"\s*'hydra/launcher/\w+' is validated against ConfigStore")

# A run's folder is later passed as model.path, and an override cannot hold "=" or ",".
OmegaConf.register_new_resolver(
    "whatchanged.folder", lambda path: re.sub(r"[^\w.-]+", "_", model_label(str(path)))[-60:], replace=True
)
OmegaConf.register_new_resolver(
    "whatchanged.arm", lambda debias, corpus: debias if corpus == "none" else f"{debias}-{corpus}", replace=True
)
OmegaConf.register_new_resolver("whatchanged.pick", lambda key, cases, other: cases.get(key, other), replace=True)
OmegaConf.register_new_resolver("whatchanged.choices", choices_for_help, replace=True)


def _benchmarks_for_a_baseline(arguments: list[str]) -> None:
    """A default that depends on another key's value cannot be put in Hydra's list of defaults."""
    keys = [argument.lstrip("+~").partition("=")[0] for argument in arguments]
    if "baseline" in keys and "metric" not in keys and "baseline=null" not in arguments:
        arguments.insert(keys.index("baseline"), "metric=[crows,seat,total_effect,perplexity,associations]")


def _quote_urls(arguments: list[str]) -> None:
    """Hydra's grammar takes the # of URL#NAME only inside quotes."""
    for at, argument in enumerate(arguments):
        key, _, value = argument.partition("=")
        if key.lstrip("+") in ("model.path", "baseline"):
            arguments[at] = f"{key}={','.join(repr(each) if is_url(each) else each for each in value.split(','))}"


def launch(command: str) -> None:
    show_notices()
    _quote_urls(sys.argv)
    if not {"--help", "-h", "--hydra-help", "--cfg", "-c", "--info", "-i", "--version"} & set(sys.argv[1:]):
        log.info("Checking the settings and the inputs.")  # at once, as the libraries take seconds to import
    use_installed_packages()
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if command == "mediate":
        _benchmarks_for_a_baseline(sys.argv)
    wants_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises its errors, and leaves the wording to us
    try:
        entry = hydra.main(config_path=str(config_folder()), config_name=command, version_base="1.3")
        _outliving_lost_jobs(entry(_job))
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from the last checkpoint.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except (Exception, Stop) as caught:
        error = caught.__cause__ if isinstance(caught, Stop) and caught.__cause__ else caught
        if wants_traceback or not is_mistake(error):
            raise error from error.__cause__
        sys.exit(f"Error: {explain(error, command)}")
    finally:
        if not wants_traceback:
            del os.environ["HYDRA_FULL_ERROR"]


def _outliving_lost_jobs(main: Callable[[], None]) -> None:
    """Hydra's submitit launcher gives up at the first job that the scheduler killed, while the others still run."""
    try:
        main()
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit."):
            raise
        from whatchanged.cli.sweep import StudyCallback

        log.error("%s", error)
        StudyCallback.end_abandoned_sweep()


def _job(config: DictConfig) -> None:
    from whatchanged.cli.jobs import Request
    from whatchanged.cli.launchers import launcher_of, run_apart
    from whatchanged.cli.sweep import StudyCallback
    from whatchanged.workflows.reporting import apply_gate, show_run

    show_notices()
    state = HydraConfig.get()
    # Undo hydra.job.chdir=true. The job was checked where the user stands, and `wandb offline` keeps its file there.
    os.chdir(state.runtime.cwd)
    command, folder = str(state.job.config_name), Path(state.runtime.output_dir)
    request = partial(Request.of, command, config, list(state.overrides.task), folder)
    if state.mode == RunMode.MULTIRUN:
        job = request().in_sweep(Path(state.sweep.dir), launcher_of(state))
        if job.wanted:
            log.info("\nJob %d: %s", int(state.job.num) + 1, " ".join(state.overrides.task))
            if launcher_of(state) == "joblib":
                run_apart(job)
            else:
                job.run_in_sweep()
        return
    try:
        run = request().run(StudyCallback.checked.pop() if StudyCallback.checked else None)
    except Exception as error:
        raise Stop from error
    if command == "trace":
        from whatchanged.report.tracing.page import print_trace

        print_trace(run.record, Path(state.run.dir))
        return
    study = show_run(run, Path(state.run.dir))
    if config.gate:
        apply_gate(study)
