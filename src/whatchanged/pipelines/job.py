"""One job of a command: where it writes, and how it records itself."""

import platform
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from whatchanged.errors import UserError
from whatchanged.models.classifier import Classifier
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import FAILURE_FILE, MODEL_FOLDERS, REPORT_FILE, RESULTS_FILE, Result
from whatchanged.results.ownership import require_ours, take_over
from whatchanged.results.stored import BASELINE_FOLDER, UNTOUCHED_FOLDER

LOCATING_FOLDER = "locating"
_PACKAGES = ("whatchanged", "torch", "transformers", "tokenizers", "pytorch-lightning", "datasets", "numpy", "scipy")
# What a job writes and a later one replaces. The first marks it as finished, and so is removed first.
_OUTPUTS = (
    *(RESULTS_FILE, REPORT_FILE, "curves.csv", "items", "resamples", "mediation", "comparison", "figures", "tables"),
    *(UNTOUCHED_FOLDER, BASELINE_FOLDER, LOCATING_FOLDER, "logs", *MODEL_FOLDERS),
)


@dataclass(frozen=True)
class Job:
    command: str
    folder: Path
    settings: dict[str, Any]  # the resolved config, as plain data
    group: str | None = None  # the name of its sweep
    started: float = field(default_factory=time.monotonic)

    def require_safe_folder(self, model_source: str) -> None:
        if any(Path(model_source).is_relative_to(self.folder.resolve() / name) for name in _OUTPUTS):
            raise UserError(f"{self.folder} holds the model that this run reads. Choose another output folder.")
        require_ours(self.folder, self.command, _OUTPUTS)

    def clear_folder(self) -> None:
        take_over(self.folder, self.command, _OUTPUTS)
        (self.folder / FAILURE_FILE).unlink(missing_ok=True)

    def provenance(self, model: LanguageModel | Classifier, checksums: Iterable[Mapping[str, str]]) -> dict[str, Any]:
        return {
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - self.started, 1),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
            "model": {"path": model.name, "revision": model.revision, "family": model.model.config.model_type},
            "data": {name: checksum for each in checksums for name, checksum in each.items()},
            "device": str(model.model.device),
            "threads": torch.get_num_threads(),
            "config": self.settings,
        }


def notes_of(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(note for result in results for note in result.notes))
