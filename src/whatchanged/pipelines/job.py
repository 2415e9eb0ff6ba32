"""One job of a command: where it writes, what it is called, and how it records itself."""

import platform
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import FAILURE_FILE, LOG_FILE, RESULTS_FILE, Result, RunLabel, run_behind

_PACKAGES = (
    "whatchanged",
    "torch",
    "transformers",
    "tokenizers",
    "pytorch-lightning",
    "datasets",
    "numpy",
    "scipy",
)
# All that a job writes, apart from logs. The first marks it as finished, and so is removed first.
_OUTPUTS = (
    RESULTS_FILE,
    FAILURE_FILE,
    "curves.csv",
    "items",
    "mediation",
    "figures",
    "untouched",
    "model",
    "logs",
)


@dataclass(frozen=True)
class Job:
    command: str
    folder: Path
    settings: dict[str, Any]  # the resolved config, as plain data
    group: str | None = None  # the name of its sweep
    shared: Path | None = None  # scratch space that the jobs of one sweep share
    started: float = field(default_factory=time.monotonic)

    def require_safe_folder(self, model: LanguageModel) -> None:
        """A job replaces an earlier run of its own command, and nothing else."""
        folder = self.folder.resolve()
        if Path(model.name).is_relative_to(folder):
            raise UserError(f"{self.folder} holds the model that this run reads. Choose another output folder.")
        ours = run_behind(str(folder)) is not None or (folder / LOG_FILE).exists()
        if not ours and (taken := [name for name in _OUTPUTS if (folder / name).exists()]):
            raise UserError(f"{self.folder} is no run's folder, but has '{taken[0]}'. Choose another output folder.")
        if self.command != "train" and (folder / "model").exists():
            raise UserError(f"{self.folder} holds a trained model. Choose another output folder.")

    def clear_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in (self.folder / name for name in _OUTPUTS):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def provenance(
        self, model: LanguageModel, device: torch.device, checksums: Iterable[Mapping[str, str]]
    ) -> dict[str, Any]:
        return {
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - self.started, 1),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
            "model": {
                "path": model.name,
                "revision": model.revision,
                "family": model.model.config.model_type,
            },
            "data": {name: checksum for each in checksums for name, checksum in each.items()},
            "device": str(device),
            "threads": torch.get_num_threads(),
            "config": self.settings,
        }


def notes_of(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(note for result in results for note in result.notes))


def figure_title(label: RunLabel, results: Sequence[Result]) -> str:
    title = label.model if label.debias == "none" else f"{label.model}, {label.debias}"
    on_starter = any(name.startswith("starter/") for result in results if result.arrays for name in result.checksums)
    return f"{title} (starter set)" if on_starter else title
