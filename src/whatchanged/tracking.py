"""One Weights & Biases run for each job: online for a user who is logged in, and never a prompt."""

import netrc
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from whatchanged.config import LoggerConfig
from whatchanged.console import log
from whatchanged.errors import first_line
from whatchanged.results import RunLabel

_SECONDS_TO_START = 30


def wandb_mode() -> str:
    """`WANDB_MODE` wins, except that going online with no credentials would prompt for them."""
    asked = os.environ.get("WANDB_MODE") or "online"
    if asked in ("offline", "dryrun", "disabled"):
        return asked
    if _logged_in():
        return asked
    if "WANDB_MODE" in os.environ:
        log.warning("WANDB_MODE is '%s', but you are not logged in. Run `wandb login` to go online.", asked)
    return "offline"


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    for file in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, netrc.NetrcParseError):
            if host in netrc.netrc(Path(file).expanduser()).hosts:
                return True
    return False


@contextmanager
def forgiven(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("W&B failed at %s, and the run goes on: %s", doing, first_line(error))


@contextmanager
def wandb_run(
    config: LoggerConfig, folder: Path, label: RunLabel, group: str | None, settings: dict[str, Any]
) -> Iterator[Any | None]:
    """Yields the run, or None if W&B cannot start. The run ends with the job's exit code."""
    mode, run = wandb_mode(), None
    for attempt in dict.fromkeys([mode, "offline"]):
        with forgiven(f"starting {attempt}"):
            run = _start(attempt, config, folder, label, group, settings)
            break
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        if run is not None:
            with forgiven("finishing"):
                if run.offline:
                    log.info("W&B is offline. To upload: wandb sync %s", shlex.quote(str(Path(run.dir).parent)))
                elif run.url:
                    log.info("W&B: %s", run.url)
                run.finish(exit_code=exit_code)


def _start(
    mode: Any,
    config: LoggerConfig,
    folder: Path,
    label: RunLabel,
    group: str | None,
    settings: dict[str, Any],
) -> Any:
    if mode != "online":
        os.environ["WANDB_ERROR_REPORTING"] = "false"  # read when wandb is imported
    import wandb

    return wandb.init(
        mode=mode,
        project=config.project or os.environ.get("WANDB_PROJECT") or "whatchanged",
        entity=config.entity,
        dir=folder,
        name="-".join([label.model, *(label.stages or ["none"]), f"seed{label.seed}"]),
        group=group,
        job_type=label.command,
        config={**asdict(label), "settings": settings},
        reinit="create_new",
        settings=wandb.Settings(silent=True, console="off", init_timeout=_SECONDS_TO_START, login_timeout=1),
    )
