"""Where a model's weights are, how much work goes into one pass, and what happens when memory runs out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from transformers import PreTrainedModel

from whatchanged.errors import UserError, is_out_of_memory, require_at_least

SHARDED = (
    "measures in one process, which has only a shard of this model. "
    "Leave it out, and compare the saved model with `whatchanged compare`."
)


def is_offloaded(model: nn.Module) -> bool:
    return any(weight.is_meta for weight in model.parameters())


def input_device(model: PreTrainedModel) -> torch.device:
    """Where its tokens go. An offloaded weight is on the device "meta" until its layer runs."""
    if model.device.type != "meta":
        return model.device
    hooks = (getattr(module, "_hf_hook", None) for module in model.modules())
    devices = (getattr(hook, "execution_device", None) for hook in hooks)
    return torch.device(next((device for device in devices if device is not None), "meta"))


def with_values(model: nn.Module, tensors: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """These parameters or buffers of the model. An offloaded one is in memory until the next is asked for."""
    for name, tensor in list(tensors):
        if not tensor.is_meta:
            yield name, tensor
            continue
        from accelerate.utils import align_module_device  # which is slow to import

        path, _, attribute = name.rpartition(".")
        with align_module_device(owner := model.get_submodule(path), "cpu"):
            yield name, getattr(owner, attribute)


def is_sharded(model: nn.Module) -> bool:
    """Whether this process holds only a part of the weights, so that a forward pass would wait for the others.

    Tensor parallelism and FSDP 2 use DTensor. FSDP 1 and ZeRO-3 mark the modules and the weights that they manage.
    """
    marked = (
        getattr(module, "tp_size", None) not in (None, 1) or hasattr(module, "_fsdp_wrapped_module")
        for module in model.modules()
    )
    return any(marked) or any(
        type(weight).__name__ == "DTensor" or hasattr(weight, "ds_id") for weight in model.parameters()
    )


Found = TypeVar("Found")

NO_MEMORY = "The device ran out of memory on a single sequence. Free some of it, or use trainer.accelerator=cpu."
# A pass of this size fills a GPU. A larger one would be no faster.
_MOST_BYTES = 4 * 10**9


@contextmanager
def memory_for(name: str) -> Iterator[None]:
    """For loading the model of this name, and moving it to its device."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            f"There is not enough memory to load {name}. Free some, or halve its size with model.dtype=bfloat16. "
            "If it is a GPU that is full, trainer.accelerator=cpu leaves it out."
        ) from error


class Automatic(int):
    """A batch size that the user has left to us. A CPU takes its value, and a GPU what its free memory holds."""

    def unless(self, key: str, given: int | None) -> int:
        """The user's own size, checked, if they gave one under the config key `key`."""
        if given is None:
            return self
        require_at_least(key, given, 1)
        return given


def free_bytes(device: torch.device) -> int | None:
    """The memory that is left on a GPU, with what PyTorch holds and is not using. None on other devices."""
    if device.type != "cuda":
        return None
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def token_bytes(model: PreTrainedModel, length: int) -> int:
    """A generous figure for what one block needs in float32, for each token of a sequence of this length."""
    config = model.config.get_text_config()
    width = getattr(config, "hidden_size", 1_024)
    inner, heads = (getattr(config, key, None) for key in ("intermediate_size", "num_attention_heads"))
    # Some families have no such size, or a list of one for each block.
    inner, heads = inner if isinstance(inner, int) else 4 * width, heads if isinstance(heads, int) else 16
    return 4 * (3 * inner + 8 * width + 3 * heads * length)


@dataclass
class Batches:
    """Cuts work into batches of at most `size` items. The size is halved for good when memory runs out."""

    size: int

    @classmethod
    def of(cls, wanted: int, device: torch.device, item_bytes: int) -> "Batches":
        """`wanted` items at a time, or if that is `Automatic`, as many as fit in half of a GPU's free memory."""
        if isinstance(wanted, Automatic) and (free := free_bytes(device)) is not None:
            return cls(max(1, min(free // 2, _MOST_BYTES) // item_bytes))
        return cls(int(wanted))

    def map(self, work: Callable[[slice], Found], count: int) -> Iterator[tuple[slice, Found]]:
        """`work` for consecutive slices of `count` items. If it fails, it must leave nothing behind."""
        start = 0
        while start < count:
            batch = slice(start, min(start + self.size, count))
            try:
                found = work(batch)
            except torch.OutOfMemoryError as error:
                if batch.stop - start == 1:
                    raise UserError(NO_MEMORY) from error
                self.size = (batch.stop - start) // 2
                continue
            yield batch, found
            start = batch.stop


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """The values on the device, without waiting for it: a GPU fetches pinned memory in its own time."""
    tensor = torch.from_numpy(np.array(values))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def in_float64(values: Tensor) -> Tensor:
    """On their own device, unless that is Apple's GPU, which has no float64."""
    return (values.cpu() if values.is_mps else values).double()


def download(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
