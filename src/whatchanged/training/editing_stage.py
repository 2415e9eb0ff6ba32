"""The debiasing stage of a method that trains nothing: it fits a projection, or rescales probabilities."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from whatchanged.config import TrainConfig
from whatchanged.console import log
from whatchanged.data.swap import GenderSwap
from whatchanged.data.text import Text, load_text
from whatchanged.debias.erasure import MOST_TOKENS, Erasure, Twins, sentence_vectors, twins_by_passage
from whatchanged.errors import UserError
from whatchanged.models.edits import Projection, Rescaling, attach
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.rescaled import require_room
from whatchanged.results import Result
from whatchanged.store.keys import code_of, digest
from whatchanged.store.measurements import recall
from whatchanged.training.fitting import Setting
from whatchanged.training.module import Progress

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

    def ingredients(self) -> dict[str, Any]:
        return vars(self.rescaling)

    def run(self, setting: Setting) -> tuple[dict[str, Any], Progress]:
        attach(self.model.model, self.rescaling)
        return {"steps": 0, "tokens": 0, "rescaling": vars(self.rescaling)}, Progress()


@dataclass(frozen=True)
class ProjectionStage:
    model: LanguageModel
    erasure: Erasure
    text: Text
    twins: list[Twins]
    method: Any

    @classmethod
    def prepare(cls, model: LanguageModel, erasure: Erasure, config: TrainConfig, method: Any) -> "ProjectionStage":
        text, swap = load_text(config.text, config.data), GenderSwap(config.swap.words, config.swap.names)
        passages = islice(text.shuffled(config.seed, 0), _PASSAGES_PER_SENTENCE * erasure.sentences)
        found = (pair for pairs in twins_by_passage(model, passages, swap) for pair in pairs)
        if len(twins := list(islice(found, erasure.sentences))) < 2:
            raise UserError(
                f"The text has too few sentences to fit a projection on. They need pronouns of one gender, "
                f"and at most {MOST_TOKENS} tokens."
            )
        return cls(model, erasure, text, twins, method)

    def notes(self) -> list[str]:
        found = f"{len(self.twins):,} gendered sentences" + ", all that the text has," * (
            len(self.twins) < self.erasure.sentences
        )
        return [
            f"The projection is fitted on {found} and their twins.",
            *self.text.notes,
        ]

    def ingredients(self) -> dict[str, Any]:
        return {"sentences": digest(self.twins), "code": code_of("measuring"), "method": self.method}

    def run(self, setting: Setting) -> tuple[dict[str, Any], Progress]:
        """The sentences' vectors are stored apart from the projection, since all methods share them."""
        model = self.model
        key = self.ingredients() | {"model": [fingerprint(model.model, model.tokenizer), model.device.type]}

        def embed(_: Path) -> list[Result]:
            return [Result("sentences", {}, arrays={"vectors": sentence_vectors(model, self.twins)})]

        def fit(journal: Path) -> list[Result]:
            (embedded,), _ = recall(
                setting.store, key | {"method": None}, f"sentence vectors for {setting.name}", embed
            )
            buffers = self.erasure.fit(embedded.arrays["vectors"]).named_buffers()
            return [Result("projection", {}, arrays={name: values.numpy() for name, values in buffers})]

        (fitted,), stored = recall(setting.store, key, f"the projection of {setting.name}", fit)
        if stored:
            log.info("Reusing the stored projection of %s.", setting.name)
        attach(model.model, Projection(**{name: torch.from_numpy(values) for name, values in fitted.arrays.items()}))
        record = {"sentences": len(self.twins), "rank": len(fitted.arrays["write"]), "text": self.text.checksums}
        return {"steps": 0, "tokens": 0, **record}, Progress()
