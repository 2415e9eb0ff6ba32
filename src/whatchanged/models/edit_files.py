"""Saving and reloading a model's edits, so that its folder never passes for the edited model without them.

A classifier reads the last hidden state through one linear layer, which absorbs a projection exactly. A language
model's last hidden state is itself an output, and nothing absorbs it. So its weights get a file name that plain
`from_pretrained` does not find.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedModel

from whatchanged.errors import UserError
from whatchanged.models.edits import Projection, Rescaling, attach, projection_of, rescaling_of
from whatchanged.models.families import FAMILIES
from whatchanged.results import FORMAT_VERSION

EDITS_FILE, CONFIG_KEY = "edits.safetensors", "whatchanged_edits"
FOLDED, APART = "folded", "apart"
VARIANT = "not-debiased"
_NOTICE = f"""# Load this model with whatchanged

    whatchanged.load_model("THIS_FOLDER")    # a language model
    whatchanged evaluate model.path=THIS_FOLDER

Its debiasing is in `{EDITS_FILE}`, and not in its weights. Those are in `model.{VARIANT}.safetensors`, so that plain
`from_pretrained` fails, and does not load a model without its debiasing.
"""


def save_with_edits(model: PreTrainedModel, folder: Path) -> None:
    projection, rescaling = projection_of(model), rescaling_of(model)
    if projection is None and rescaling is None:
        model.save_pretrained(folder)
        return
    folded = _folded(model, projection) if projection and model.get_output_embeddings() is None else None
    state = FOLDED if folded else APART
    model.save_pretrained(folder, state_dict=folded, variant=VARIANT if state == APART else None)
    config = json.loads((folder / "config.json").read_bytes()) | {CONFIG_KEY: state}
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
    tensors = {name: values.cpu() for name, values in projection.named_buffers()} if projection else {}
    about = {"format_version": FORMAT_VERSION, "rescaling": rescaling and asdict(rescaling)}
    save_file(tensors, folder / EDITS_FILE, {"whatchanged": json.dumps(about)})
    if state == APART:
        (folder / "README.md").write_text(_NOTICE, encoding="utf-8")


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
