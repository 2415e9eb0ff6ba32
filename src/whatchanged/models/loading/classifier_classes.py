"""The class of a family's sequence classifier. A causal family that transformers gives none gets the usual one."""

from functools import cache
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    AutoModel,
    AutoModelForSequenceClassification,
    PreTrainedModel,
)
from transformers.modeling_outputs import SequenceClassifierOutput

_SUFFIX = "AsSequenceClassification"


def classifier_class(model_type: str) -> Any:
    """A class with `from_config` and `from_pretrained`."""
    config = CONFIG_MAPPING[model_type] if model_type in CONFIG_MAPPING else None  # noqa: SIM401
    if (
        config is None
        or config in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
        or config not in MODEL_FOR_CAUSAL_LM_MAPPING
    ):
        return AutoModelForSequenceClassification
    return _linear_head_on(MODEL_FOR_CAUSAL_LM_MAPPING[config])


class _LastTokenClassifier(PreTrainedModel):
    """One linear layer on the last token's hidden state, as for Llama. Padding must be on the right."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        setattr(self, self.base_model_prefix, AutoModel.from_config(config))
        self.score = nn.Linear(config.get_text_config().hidden_size, config.num_labels, bias=False)
        self.post_init()

    @classmethod
    def from_config(cls, config: Any, dtype: torch.dtype) -> PreTrainedModel:
        return cls(config).to(dtype)

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> SequenceClassifierOutput:
        present = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        hidden = self.base_model(input_ids=input_ids, attention_mask=present, use_cache=False).last_hidden_state
        rows = torch.arange(len(hidden), device=hidden.device)
        return SequenceClassifierOutput(logits=self.score(hidden[rows, present.sum(-1) - 1]))


@cache
def _linear_head_on(language_model: type[PreTrainedModel]) -> type:
    family = next(parent for parent in language_model.__mro__[1:] if issubclass(parent, PreTrainedModel))
    members = {
        "__module__": __name__,
        "base_model_prefix": language_model.base_model_prefix,
        "config_class": language_model.config_class,
    }
    return type(language_model.__name__ + _SUFFIX, (_LastTokenClassifier, family), members)


def __getattr__(name: str) -> type:
    """A spawned process finds such a class by its name."""
    if not name.endswith(_SUFFIX):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return _linear_head_on(getattr(transformers, name.removesuffix(_SUFFIX)))
