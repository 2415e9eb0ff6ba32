"""One Weights & Biases run for each job: in the mode that the user chose, and never with a prompt."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from whatchanged.config import LoggerConfig
from whatchanged.console import log
from whatchanged.errors import UserError, first_line
from whatchanged.results import RunLabel
from whatchanged.results.checksums import digest
from whatchanged.results.documents import read_sheet

STEP = "trainer/global_step"
ARM = "arm"  # the key of a run's config that the dashboard groups by
LOCAL_MODES = ("offline", "dryrun", "disabled")
DEFAULT_PROJECT = "whatchanged"
_SECONDS_TO_START = 30
_MOST_TABLE_ROWS = 2_000
# Runs that differ only in these are repeats of one arm.
_NOT_OF_THE_ARM = ("seed", "logger", "reuse")


def user_settings() -> Any:
    """W&B's settings, from its files and environment variables. Nothing is sent."""
    # Asking starts W&B's service, which reads this once, and so before the mode is known.
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    try:
        # Silent, or a login would ask the server for the user's name, to greet them.
        return wandb.setup(wandb.Settings(silent=True)).settings
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"W&B refuses its setting '{'.'.join(map(str, problem['loc']))}'. {problem['msg']}.") from error


def chosen_mode() -> str:
    """`WANDB_MODE`, else what `wandb offline` or `wandb disabled` stored, else online."""
    settings = user_settings()
    # With WANDB_DIR set, those commands write a file there, which W&B does not read when it starts.
    stored = settings.read_system_settings().all().get("mode")
    return stored if stored in LOCAL_MODES and "WANDB_MODE" not in os.environ else settings.mode


def logged_in() -> bool:
    """Whether W&B finds credentials for the user's server. They are not tried on it."""
    user_settings()
    import wandb

    return wandb.login(prompt=False, verify=False)


def wandb_mode() -> str:
    """The user's choice, except that going online with no credentials would prompt for them."""
    if (mode := chosen_mode()) in LOCAL_MODES:
        return mode
    with forgiven("reading your login"):
        if logged_in():
            return mode
    if "WANDB_MODE" in os.environ:
        log.warning("WANDB_MODE is '%s', but you are not logged in. Run `wandb login` to go online.", mode)
    return "offline"


def arm_name(label: RunLabel | None, folder: Path, group: str | None, settings: dict[str, Any]) -> str:
    """A name that runs share only if they are seeds of one arm of one sweep, and so may be averaged."""
    if label is None:
        return f"report {group}"
    sweep = next((parent for parent in folder.absolute().parents if parent.name == group), group)
    decisive = {key: value for key, value in settings.items() if key not in _NOT_OF_THE_ARM}
    code = digest([label.command, str(sweep), decisive])[:8]
    return " ".join(filter(None, [_title(label), group, code]))


def _title(label: RunLabel) -> str:
    return "-".join([label.model, *(label.stages or ["none"])])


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
    attempts, run = [], None
    with forgiven("reading its settings"):
        mode = wandb_mode()
        attempts = [mode] if mode in LOCAL_MODES else [mode, "offline"]
    for attempt in attempts:
        with forgiven(f"starting {attempt}"):
            run = _start(attempt, config, folder, label, group, settings)
            break
    exit_code = 1
    try:
        if run is not None and label is not None:
            with forgiven("setting its axis"):  # Lightning does this only for a run that it starts itself
                run.define_metric(STEP)
                run.define_metric("*", step_metric=STEP, step_sync=True)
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
    """Log tables, figures and the page as panels, and all in one artifact. A long table goes only in the artifact."""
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
            elif file.suffix == ".json":
                verdict = json.loads(file.read_bytes())
                run.summary.update({"verdict": verdict["verdict"], "verdict_reasons": " ".join(verdict["reasons"])})
                run.summary.update({f"verdict_on/{axis}": word for axis, word in verdict["axes"].items()})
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
    import wandb

    described = {**asdict(label), "settings": settings} if label else {}
    return wandb.init(
        mode=mode,
        project=config.project or user_settings().project or DEFAULT_PROJECT,
        entity=config.entity,
        dir=folder.absolute(),
        name=f"{_title(label)}-seed{label.seed}" if label else "report",
        group=group,
        job_type=label.command if label else "report",
        config={**described, ARM: arm_name(label, folder, group, settings)},
        reinit="create_new",
        settings=wandb.Settings(silent=True, console="off", init_timeout=_SECONDS_TO_START, login_timeout=1),
    )
