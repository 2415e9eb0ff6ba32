"""Which back end a path stands for."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import torch

from whatchanged.config import BASELINE_KEY_VARIABLE, KEY_VARIABLE, ModelConfig
from whatchanged.models.classifier import Predictor, open_classifier, toxic_output
from whatchanged.models.embedding.embedder import is_embedder, open_embedder
from whatchanged.models.language_model import LanguageModel, require_model
from whatchanged.models.loading.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.loading.language_models import best_device, load_quietly, unmerged_base, with_adapter
from whatchanged.models.model import Model


def other_back_end(
    checkpoint: Checkpoint,
    wanted: ModelConfig,
    device: torch.device,
    baseline_of: Checkpoint | None = None,
    *,
    classifiers: bool = False,
) -> Model | None:
    """None for a language model. `baseline_of` is the model that it is compared with, if it is the baseline.

    An encoder with a `parent` is a language model. So is the classifier that a run saved, as its record names the
    parent, unless two `classifiers` are compared.
    """
    if checkpoint.is_served:
        from whatchanged.models.served.model import connect  # whose client is slow to import

        variable = _key_variable(checkpoint, baseline_of)
        return connect(checkpoint.source, chat=wanted.chat, concurrency=wanted.concurrency, key_variable=variable)
    if wanted.parent is not None or checkpoint.is_gguf or (checkpoint.history and not classifiers):
        return None
    if is_classifier(checkpoint):
        classifier = open_classifier(checkpoint, device, wanted.activation)
        if wanted.toxic_label is not None:
            classifier = replace(classifier, toxic=toxic_output(classifier.name, classifier.labels, wanted.toxic_label))
        return Predictor.of(classifier)
    return open_embedder(checkpoint, device) if is_embedder(checkpoint) else None


def is_classifier(side: Checkpoint | Model) -> bool:
    if isinstance(side, Model):
        return side.kind == "classifier"
    return not (side.is_served or side.is_gguf) and bool(side.saved_as("SequenceClassification"))


def _key_variable(served: Checkpoint, baseline_of: Checkpoint | None) -> str:
    """One server never gets the key that is meant for another."""
    if baseline_of is None:
        return KEY_VARIABLE
    is_apart = baseline_of.is_served and urlsplit(baseline_of.source)[:2] != urlsplit(served.source)[:2]
    return BASELINE_KEY_VARIABLE if is_apart or os.environ.get(BASELINE_KEY_VARIABLE) else KEY_VARIABLE


def open_pair(
    model: Model | str | Path, baseline: Model | str | Path, *, merged: bool, as_classifiers: bool = True
) -> tuple[Model, Model]:
    """For Python code: each side that is given by name is opened as the commands would, with their defaults.

    An adapter shares the weights of a baseline that is its base, unless it is to be `merged`. Without `as_classifiers`,
    the classifiers of two runs are opened as language models.
    """
    after, before = (find_checkpoint(side) if isinstance(side, str | Path) else side for side in (model, baseline))
    at_hand = [side for side in (after, before) if not isinstance(side, Checkpoint)]
    for side in at_hand:
        require_model(side)
    device = next((side.device for side in at_hand if isinstance(side, LanguageModel)), None) or best_device()

    both = as_classifiers and is_classifier(after) and is_classifier(before)

    def opened(side: Checkpoint | Model, baseline_of: Checkpoint | None = None) -> Model:
        if isinstance(side, Model):
            return side
        other = other_back_end(side, ModelConfig(side.source, side.revision), device, baseline_of, classifiers=both)
        return other or load_quietly(side, device=device, dtype="auto", unmerged=not merged)

    judged = after if isinstance(after, Checkpoint) else Checkpoint(after.name, None)
    if isinstance(after, Checkpoint) and isinstance(before, Checkpoint):
        after, before = replace(after, fallback=before), before.as_baseline_of(after)
    earlier = opened(before, judged)
    if isinstance(after, Checkpoint) and isinstance(before, Checkpoint):
        is_its_base = not (merged or after.is_served) and unmerged_base(after, None) == before
        if is_its_base and isinstance(earlier, LanguageModel) and (shared := with_adapter(earlier, after)):
            return shared, earlier
    return opened(after), earlier
