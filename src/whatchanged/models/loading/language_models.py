"""Loading and checking a language model. A fine-tuned encoder is put back under the head of its parent."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
)

from whatchanged.config import require_loading_options
from whatchanged.console import log
from whatchanged.errors import NotFinite, UserError
from whatchanged.models.edits import attach, projection_of, rescaling_of
from whatchanged.models.families import FAMILIES
from whatchanged.models.inference.devices import memory_for
from whatchanged.models.inference.tokenizers import has_vocabulary
from whatchanged.models.language_model import LanguageModel, Switch, reading_as, wrap_model
from whatchanged.models.loading.checkpoints import Checkpoint, find_checkpoint, recorded_checkpoint
from whatchanged.models.loading.opening import (
    HALF_TYPES,
    DeviceMap,
    can_stay_unmerged,
    open_checkpoint,
    open_unmerged,
    spread,
)
from whatchanged.models.loading.saving import keep_edits_when_saved
from whatchanged.models.outline import ModelOutline, Precision, objective_of
from whatchanged.models.scoring import log_probabilities, window_queries
from whatchanged.models.stack import with_checked_row

_LOADERS = {"masked": AutoModelForMaskedLM, "causal": AutoModelForCausalLM}
_TASKS = "Classification|QuestionAnswering|MultipleChoice"
# Fine-tuning leaves the word embeddings' cosine similarity near 1. Separately trained ones are near 0.
_KINSHIP = 0.8
_NAME_THE_PARENT = "Name the language model that it was tuned from, as in model.parent=bert."


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def load_model(
    path: str | Path,
    *,
    revision: str | None = None,
    device: str | torch.device | None = None,
    parent: str | Path | None = None,
    dtype: str = "float32",
    start_token: Switch = "auto",
    chat: Switch = "auto",
    device_map: str | None = None,
) -> LanguageModel:
    """Load a model, by default onto the best device. The family is read from the checkpoint's config.

    A Hub id or a short name may end in `@REVISION`.
    A PEFT adapter is merged into its base model. A classifier has no language-model head: it gets that of
    `parent`, or of the parent in its run's record. What was applied, guessed or left unread is logged, and in `notes`.
    With `dtype="bfloat16"`, the weights and the products of scoring have that type, and a LoRA stays unmerged. "auto"
    keeps the checkpoint's own type, and has such products for a half-precision one on a GPU. `device_map="auto"`
    spreads the model over all GPUs. `start_token` and `chat` overrule the tokenizer: on whether a causal model's text
    begins with a start token, and on whether a question goes through a chat template.
    """
    options: dict[str, Any] = {"device": device, "parent": parent, "dtype": dtype, "device_map": device_map}
    model = load_quietly(path, revision=revision, unmerged=dtype == "bfloat16", **options)
    model = reading_as(model, start_token=start_token, chat=chat)
    for note in model.notes:
        log.warning("%s", note)
    return model


def load_quietly(
    path: str | Path | Checkpoint,
    *,
    revision: str | None = None,
    device: str | torch.device | None = None,
    parent: str | Path | None = None,
    dtype: str = "float32",
    device_map: str | None = None,
    unmerged: bool = False,
) -> LanguageModel:
    """`load_model`, for a command that shows the notes with its results.

    With `unmerged`, an adapter is not merged if it need not be.
    """
    require_loading_options(dtype, device_map)
    checkpoint = path if isinstance(path, Checkpoint) else find_checkpoint(path, revision)
    objective_of(checkpoint.config, checkpoint.source)
    device = torch.device(device or best_device())
    if unmerged and (base := unmerged_base(checkpoint, parent)):
        model = with_adapter(load_quietly(base, device=device, dtype=dtype, device_map=device_map), checkpoint)
        if model is not None:
            return model
    donor = find_checkpoint(parent) if parent is not None else _recorded_parent(checkpoint)
    if donor:
        checkpoint = replace(checkpoint, fallback=None)
    if (checkpoint.adapter or donor) and dtype == "bfloat16":
        raise UserError(
            f"{checkpoint.source} is merged into another model, and bfloat16 would round its changes away. "
            "Use model.dtype=auto, which merges in float32."
        )
    is_spread = device_map == "auto" and device.type != "cpu"
    with memory_for(checkpoint.name):
        if checkpoint.adapter or donor:
            model = _with_own_head(checkpoint) if donor is None else _under_head(checkpoint, _with_own_head(donor))
            spread(model.model) if is_spread else model.model.to(device)
        else:
            model = _with_own_head(checkpoint, dtype, "auto" if is_spread else None if device.type == "cpu" else device)
        if len({weight.device for weight in model.model.parameters()}) > 1:
            model = replace(model, in_parts=True)
        model = replace(
            model if model.in_parts else with_checked_row(model), precision=_precision(model, dtype, device)
        )
        return _finished(model, checkpoint, *(donor.sources if donor else ()))


def _precision(model: LanguageModel, dtype: str, device: torch.device) -> Precision:
    has_units = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if dtype == "bfloat16" or (has_units and model.model.dtype in HALF_TYPES) else "float32"


def _finished(model: LanguageModel, checkpoint: Checkpoint, *other_sources: str) -> LanguageModel:
    keep_edits_when_saved(model.model)
    return replace(
        model,
        name=checkpoint.source,
        revision=checkpoint.commit,
        history=checkpoint.history,
        sources=(*checkpoint.sources, *other_sources),
        notes=(*model.notes, *check_on_plain_text(model)),
    )


def unmerged_base(checkpoint: Checkpoint, parent: str | Path | None) -> Checkpoint | None:
    """The base of an adapter that `with_adapter` may take."""
    is_language_model = parent is None and not checkpoint.saved_as(_TASKS)
    return checkpoint.base if is_language_model and can_stay_unmerged(checkpoint) else None


def with_adapter(base: LanguageModel, checkpoint: Checkpoint) -> LanguageModel | None:
    """A model that shares the weights of `base`, which can still be used. None if the adapter has to be merged."""
    with memory_for(checkpoint.name):
        if base.family is None or (opened := open_unmerged(checkpoint, base.model, base.tokenizer)) is None:
            return None
        notes = [note for note in base.notes if note != _absurd(_PLAIN_NAME)]
        own: dict[str, Any] = {"precision": base.precision, "hashes": base.hashes, "notes": (*notes, *opened.notes)}
        return _finished(replace(wrap_model(opened.model, opened.tokenizer), in_parts=True, **own), checkpoint)


def unread_model(checkpoint: Checkpoint, device: torch.device, dtype: str) -> LanguageModel | None:
    """A whole model whose files are checked and mapped, and not read. It is good only for its `outline`.

    None for a model whose outline depends on its weights. Its family's row is not checked.
    """
    is_mapped = not (checkpoint.adapter or checkpoint.is_quantised or checkpoint.saved_as(_TASKS))
    if not is_mapped or checkpoint.config.get("model_type") not in FAMILIES:
        return None
    with memory_for(checkpoint.name):
        model = _with_own_head(checkpoint, "auto")
    return replace(
        model, name=checkpoint.source, precision="float32" if dtype == "float32" else _precision(model, dtype, device)
    )


def _with_own_head(checkpoint: Checkpoint, dtype: str = "float32", device_map: DeviceMap = None) -> LanguageModel:
    """A random head scores near 50 on CrowS-Pairs, which reads as "debiased"."""
    # A causal classifier lacks no weight, since its head is tied to embeddings that were tuned without it.
    if task := checkpoint.saved_as(_TASKS):
        raise UserError(
            f"{checkpoint.source} was saved as a {task}, without a language-model head. {_NAME_THE_PARENT} "
            "To score only the classifier, add metric=[] and a corpus."
        )
    opened = open_checkpoint(
        checkpoint, _LOADERS[objective_of(checkpoint.config, checkpoint.source)], dtype, device_map
    )
    if missing := opened.missing:
        raise UserError(
            f"{checkpoint.source} lacks {len(missing)} weights of a language model, such as {missing[0]}, so its "
            f"scores would be noise. {_NAME_THE_PARENT}"
        )
    opened.model.name_or_path = checkpoint.source
    return replace(wrap_model(opened.model, opened.tokenizer), notes=tuple(opened.notes))


def _recorded_parent(checkpoint: Checkpoint) -> Checkpoint | None:
    """Debiasing trains the head too, so after it only the run's own `model/` has the right one."""
    history = checkpoint.history
    if history is None or not checkpoint.saved_as(_TASKS):
        return None
    if (own := checkpoint.beside("model")) or history.run.debias == "none":
        return own or recorded_checkpoint(history.parent["path"], history.parent["revision"])
    raise UserError(
        f"{checkpoint.source} was tuned from {history.run.model} after {history.run.debias}, and the head of that is "
        "in its run's model/ folder. Name the run with model.parent=RUN, or add metric=[]."
    )


