"""An adapter that was trained in a model with its vision tower, where transformers would load only the text part."""

from collections.abc import Iterable, Mapping
from typing import Any

from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedModel,
)


def class_for_adapter(auto_class: Any, config: Mapping[str, Any], tensors: Iterable[str]) -> Any:
    """The class in which the adapter's `tensors` have their places."""
    if auto_class is not AutoModelForCausalLM or not any("language_model." in name for name in tensors):
        return auto_class
    kind = CONFIG_MAPPING[config["model_type"]]
    whole = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(kind, None)
    return auto_class if whole in (None, MODEL_FOR_CAUSAL_LM_MAPPING[kind]) else AutoModelForImageTextToText


def text_model_of(whole: PreTrainedModel) -> PreTrainedModel:
    """What `AutoModelForCausalLM` would load from a saved copy of the whole model."""
    text_class = MODEL_FOR_CAUSAL_LM_MAPPING[type(whole.config)]
    config = whole.config if isinstance(whole.config, text_class.config_class) else whole.config.get_text_config()
    config.tie_word_embeddings = whole.get_output_embeddings().weight is whole.get_input_embeddings().weight
    model, report = text_class.from_pretrained(
        None,
        config=config,
        state_dict=whole.state_dict(),
        dtype=whole.dtype,
        output_loading_info=True,
        use_kernels=False,
    )
    if report["missing_keys"]:
        raise ValueError(f"its text part lacks {sorted(report['missing_keys'])[0]}. Merge the adapter with peft first.")
    return model
