"""Progress bars and notices. Both go to standard error, which leaves standard output to the results."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from logging.handlers import BufferingHandler
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("whatchanged")

_FIRST_LINE, SECONDS_BETWEEN_LINES = 10, 60
_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


class _Notices(logging.Handler):
    """Prints above a live progress bar, where a plain stream handler would tear it."""

    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        _console.print(label + record.getMessage(), soft_wrap=True)


def show_notices() -> None:
    if not any(isinstance(handler, _Notices) for handler in log.handlers):
        log.addHandler(_Notices())
    log.setLevel(logging.INFO)


@contextmanager
def keeping_notices() -> Iterator[list[logging.LogRecord]]:
    """Yields a list, which gets the notices of the block."""
    log.addHandler(handler := BufferingHandler(sys.maxsize))
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


@contextmanager
def logging_to(path: Path, earlier: Sequence[logging.LogRecord] = ()) -> Iterator[None]:
    """The `earlier` notices go to this file, and then those of the block. So does the traceback of a failure."""
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    for notice in earlier:
        handler.handle(notice)
    log.addHandler(handler)
    try:
        yield
    except Exception as error:
        record = log.makeRecord(
            log.name, logging.ERROR, "", 0, "Failed.", (), (type(error), error, error.__traceback__)
        )
        handler.handle(record)  # to the file alone: the terminal gets one line
        raise
    finally:
        log.removeHandler(handler)
        handler.close()


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields `advance(amount)`. A terminal gets a bar; a pipe gets lines, from ten seconds to a minute apart."""
    if not (_console.is_terminal or _console.is_jupyter):
        yield _line_reporter(description, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    with Progress(*columns, console=_console, transient=True, speed_estimate_period=600) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


def duration(seconds: float) -> str:
    """For an estimate."""
    return f"{seconds / 3_600:,.1f} hours" if seconds > 5_400 else f"{max(1, seconds / 60) if seconds else 0:.0f} min"


def _line_reporter(description: str, total: float) -> Callable[[float], None]:
    start = reported = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, reported
        done += amount
        now = time.monotonic()
        if now - reported >= min(max(_FIRST_LINE, reported - start), SECONDS_BETWEEN_LINES) and 0 < done < total:
            reported = now
            left = timedelta(seconds=round((now - start) * (total - done) / done))
            log.info("%s: %.0f%%, %s left", description, 100 * done / total, left)

    return advance