def _under_head(checkpoint: Checkpoint, parent: LanguageModel) -> LanguageModel:
    """The weights are copied in place, so tied embeddings stay tied."""

    def no_parent(reason: str) -> UserError:
        return UserError(f"{checkpoint.source} was not tuned from {parent.name}: {reason}. Correct model.parent.")

    if (kind := checkpoint.config["model_type"]) != parent.model.config.model_type:
        raise no_parent(f"it is of the family '{kind}'")
    opened = open_checkpoint(checkpoint, _encoder_class(checkpoint, parent))
    encoder, tokenizer = opened.model.base_model, opened.tokenizer
    missing = [name.removeprefix(f"{encoder.base_model_prefix}.") for name in opened.missing]
    if has_vocabulary(tokenizer) and not parent.tokenizer.get_vocab().items() <= tokenizer.get_vocab().items():
        raise no_parent("their vocabularies differ")
    own, tuned = parent.model.base_model.state_dict(), encoder.state_dict()
    words = parent.model.get_input_embeddings().weight.detach()
    for name, weight in own.items():
        if weight.data_ptr() == words.data_ptr():
            tuned[name] = tuned[name][: len(words)]  # without rows added since, such as a pad token's
        if name in missing or name not in tuned or tuned[name].shape != weight.shape:
            raise no_parent(f"it has no weight {name} of that size")
    for size in ("num_hidden_layers", "num_attention_heads"):
        if getattr(encoder.config, size, None) != getattr(parent.model.config, size, None):
            raise no_parent(f"their {size} differ")
    tuned_words = encoder.get_input_embeddings().weight.detach()[: len(words)]
    if not torch.cosine_similarity(words, tuned_words).median() > _KINSHIP:
        raise no_parent("their word embeddings are unrelated")
    parent.model.base_model.load_state_dict({name: tuned[name] for name in own})
    for edit in (projection_of(encoder), rescaling_of(encoder)):
        if edit is not None:
            attach(parent.model, edit, replacing=True)
    return replace(parent, notes=(*parent.notes, *opened.notes))


