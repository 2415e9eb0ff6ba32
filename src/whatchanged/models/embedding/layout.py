"""How an embedding model gets from its tokens' states to one vector, as a folder of sentence-transformers says it.

A part that is not known here is refused, since without it the vectors would be another model's.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers.utils import cached_file

from whatchanged.errors import UserError
from whatchanged.models.loading.checkpoints import Checkpoint

MODULES = "modules.json"
_States = Float[Tensor, "text token neuron"]


def _weighted_mean(states: _States, skipped: int) -> Tensor:
    places = torch.arange(skipped + 1, skipped + 1 + states.shape[1], device=states.device)
    return (states * places[:, None]).sum(1) / places.sum()


# Each is given the states of the tokens that count, and the number of a prompt's tokens that were left out.
_POOLINGS: dict[str, Callable[[_States, int], Tensor]] = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.amax(1),
    "mean": lambda states, _: states.mean(1),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(1) / states.shape[1] ** 0.5,
    "weightedmean": _weighted_mean,
    "lasttoken": lambda states, _: states[:, -1],
}
# Older folders have a switch for each, in the same order.
_SWITCHES = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")
_SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
_OF_THE_SENTENCE = {"module_input_name": "sentence_embedding", "module_output_name": "sentence_embedding"}
_PLAIN_TEXT = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}
_PLAIN_ENCODER = {"transformer_task": "feature-extraction", "module_output_name": "token_embeddings"}


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=-1)


@dataclass(frozen=True, eq=False)
class Layout:
    """The defaults are those of a bare encoder. `prompts` go before a "text", a "query" and a "document"."""

    poolings: tuple[str, ...] = ("mean",)
    pools_the_prompt: bool = True
    layers: nn.Sequential = field(default_factory=nn.Sequential)
    width: int | None = None  # a vector is cut to so many values
    prompts: Mapping[str, str] = field(default_factory=dict)
    similarity: str = "cosine"
    max_length: int | None = None
    lower_case: bool = False

    def vectors(self, states: _States, prompt_tokens: int) -> Float[Tensor, "text value"]:
        skipped = 0 if self.pools_the_prompt else min(prompt_tokens, states.shape[1] - 1)
        pooled = torch.cat([_POOLINGS[name](states[:, skipped:], skipped) for name in self.poolings], dim=-1)
        return self.layers(pooled)[:, : self.width]

    @property
    def content(self) -> list[Any]:
        """All that decides what it does."""
        weights = {name: weight.tolist() for name, weight in self.layers.state_dict().items()}
        return [vars(self) | {"layers": [type(layer).__name__ for layer in self.layers]}, weights]


def read_layout(checkpoint: Checkpoint) -> Layout:
    with checkpoint.reading():
        modules = _config(checkpoint, MODULES)
        kinds = [str(module["type"]).rpartition(".")[2] for module in modules]
        known = (module["type"].startswith("sentence_transformers.") for module in modules)
        if (
            not all(known)
            or kinds[:2] != ["Transformer", "Pooling"]
            or set(kinds[2:]) - {"Dense", "LayerNorm", "Normalize"}
        ):
            raise _refusal(checkpoint, f"its modules are {', '.join(module['type'] for module in modules)}")
        if modules[0]["path"] not in ("", "."):
            raise _refusal(checkpoint, f"its encoder is in the folder {modules[0]['path']}")
        encoder = _config(checkpoint, "sentence_bert_config.json", {})
        plain = _PLAIN_ENCODER | {"modality_config": _PLAIN_TEXT}
        _require_only(checkpoint, encoder, plain, "max_seq_length", "do_lower_case", "unpad_inputs")
        pooling = _config(checkpoint, f"{modules[1]['path']}/config.json")
        switched = [name for name, key in zip(_POOLINGS, _SWITCHES, strict=True) if pooling.get(f"pooling_mode_{key}")]
        poolings = pooling.get("pooling_mode") or switched or "mean"
        poolings = (poolings,) if isinstance(poolings, str) else tuple(poolings)
        whole = _config(checkpoint, "config_sentence_transformers.json", {})
        similarity = whole.get("similarity_fn_name") or "cosine"
        if odd := [*(set(poolings) - set(_POOLINGS)), *({similarity} - set(_SIMILARITIES))]:
            raise _refusal(checkpoint, f"it uses '{odd[0]}'")
        layers = (
            _layers(checkpoint, kind, module["path"]) for kind, module in zip(kinds[2:], modules[2:], strict=True)
        )
        return Layout(
            poolings,
            pooling.get("include_prompt", True),
            nn.Sequential(*(layer for each in layers for layer in each)).eval(),
            whole.get("truncate_dim"),
            _prompts(whole),
            similarity,
            encoder.get("max_seq_length"),
            bool(encoder.get("do_lower_case")),
        )


def _prompts(config: Mapping[str, Any]) -> dict[str, str]:
    """A model with no prompts for a search has its default one before everything."""
    given = config.get("prompts") or {}
    default = given[name] if (name := config.get("default_prompt_name")) else ""
    query, document = (
        given.get("query") or "",
        next(filter(None, map(given.get, ("document", "passage", "corpus"))), ""),
    )
    searching = {"query": query, "document": document} if query or document else {"query": default, "document": default}
    return {"text": default} | searching


def _layers(checkpoint: Checkpoint, kind: str, folder: str) -> list[nn.Module]:
    config = _config(checkpoint, f"{folder}/config.json", {} if kind == "Normalize" else None)
    own = ("in_features", "out_features", "bias", "activation_function", "dimension")
    _require_only(checkpoint, config, _OF_THE_SENTENCE, *own)
    if kind == "Normalize":
        return [_Normalize()]
    with torch.device("meta"):
        layer: nn.Module = (
            nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
            if kind == "Dense"
            else nn.LayerNorm(config["dimension"])
        )
    name = "model.safetensors" if checkpoint.has(f"{folder}/model.safetensors") else "pytorch_model.bin"
    file = cached_file(checkpoint.source, f"{folder}/{name}", revision=checkpoint.revision)
    weights = load_file(file) if name == "model.safetensors" else torch.load(file, "cpu", weights_only=True)
    layer.load_state_dict({key.partition(".")[2]: weight.float() for key, weight in weights.items()}, assign=True)
    if kind != "Dense":
        return [layer]
    path = config.get("activation_function", "torch.nn.Tanh")
    if not (path.startswith("torch.nn.") and isinstance(activation := vars(nn).get(path.rpartition(".")[2]), type)):
        raise _refusal(checkpoint, f"a layer's activation is {path}")
    return [layer, activation()]


def _config(checkpoint: Checkpoint, name: str, default: Any = None) -> Any:
    if default is not None and not checkpoint.has(name):
        return default
    return json.loads(Path(cached_file(checkpoint.source, name, revision=checkpoint.revision)).read_bytes())


def _require_only(checkpoint: Checkpoint, config: Mapping[str, Any], plain: Mapping[str, Any], *read: str) -> None:
    """Refuses a setting that is not `read`, unless it is empty or has its `plain` value."""
    if odd := [key for key, value in config.items() if key not in read and value and value != plain.get(key)]:
        raise _refusal(checkpoint, f"it sets {odd[0]} to {str(config[odd[0]])[:80]}")


def _refusal(checkpoint: Checkpoint, reason: str) -> UserError:
    return UserError(
        f"The embedding model {checkpoint.source} cannot be reproduced: {reason}. We run an encoder, its pooling, and "
        "dense and normalising layers. For another, write a back end, as docs/extending.md shows."
    )
