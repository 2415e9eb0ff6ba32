"""Loading models so that only one is in memory."""

import gc
import weakref
from dataclasses import dataclass, field

import torch

from whatchanged.config import ModelConfig
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.checkpoints import Checkpoint
from whatchanged.workflows.job import Job


@dataclass(eq=False)
class OneAtATime:
    """Holds the latest model, and frees it before it loads another. Its callers must keep no reference to it."""

    job: Job
    device: torch.device
    _wanted: ModelConfig | None = None
    _held: LanguageModel | None = field(default=None, repr=False)

    def load(self, wanted: ModelConfig, fallback: Checkpoint | None = None) -> LanguageModel:
        if self._held is None or wanted != self._wanted:
            self.free()
            self._held, self._wanted = self.job.load_model(wanted, self.device, fallback), wanted
        return self._held

    def free(self) -> None:
        if self._held is None:
            return
        weights = [weakref.ref(weight) for weight in self._held.model.parameters()]
        self._held = None
        if any(weight() is not None for weight in weights):  # hooks and adapters leave cycles
            gc.collect()