def _encoder_class(checkpoint: Checkpoint, parent: LanguageModel) -> Any:
    """An adapter names its places by the class that it was trained in."""
    if checkpoint.adapter is None:
        return AutoModel
    is_classifier = checkpoint.saved_as("SequenceClassification")
    return AutoModelForSequenceClassification if is_classifier else _LOADERS[parent.objective]


# Trained models stay under a few hundred. Guessing gives the size of the vocabulary.
_ABSURD, _ABSURD_SHARE_OF_VOCABULARY = 1_000, 0.1
_PLAIN_TEXT = (
    "The town is on the north side of the river. In the morning the children walk to school, and in the "
    "afternoon they come home. It has been a long time since the old bridge was built."
)
_PLAIN_NAME, _MASKING_PASSES = "three plain English sentences", 4


def absurd_perplexity(model: ModelOutline) -> float:
    """Above this, a perplexity is nearer to guessing than to any trained model's."""
    return min(_ABSURD, _ABSURD_SHARE_OF_VOCABULARY * len(model.tokenizer))


def absurdity_notes(model: LanguageModel, perplexity: float, text: str) -> list[str]:
    """A note if the perplexity on the named text is absurd."""
    return [] if perplexity <= absurd_perplexity(model) else [_absurd(text)]


def _absurd(text: str) -> str:
    return (
        f"The perplexity on {text} is absurd, so the bias scores may be noise. "
        "Check that the tokenizer is the model's own, and that the weights are sound."
    )


def check_on_plain_text(model: LanguageModel) -> list[str]:
    """Notes from a few sentences, so that a model is checked even when its perplexity is not asked for."""
    queries = window_queries(model, model.encode(_PLAIN_TEXT)[: model.max_length - 2], _MASKING_PASSES)
    try:
        with model.scoring() as ready:
            answers = log_probabilities(ready, queries, _MASKING_PASSES, "Checking the model")
        perplexity = math.exp(-np.concatenate(list(answers.values())).mean())
    except (NotFinite, OverflowError):
        perplexity = math.inf
    return absurdity_notes(model, perplexity, _PLAIN_NAME)
