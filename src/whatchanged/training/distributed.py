"""Training on several devices. The processes are spawned for one stage, and only train.

Lightning's plain `ddp` would run the whole command again in each, and so under `-m` the whole sweep.
"""

import logging
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException

from whatchanged.console import show_notices
from whatchanged.training.module import log_values

LIGHTNING = ("pytorch_lightning", "lightning_fabric")


def _end_with_the_job() -> None:
    """An orphan would go on writing to an entry that is no longer locked."""
    if job := multiprocessing.parent_process():
        job.join()
        os._exit(1)


class Spawn(DDPStrategy):
    def __init__(self) -> None:
        # The others wait while the first process measures the model, which can take hours.
        # An untied masked model keeps a bias that nothing uses.
        super().__init__(
            start_method="spawn", timeout=timedelta(days=2), broadcast_buffers=False, find_unused_parameters=True
        )

    def setup_distributed(self) -> None:
        for name in LIGHTNING:
            logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="|".join(LIGHTNING))
        threading.Thread(target=_end_with_the_job, daemon=True).start()
        super().setup_distributed()
        if self.is_global_zero:
            show_notices()

    def on_exception(self, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException):  # it would exit with 0, and the job would wait for ever
            os._exit(128 + signal.SIGTERM)
        super().on_exception(exception)


class _Relay(Logger):
    """Hands the first process's curves to the job's own, which alone writes logs."""

    name = version = "relay"

    def __init__(self) -> None:
        super().__init__()
        self.queue = multiprocessing.get_context("spawn").SimpleQueue()

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.queue.put((dict(metrics), step))

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The job has logged its config."""


@contextmanager
def relayed(loggers: Sequence[Logger]) -> Iterator[list[Logger]]:
    relay = _Relay()

    def forward() -> None:
        for values, step in iter(relay.queue.get, None):
            log_values(loggers, values, step)

    thread = threading.Thread(target=forward, daemon=True)
    thread.start()
    yield [relay]
    # Not after a failure: a process that was killed may have died holding the queue's lock.
    relay.queue.put(None)
    thread.join()
