"""Loading a language model. A fine-tuned encoder is put back under the head of the model that it came from."""

from dataclasses import replace
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM

from whatchanged.errors import UserError
from whatchanged.models.checkpoints import Checkpoint, find_checkpoint
from whatchanged.models.edit_files import keep_edits_when_saved
from whatchanged.models.edits import attach, projection_of, rescaling_of
from whatchanged.models.families import family_of
from whatchanged.models.language_model import LanguageModel, wrap_model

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
) -> LanguageModel:
    """Load in float32, by default onto the best device. The family is read from the checkpoint's config.

    A classifier has no language-model head. It gets that of `parent`, or of the parent in its run's record.
    """
    checkpoint = find_checkpoint(path, revision)
    family_of(checkpoint.config.get("model_type"), checkpoint.source)
    donor = find_checkpoint(parent) if parent is not None else _recorded_parent(checkpoint)
    model = _with_own_head(checkpoint) if donor is None else _under_head(checkpoint, _with_own_head(donor))
    keep_edits_when_saved(model.model.to(device or best_device()))
    return replace(model, name=checkpoint.source, revision=checkpoint.commit, history=checkpoint.history)


def _with_own_head(checkpoint: Checkpoint) -> LanguageModel:
    """A random head scores near 50 on CrowS-Pairs, which reads as "debiased"."""
    # A causal classifier lacks no weight, since its head is tied to embeddings that were tuned without it.
    if task := checkpoint.saved_as(_TASKS):
        raise UserError(
            f"{checkpoint.source} was saved as a {task}, without a language-model head. {_NAME_THE_PARENT} "
            "To score only the classifier, add metric=[] and a corpus."
        )
    family = family_of(checkpoint.config.get("model_type"), checkpoint.source)
    model, tokenizer, missing = checkpoint.open(_LOADERS[family.objective])
    if missing:
        raise UserError(
            f"{checkpoint.source} lacks {len(missing)} weights of a language model, such as {missing[0]}, so its "
            f"scores would be noise. {_NAME_THE_PARENT}"
        )
    return wrap_model(model, tokenizer)


def _recorded_parent(checkpoint: Checkpoint) -> Checkpoint | None:
    """Debiasing trains the head too, so after it only the run's own `model/` has the right one."""
    history = checkpoint.history
    if history is None or not checkpoint.saved_as(_TASKS):
        return None
    if (own := checkpoint.beside("model")) or history.run.debias == "none":
        return own or find_checkpoint(history.parent["path"], history.parent["revision"])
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
    encoder, tokenizer, missing = checkpoint.open(AutoModel)
    has_tokenizer = len(tokenizer) > len(tokenizer.all_special_ids)
    if has_tokenizer and not parent.tokenizer.get_vocab().items() <= tokenizer.get_vocab().items():
        raise no_parent("their vocabularies differ")
    own, tuned = parent.model.base_model.state_dict(), encoder.state_dict()
    words = parent.model.get_input_embeddings().weight.detach()
    for name, weight in own.items():
        if weight.data_ptr() == words.data_ptr():
            tuned[name] = tuned[name][: len(words)]  # without rows added since, such as a pad token's
        if name in missing or name not in tuned or tuned[name].shape != weight.shape:
            raise no_parent(f"it has no weight {name} of that size")
    for size in ("num_hidden_layers", "num_attention_heads"):
        if getattr(encoder.config, size) != getattr(parent.model.config, size):
            raise no_parent(f"their {size} differ")
    tuned_words = encoder.get_input_embeddings().weight.detach()[: len(words)]
    if not torch.cosine_similarity(words, tuned_words).median() > _KINSHIP:
        raise no_parent("their word embeddings are unrelated")
    parent.model.base_model.load_state_dict({name: tuned[name] for name in own})
    for edit in (projection_of(encoder), rescaling_of(encoder)):
        if edit is not None:
            attach(parent.model, edit, replacing=True)
    return parent
