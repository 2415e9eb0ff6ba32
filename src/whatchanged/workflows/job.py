"""One job of a command: where it writes, and how it records itself."""

import os
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from whatchanged.comparison.study import arrange
from whatchanged.config import LoggerConfig, ModelConfig
from whatchanged.console import log
from whatchanged.errors import Damaged, UserError, first_line
from whatchanged.integrations.loggers import CSV_LOG, log_report, open_loggers
from whatchanged.models.language_model import LanguageModel, reading_as
from whatchanged.models.loading.checkpoints import Checkpoint
from whatchanged.models.loading.language_models import load_quietly
from whatchanged.report.page import write_report
from whatchanged.results import (
    MODEL_FOLDERS,
    Metric,
    Run,
    RunLabel,
    is_run,
    run_behind,
    write_results,
)
from whatchanged.results.ownership import (
    OUTPUTS,
    REPORT_OUTPUTS,
    Draft,
    checked_file,
    drafting,
    first_release_files,
    read_listing,
    require_ours,
    take_over,
)
from whatchanged.results.sweeps import Found
from whatchanged.training.module import log_metrics

_PACKAGES = ("whatchanged", "torch", "transformers", "tokenizers", "pytorch-lightning", "datasets", "numpy", "scipy")
_FEW_WEIGHTS = 5 * 10**8  # fewer are converted to float32 once, and not for each pass. The results are the same.


@dataclass(frozen=True)
class Job:
    command: str
    folder: Path
    settings: dict[str, Any]  # the resolved config, as plain data
    group: str | None = None  # the name of its sweep
    started: float = field(default_factory=time.monotonic)
    draft: Draft | None = None  # inside `writing`
    loggers: Sequence[Any] = ()  # inside `writing`

    @property
    def output(self) -> Path:
        """Where its files are written, before they move to `folder`."""
        assert self.draft is not None
        return self.draft.folder

    @property
    def has_earlier_work(self) -> bool:
        """Whether its folder holds a finished run or a saved model, which must stay until this run is whole."""
        return is_run(self.folder) or (self.folder / "model" / "config.json").is_file()

    def require_safe_folder(self, *model_sources: str) -> None:
        """Refuses a folder that is not this command's, or in which the run would replace something that it reads."""
        folder = self.folder.resolve()
        if any(Path(source).is_relative_to(folder / name) for source in model_sources for name in OUTPUTS):
            raise UserError(f"{self.folder} holds the model that this run reads. Choose another output folder.")
        require_ours(self.folder, self.command, OUTPUTS)
        if listing := read_listing(folder):
            written = [*listing.files, *([] if listing.complete else first_release_files(folder))]
            named = {os.path.realpath(os.path.expanduser(text)) for text in _texts_in(self.settings)}  # noqa: PTH111
            if read := next((name for name in written if os.path.realpath(folder / name) in named), None):
                raise UserError(
                    f"This run reads {self.folder / read}, and would replace it. Choose another output folder."
                )

    def load_model(self, wanted: ModelConfig, device: torch.device, *, unmerged: bool = False) -> LanguageModel:
        """With `unmerged`, an adapter is not merged if it need not be."""
        return self.as_wanted(read_model(wanted, device, unmerged=unmerged), wanted)

    def as_wanted(self, model: LanguageModel, wanted: ModelConfig) -> LanguageModel:
        """The model, reading text as the config says. One that lies where this job writes is refused."""
        self.require_safe_folder(*model.sources)
        return reading_as(model, start_token=wanted.start_token, chat=wanted.chat)

    def finished_run(self, key: str) -> Run | None:
        """The run in its folder, if that has this key, and all its results and models are intact."""
        listing = read_listing(self.folder)
        try:
            earlier = run_behind(str(self.folder))
            if listing is None or earlier is None or earlier.provenance.get("key") != key:
                return None
            needed = (name for name in listing.files if name.partition("/")[0] not in (*REPORT_OUTPUTS, "logs"))
            whole = all(checked_file(self.folder, name) for name in needed if not name.endswith("README.md"))
        except Damaged as error:
            log.warning("%s is damaged, so the run is made again.", error.file)
            return None
        return earlier if whole else None

    @contextmanager
    def writing(self, logger: LoggerConfig, label: RunLabel) -> Iterator["Job"]:
        """The job with an `output` and `loggers`. Its files replace the folder's when the block ends.

        If the block fails, earlier work stays as it was. With none to keep, the folder gets what was finished so far.
        """
        take_over(self.folder, self.command, OUTPUTS)
        is_first = not self.has_earlier_work
        with drafting(self.folder, self.command, OUTPUTS) as draft:

            def csv_folder() -> Path:
                if not is_first:
                    return draft.folder
                draft.write_in_place(CSV_LOG)
                return self.folder

            try:
                with open_loggers(logger, self.folder, label, self.group, self.settings, csv_folder) as loggers:
                    yield replace(self, draft=draft, loggers=loggers)
            except BaseException:
                if is_first:
                    with suppress(OSError):  # the first error is the one to show
                        draft.publish()
                raise

    def publish_models(self) -> None:
        """Move the saved models to the folder now, where a kill spares them, unless they would replace earlier work."""
        assert self.draft is not None
        if not self.has_earlier_work:
            self.draft.publish(*MODEL_FOLDERS)

    def log_metrics(self, metrics: Mapping[str, Metric], step: int) -> None:
        log_metrics(self.loggers, metrics, step)

    def finish(self, run: Run) -> None:
        """Write the report, and then the results. A report can be made again, so its failure must not cost them."""
        folder = self.output
        try:
            files = write_report(folder, arrange(folder, Found({".": run})), self.folder.resolve().name)
        except Exception as error:
            log.warning("Could not write the report: %s. `whatchanged report` tries again.", first_line(error))
            files = []
        log_report(self.loggers, [*files, *sorted(folder.glob("comparison/*"))])
        write_results(folder, run)

    def stamped(self, run: Run, label: RunLabel) -> Run:
        """The run under this label, with a record of when and how the job made it."""
        return replace(run, run=label).recording(
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self.started, 1),
            versions={"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
            threads=torch.get_num_threads(),
            config=self.settings,
        )


def read_model(
    wanted: ModelConfig, device: torch.device, checkpoint: Checkpoint | None = None, *, unmerged: bool = False
) -> LanguageModel:
    """The model that the config names, or another `checkpoint` with the same options."""
    model = load_quietly(
        checkpoint or wanted.path,
        revision=wanted.revision,
        device=device,
        parent=wanted.parent,
        dtype=wanted.dtype,
        device_map=wanted.device_map,
        unmerged=unmerged,
    )
    if model.precision == "float32" and device.type == "cpu" and model.model.num_parameters() < _FEW_WEIGHTS:
        model.model.float()
    return model


def training_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """The part of a run's provenance that says how its model was trained, if that was here."""
    history = checkpoint.history
    return {"training": history.training} if history and history.run.stages else {}


def is_fine_tuned(checkpoint: Checkpoint) -> bool:
    """Whether a run tuned its encoder for a task, and so without its language-model head."""
    return "finetune" in training_of(checkpoint).get("training", {})


def head_notes(parent: str | None) -> list[str]:
    return [f"The encoder is scored under the language-model head of {parent}."] if parent else []


def _texts_in(settings: Any) -> Iterator[str]:
    """Every text at any depth. Any of them may be a path, as a plugin names its options as it likes."""
    if isinstance(settings, str):
        yield settings
    elif isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from _texts_in(value)
