"""Saving a trained model as a Hugging Face folder."""

import copy
import shutil
from pathlib import Path

from safetensors import SafetensorError
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.errors import UserError, first_line
from whatchanged.models.checkpoints import quiet_transformers
from whatchanged.models.edit_files import save_with_edits
from whatchanged.results.history import History, write_history


def save_checkpoint(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path, history: History) -> None:
    """Into a new folder, which is left whole or not at all."""
    folder.mkdir(parents=True)
    try:
        with quiet_transformers():
            save_with_edits(model, folder)
            _without_call_state(tokenizer).save_pretrained(folder)
        write_history(folder, history)
    except BaseException as error:
        shutil.rmtree(folder)
        # The writers of weights and of tokenizers report a full disk in their own kinds, the latter in a bare one.
        if isinstance(error, OSError | SafetensorError) or type(error) is Exception:
            raise UserError(
                f"Could not save {folder.name}/: {first_line(error)}. Make room on the disk and run the command "
                "again: training that reached the store is reused."
            ) from error
        raise


def _without_call_state(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """tokenizer.json would otherwise keep the truncation and padding that the latest call asked for."""
    tokenizer = copy.deepcopy(tokenizer)
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        backend.no_truncation()
        backend.no_padding()
    return tokenizer
