"""Lightning's loggers, opened and closed around one job. A logger's failure never costs the run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from whatchanged.config import LoggerConfig
from whatchanged.integrations import wandb_run as tracking
from whatchanged.results import RunLabel

CSV_LOG = "logs/metrics.csv"


class _ForgivingWandbLogger(WandbLogger):
    failed = False

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not self.failed:
            self.failed = True
            with tracking.forgiven("logging"):
                super().log_metrics(metrics, step)
                self.failed = False


@contextmanager
def open_loggers(
    config: LoggerConfig,
    folder: Path,
    label: RunLabel,
    group: str | None,
    settings: dict[str, Any],
    csv_folder: Callable[[], Path] | None = None,
) -> Iterator[list[Logger]]:
    """`csv_folder` is asked where `CSV_LOG` is to go, if that log is kept. By default it goes in `folder`."""
    if config.name == "none":
        yield []
        return
    if config.name == "wandb":
        with tracking.wandb_run(config, folder, label, group, settings) as run:
            if run is not None:
                yield [_ForgivingWandbLogger(experiment=run, save_dir=folder)]
                return
    logger = CSVLogger(csv_folder() if csv_folder else folder, name="logs", version="", flush_logs_every_n_steps=10)
    try:
        yield [logger]
    finally:
        logger.save()


def log_report(loggers: Iterable[Logger], files: Sequence[Path]) -> None:
    for logger in loggers:
        if isinstance(logger, _ForgivingWandbLogger) and not logger.failed:
            tracking.log_report(logger.experiment, files)
