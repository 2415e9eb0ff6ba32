"""One Weights & Biases run for each job: online for a user who is logged in, and never a prompt."""

import netrc
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from whatchanged.config import LoggerConfig
from whatchanged.console import log
from whatchanged.errors import first_line
from whatchanged.results import RunLabel
from whatchanged.results.sheets import read_sheet

STEP = "trainer/global_step"
_SECONDS_TO_START = 30
_MOST_TABLE_ROWS = 2_000


def wandb_mode() -> str:
    """`WANDB_MODE` wins, except that going online with no credentials would prompt for them."""
    asked = os.environ.get("WANDB_MODE") or "online"
    if asked in ("offline", "dryrun", "disabled"):
        return asked
    if logged_in():
        return asked
    if "WANDB_MODE" in os.environ:
        log.warning("WANDB_MODE is '%s', but you are not logged in. Run `wandb login` to go online.", asked)
    return "offline"


def logged_in() -> bool:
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
    config: LoggerConfig, folder: Path, label: RunLabel | None, group: str | None, settings: dict[str, Any]
) -> Iterator[Any | None]:
    """Yields the run, or None if W&B cannot start. It ends with the job's exit code. A sweep's own has no label."""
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


def log_report(run: Any, files: Sequence[Path]) -> None:
    """Tables, figures and the page, each for a panel, and all in one artifact. A long table is only in that."""
    import wandb

    with forgiven("logging the report"):
        artifact, logged = wandb.Artifact(f"report-{run.id}", type="report"), dict[str, Any]()
        for file in files:
            folder = file.parent.name if file.parent.name in ("figures", "tables", "comparison") else "tables"
            artifact.add_file(str(file), file.name if file.suffix == ".html" else f"{folder}/{file.name}")
            if file.suffix == ".html":
                logged["report"] = wandb.Html(file.read_text(encoding="utf-8"), inject=False)
            elif file.suffix == ".png":
                logged[f"figures/{file.stem}"] = wandb.Image(str(file))
            elif 0 < len(rows := read_sheet(file)) <= _MOST_TABLE_ROWS:
                columns = [_typed([row[name] for row in rows]) for name in rows[0]]
                logged[f"{folder}/{file.stem}"] = wandb.Table(
                    list(rows[0]), list(map(list, zip(*columns, strict=True)))
                )
        if logged:
            run.log_artifact(artifact)
            run.log(logged)


def _typed(column: list[str]) -> list[Any]:
    try:
        return [float(cell) if cell else None for cell in column]
    except ValueError:
        return column


def _start(
    mode: Any,
    config: LoggerConfig,
    folder: Path,
    label: RunLabel | None,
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
        dir=folder.absolute(),
        name="-".join([label.model, *(label.stages or ["none"]), f"seed{label.seed}"]) if label else "report",
        group=group,
        job_type=label.command if label else "report",
        config={**asdict(label), "settings": settings} if label else {},
        reinit="create_new",
        settings=wandb.Settings(silent=True, console="off", init_timeout=_SECONDS_TO_START, login_timeout=1),
    )
