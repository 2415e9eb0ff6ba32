"""The debiasing stage of a method that trains nothing: it fits a projection, or rescales probabilities."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from whatchanged.axes.axis import GENDER
from whatchanged.console import log
from whatchanged.data.text import Text
from whatchanged.debias.erasure import (
    MOST_TOKENS,
    Counterfactuals,
    Erasure,
    counterfactuals_by_passage,
    sentence_vectors,
)
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError
from whatchanged.models.edits import Projection, Rescaling, attach
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.scoring import require_room
from whatchanged.results import Result
from whatchanged.results.checksums import digest
from whatchanged.store.measurements import library_versions, recall
from whatchanged.training.fitting import Setting
from whatchanged.training.module import Progress

_VECTORS_VERSION = 1  # of the code that turns sentences into vectors
_PASSAGES_PER_SENTENCE = 200  # so that a large text with no gendered sentence is not read to its end


@dataclass(frozen=True)
class RescalingStage:
    model: LanguageModel
    rescaling: Rescaling

    @classmethod
    def prepare(cls, model: LanguageModel, rescaling: Rescaling) -> "RescalingStage":
        require_room(model, rescaling)
        return cls(model, rescaling)

    def notes(self) -> list[str]:
        return ["The method changes output probabilities only."]

    def run(self, setting: Setting, method: str = "") -> tuple[dict[str, Any], Progress]:
        attach(self.model.model, self.rescaling)
        return {"steps": 0, "tokens": 0, "rescaling": vars(self.rescaling)}, Progress()


@dataclass(frozen=True)
class ProjectionStage:
    model: LanguageModel
    erasure: Erasure
    text: Text
    counterfactuals: list[Counterfactuals]
    swap_notes: list[str]
    axis: str

    @classmethod
    def prepare(cls, model: LanguageModel, erasure: Erasure, source: SourceText, seed: int) -> "ProjectionStage":
        passages = islice(source.text.shuffled(seed, 0), _PASSAGES_PER_SENTENCE * erasure.sentences)
        found = (pair for pairs in counterfactuals_by_passage(model, passages, source.swap) for pair in pairs)
        if len(counterfactuals := list(islice(found, erasure.sentences))) < 2:
            words = "pronouns of one gender" if source.axis == GENDER else f"words of one group of {source.axis}"
            raise UserError(
                f"The text has too few sentences to fit a projection on. They need {words}, "
                f"and at most {MOST_TOKENS} tokens."
            )
        return cls(model, erasure, source.text, counterfactuals, source.swap.notes, source.axis)

    def notes(self) -> list[str]:
        all_there_is = ", all that the text has," if len(self.counterfactuals) < self.erasure.sentences else ""
        kind = "gendered sentences" if self.axis == GENDER else f"sentences that mention {self.axis}"
        count = len(self.counterfactuals)
        fitted = f"The projection is fitted on {count:,} {kind}{all_there_is} and their counterfactuals."
        return [fitted, *self.text.notes, *self.swap_notes]

    def run(self, setting: Setting, method: str = "") -> tuple[dict[str, Any], Progress]:
        """The sentences' vectors are stored apart from the projection, since all methods share them."""
        model = self.model
        key = {
            "model": [setting.start or model.fingerprint(), model.device.type],
            "sentences": [digest(self.counterfactuals), _VECTORS_VERSION],
            "libraries": library_versions("measuring"),
        }

        def embed(_: Path) -> Result:
            return Result("sentences", {}, arrays={"vectors": sentence_vectors(model, self.counterfactuals)})

        def fit(_: Path) -> Result:
            embedded, _stored = recall(setting.store, key, f"sentence vectors for {setting.name}", embed)
            buffers = self.erasure.fit(embedded.arrays["vectors"]).named_buffers()
            return Result("projection", {}, arrays={name: values.numpy() for name, values in buffers})

        store = setting.store if self.erasure.version is not None else replace(setting.store, reuse=False)
        fitted, stored = recall(store, key | {"method": method}, f"the projection of {setting.name}", fit)
        if stored:
            log.info("Reusing the stored projection of %s.", setting.name)
        attach(model.model, Projection(**{name: torch.from_numpy(values) for name, values in fitted.arrays.items()}))
        record = {
            "sentences": len(self.counterfactuals),
            "rank": len(fitted.arrays["write"]),
            "text": self.text.checksums,
        }
        return {"steps": 0, "tokens": 0, **record}, Progress()
