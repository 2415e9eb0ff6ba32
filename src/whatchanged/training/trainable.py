"""Training only part of a model: by freezing the other weights, which stay bit-identical, or with LoRA.

With LoRA, a linear layer computes with W + (alpha / rank) B A, where W is frozen, A starts random and B at zero.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from whatchanged.config import StageConfig
from whatchanged.errors import UserError
from whatchanged.models.anatomy import Masks
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.low_rank import keep_apart


@contextmanager
def only_trainable(
    model: PreTrainedModel, names: Container[str] | None, device: torch.device | None = None
) -> Iterator[None]:
    """Parameters that are not named get no gradient, which also saves its computation. None changes nothing.

    `device` is where the model will be trained, if not where it is.
    """
    others = [] if names is None else [weight for name, weight in model.named_parameters() if name not in names]
    # On Apple's GPUs, PyTorch gives attention that needs no gradient to a kernel that refuses dropout.
    # This is tested against an imitation of that kernel's rule, and not on a Mac.
    attention = _plain_attention(model) if others and (device or model.device).type == "mps" else nullcontext()
    with frozen(others), attention:
        yield


@contextmanager
def frozen(weights: Sequence[nn.Parameter]) -> Iterator[None]:
    """Turn off the gradients of these weights inside the block."""
    for weight in weights:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


@contextmanager
def _float32_between_products(model: PreTrainedModel) -> Iterator[None]:
    """For frozen bfloat16 weights under autocast: the residual stream, the norms and the adapter are float32."""
    vectors = [weight for weight in model.parameters() if weight.ndim == 1 and weight.dtype == torch.bfloat16]
    for weight in (*vectors, *(weight for weight in model.parameters() if weight.requires_grad)):
        weight.data = weight.data.float()
    try:
        with model.get_input_embeddings().register_forward_hook(_as_float32):
            yield
    finally:
        for weight in vectors:
            weight.data = weight.data.bfloat16()


def _as_float32(_: nn.Module, __: object, vectors: Tensor) -> Tensor:
    return vectors.float()


@contextmanager
def _plain_attention(model: PreTrainedModel) -> Iterator[None]:
    """The same attention by matrix products, without `scaled_dot_product_attention`."""
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(model.get_correct_attn_implementation(None))


@torch.no_grad()
def confine_step(model: nn.Module, masks: Masks, decay: float) -> None:
    """Call this before clipping and the optimiser's step, with the optimiser's own weight decay off.

    Adam does not move a weight whose gradient has always been zero. Its weight decay would.
    """
    for name, mask in masks.items():
        weight = model.get_parameter(name)
        masks[name] = mask = mask.to(weight.device)
        if weight.grad is not None:
            weight.grad.masked_fill_(~mask, 0)
        if decay and weight.ndim > 1:
            weight.mul_(torch.where(mask, 1 - decay, 1))


# Far above the usual 16 or 32, which go with ten to thirty times the learning rate of full training. With this,
# one learning rate suits both. Fine-tuning's is lower, as nothing in its loss keeps the language model whole.
# On DistilBERT at rank 8, 256 gives an AUC of 0.954 and a perplexity of 20.9, and 1,024 gives 0.959 and 38.4.
ALPHAS = {"pretrain": 1024, "finetune": 256}
_HIGH_RATE = 1e-4
_START_STREAM = 3  # of the seed's random numbers

Layers = dict[str, nn.Linear | Conv1D]  # by their names in the model


def adapted_layers(model: PreTrainedModel) -> Layers:
    """The linear layers of the encoder, by their names in the model.

    Left out are a matrix that two layers share, as merging would give each the other's change too; a direct child
    of the encoder (ELECTRA's projection of its embeddings), whose adapter a classifier would not share; and the
    projections that a state-space layer (Mamba's) reads the matrices of without calling them.
    """
    encoder = model.base_model
    inner = set(encoder.modules()) - set(encoder.children()) - {model.get_output_embeddings()}
    for mixer in (module for module in encoder.modules() if hasattr(module, "A_log")):
        inner -= {getattr(mixer, name, None) for name in ("dt_proj", "out_proj")}
    owners = Counter(weight for module in model.modules() for weight in module.parameters(recurse=False))
    return {
        name: module
        for name, module in model.named_modules()
        if module in inner and _is_linear(module) and owners[module.weight] == 1
    }


@torch.no_grad()
def _is_linear(module: nn.Module) -> bool:
    """Some subclasses of `Linear` do more than multiply: the router of a mixture of experts also chooses."""
    if type(module) in (nn.Linear, Conv1D):
        return True
    if not isinstance(module, nn.Linear):
        return False
    inputs = torch.linspace(-1, 1, module.in_features).to(module.weight)[None]
    try:
        with torch.random.fork_rng([]):
            outputs = module(inputs)
    except (TypeError, RuntimeError):  # it takes other inputs
        return False
    plain = nn.functional.linear(inputs, module.weight, module.bias)
    return isinstance(outputs, Tensor) and outputs.shape == plain.shape and torch.allclose(outputs, plain, atol=1e-4)


def check_rank(stage: StageConfig, model: LanguageModel) -> None:
    if stage.lora_rank is None:
        return
    if not (layers := adapted_layers(model.model)):
        raise UserError(f"{model.name} has no linear layer that LoRA can adapt. Set {stage.key}.lora_rank=null.")
    if stage.lora_rank > (full := max(min(layer.weight.shape) for layer in layers.values())):
        raise UserError(f"{stage.key}.lora_rank must be at most {full}, the full rank of {model.name}. 8 is usual.")


def lora_record(stage: StageConfig, model: PreTrainedModel, layers: Layers | None = None) -> dict[str, Any]:
    """What a stage's record says of its adapter. The shares are of the language model's weights."""
    if stage.lora_rank is None:
        return {}
    matrices = [layer.weight for layer in (layers or adapted_layers(model)).values()]
    total = sum(weight.numel() for weight in model.parameters())
    return {
        "lora": {
            "rank": stage.lora_rank,
            "alpha": ALPHAS[stage.key],
            "layers": len(matrices),
            "trained_share": stage.lora_rank * sum(sum(matrix.shape) for matrix in matrices) / total,
            "adapted_share": sum(matrix.numel() for matrix in matrices) / total,
        }
    }


def lora_notes(stage: StageConfig, model: PreTrainedModel, layers: Layers | None = None) -> list[str]:
    if not (lora := lora_record(stage, model, layers).get("lora")):
        return []
    notes = [
        f"LoRA ({stage.key}.lora_rank={lora['rank']}): an adapter of {lora['trained_share']:.2%} of the model's size "
        f"is trained on {lora['layers']} linear layers, which hold {lora['adapted_share']:.0%} of its weights, and "
        f"{'saved alone' if model.dtype == torch.bfloat16 else 'merged'}. Its alpha is {lora['alpha']}, so that the "
        "learning rate of full training suits it."
    ]
    if stage.learning_rate > _HIGH_RATE:
        notes.append(
            f"{stage.key}.learning_rate={stage.learning_rate:g} is high for that alpha, and can damage the model. "
            "LoRA needs no higher rate here than full training does."
        )
    return notes


@contextmanager
def low_rank(model: PreTrainedModel, stage: StageConfig, seed: int, layers: Layers | None = None) -> Iterator[None]:
    """LoRA (Hu et al. 2022): inside the block the model is frozen and has an adapter, which is then merged.

    On bfloat16 weights it is not merged, as they would round it away. A stage with no `lora_rank` changes nothing.
    The adapter is on `layers`, or on all that can have one. It sits in the model's own modules, so a classifier that
    shares them has it too, and keeps its new head trainable.
    """
    if (rank := stage.lora_rank) is None:
        yield
        return
    from peft import LoraConfig, LoraModel  # which takes a second to import

    layers = layers or adapted_layers(model)
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    transposed = any(isinstance(layer, Conv1D) for layer in layers.values())
    config = LoraConfig(r=rank, lora_alpha=ALPHAS[stage.key], target_modules=list(layers), fan_in_fan_out=transposed)
    with torch.random.fork_rng([]):  # peft draws A on the CPU, whatever the model's device
        torch.default_generator.manual_seed(int(np.random.default_rng([seed, _START_STREAM]).integers(2**62)))
        adapted = LoraModel(model, config, "default")
    is_narrow = model.dtype == torch.bfloat16
    try:
        with _float32_between_products(model) if is_narrow else nullcontext():
            yield
    except BaseException:
        adapted.unload()
        raise
    else:
        keep_apart(model) if is_narrow else adapted.merge_and_unload()
    finally:
        for weight in trainable:
            weight.requires_grad_(True)
