"""Whether a model is a masked or a causal language model, by what transformers knows of its family."""

from collections.abc import Mapping
from typing import Any

import transformers
from transformers import CONFIG_MAPPING, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from whatchanged.errors import UserError
from whatchanged.models.families import Objective

_CLASS_NAMES: dict[Objective, Mapping[str, Any]] = {
    "masked": MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    "causal": MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}
_ONLY = "Only masked and causal language models can be scored."


def objective_of(config: Mapping[str, Any], source: str) -> Objective:
    """From the content of a config.json. A model that is neither masked nor causal is refused."""
    if (kind := str(config.get("model_type"))) not in CONFIG_MAPPING:
        if config.get("auto_map"):
            raise UserError(
                f"{source} needs code of its own, which is never run. Use a copy in a format that transformers has."
            )
        raise UserError(
            f"{source} is of the model family '{kind}', which transformers {transformers.__version__} does not have."
        )
    if config.get("is_encoder_decoder", getattr(CONFIG_MAPPING[kind], "is_encoder_decoder", False)):
        raise UserError(f"{source} is an encoder-decoder ('{kind}'). {_ONLY}")
    if not (possible := [objective for objective, names in _CLASS_NAMES.items() if kind in names]):
        raise UserError(f"{source} is of the model family '{kind}', which has no language-model head. {_ONLY}")
    saved = [
        objective for objective in possible if _CLASS_NAMES[objective][kind] in (config.get("architectures") or ())
    ]
    if len(saved) == 1:
        return saved[0]
    return possible[-1] if config.get("is_decoder") or config.get("causal") else possible[0]


def objective_in_memory(model: PreTrainedModel, name: str) -> Objective:
    """From a model's class, which must be one with a language-model head."""
    classes, kind = [each.__name__ for each in type(model).__mro__], model.config.model_type
    if kind not in CONFIG_MAPPING and model.can_generate():  # a class of the user's own
        return "causal"
    objective = objective_of(model.config.to_dict() | {"architectures": classes}, name)
    if _CLASS_NAMES[objective][kind] not in classes and model.get_output_embeddings() is None:
        auto_class = "AutoModelForMaskedLM" if objective == "masked" else "AutoModelForCausalLM"
        raise UserError(
            f"{name} is a {type(model).__name__}, which has no {objective} language-model head. "
            f"Use a checkpoint that was saved with one, and load it with {auto_class}."
        )
    if objective == "masked" and getattr(model.config, "is_decoder", False):
        raise UserError(
            f"{name} has a masked language-model head, but its config says is_decoder. Correct one of them."
        )
    return objective
