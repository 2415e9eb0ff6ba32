"""Saving a model as a Hugging Face folder, with its edits, and reading those back.

A classifier reads the last hidden state through one linear layer, which absorbs a projection exactly. A language
model's last hidden state is itself an output, and nothing absorbs it. So its weights get a file name that plain
`from_pretrained` does not find.
"""

import copy
import json
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.errors import UserError, first_line
from whatchanged.models.edits import Projection, Rescaling, attach, projection_of, rescaling_of
from whatchanged.models.families import FAMILIES
from whatchanged.models.loading.checkpoints import quiet_transformers
from whatchanged.models.low_rank import adapted_in, save_adapter
from whatchanged.results import FORMAT_VERSION
from whatchanged.results.history import History, write_history

EDITS_FILE, CONFIG_KEY = "edits.safetensors", "whatchanged_edits"
FOLDED, APART = "folded", "apart"
VARIANT = "not-debiased"
_NOTICES = {
    APART: f"""# Load this model with whatchanged

Its debiasing is in `{EDITS_FILE}`, and not in its weights. Those are in `model.{VARIANT}.safetensors`, so that plain
`from_pretrained` fails, and does not load a model without its debiasing.

    whatchanged.load_model("THIS_FOLDER")          # the language model
    whatchanged evaluate model.path=THIS_FOLDER    # its scores, and with a corpus a classifier's
""",
    FOLDED: """# Load this model as a classifier

Its debiasing projection is folded into the classifier's first layer. The encoder's own hidden states are without it.
""",
}


def save_with_edits(model: PreTrainedModel, save_directory: str | Path, **options: Any) -> None:
    """`save_pretrained`, with its options."""
    projection, rescaling, folder = projection_of(model), rescaling_of(model), Path(save_directory)
    if adapted_in(model):  # its base has any edits
        save_adapter(model, folder)
        return
    if projection is None and rescaling is None:
        model.save_pretrained(folder, **options)
        return
    folded = _folded(model, projection) if projection and model.get_output_embeddings() is None else None
    state = FOLDED if folded else APART
    type(model).save_pretrained(model, folder, **options | ({"state_dict": folded} if folded else {"variant": VARIANT}))
    config = json.loads((folder / "config.json").read_bytes()) | {CONFIG_KEY: state}
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
    tensors = {name: values.cpu() for name, values in projection.named_buffers()} if projection else {}
    about = {"format_version": FORMAT_VERSION, "rescaling": rescaling and asdict(rescaling)}
    save_file(tensors, folder / EDITS_FILE, {"whatchanged": json.dumps(about)})
    if not (folder / "README.md").exists():
        (folder / "README.md").write_text(_NOTICES[state], encoding="utf-8")


def keep_edits_when_saved(model: PreTrainedModel) -> None:
    """For a model that is handed to a user, whose own `save_pretrained` would drop them.

    Transformers has no hook for saving, and a subclass would change the class name in the config. So it is replaced.
    """
    if projection_of(model) or rescaling_of(model) or adapted_in(model):
        model.save_pretrained = partial(save_with_edits, model)


def _folded(classifier: PreTrainedModel, projection: Projection) -> dict[str, Tensor] | None:
    """None if the projection has an offset, and the layer no bias to take it."""
    name, weights = FAMILIES[classifier.config.model_type].classifier_input, classifier.state_dict()
    written = weights[f"{name}.weight"] @ projection.write.T
    if f"{name}.bias" in weights:
        weights[f"{name}.bias"] = weights[f"{name}.bias"] + written @ projection.offset
    elif projection.offset.any():
        return None
    weights[f"{name}.weight"] = weights[f"{name}.weight"] - written @ projection.read.T
    return weights


def restore_edits(model: PreTrainedModel, file: str) -> None:
    stored: Any
    with safe_open(file, "pt") as stored:
        about, names = json.loads(stored.metadata()["whatchanged"]), stored.keys()
        if about["format_version"] > FORMAT_VERSION:
            raise UserError(f"{EDITS_FILE} is from a later release. Upgrade whatchanged.")
        if names:
            attach(model, Projection(**{name: stored.get_tensor(name) for name in names}))
    if about["rescaling"]:
        attach(model, Rescaling(**about["rescaling"]))


def save_checkpoint(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path, history: History) -> None:
    """Into a new folder, which is left whole or not at all."""
    folder.mkdir(parents=True)
    try:
        with quiet_transformers():
            if adapted_in(model):
                save_adapter(model, folder, history.parent["revision"])
            else:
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
