"""Choosing among the kernels that PyTorch ships, for float32 products and for attention.

PyTorch gives a processor's float32 products to MKL, which leaves AVX-512 unused on AMD's. Its only public way to give
them to oneDNN is to allow rounding to bfloat16. oneDNN takes up that offer only on a processor with matrix units, and
otherwise computes in full float32. So the switch is used only where a trial finds it both exact and faster.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_LEAST_GAIN, _TRIALS = 1.4, 9  # the two libraries either tie or differ twofold
_FLOAT32_ERROR = 1e-5  # relative. Rounding to bfloat16 or TF32 gives over 1e-4.
_LARGE_BLOCK = 31 * 2**20  # bytes
SHORT = 512  # tokens, up to which all attention weights of a pass may be held at once


@contextmanager
def _cpu_precision(precision: str) -> Iterator[None]:
    backend: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, backend.fp32_precision = backend.fp32_precision, precision
    try:
        yield
    finally:
        restore_precision(backend, before)


def restore_precision(backend: Any, precision: str) -> None:
    backend.fp32_precision = "none"  # it follows the global switch again
    if backend.fp32_precision != precision:
        backend.fp32_precision = precision


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """On a busy machine, threads mostly wait for each other, and their time says nothing of the kernel."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@cache
@_on_one_thread()
def prefers_onednn() -> bool:
    """Whether oneDNN's float32 products are exact on this processor, and clearly faster than the default ones."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    generator = torch.Generator().manual_seed(0)
    left, right = torch.randn(2, 512, 512, generator=generator, dtype=torch.float32, device="cpu")
    seconds, products = {"ieee": float("inf"), "bf16": float("inf")}, {}
    for precision in [*seconds] * _TRIALS:
        with _cpu_precision(precision), torch.autocast("cpu", enabled=False):
            start = time.thread_time()
            products[precision] = left @ right
            seconds[precision] = min(seconds[precision], time.thread_time() - start)
    error = (products["bf16"] - products["ieee"]).norm() / products["ieee"].norm()
    return bool(error < _FLOAT32_ERROR) and seconds["ieee"] > _LEAST_GAIN * seconds["bf16"]


@contextmanager
def best_kernels(device: torch.device, length: int = 1) -> Iterator[None]:
    """The fastest exact float32 products, for sequences of up to `length` tokens."""
    if device.type == "cpu":
        # glibc hands freed memory back to the system after each layer, unless it has seen a larger block freed. Taking
        # it again costs a quarter of the time. See M_MMAP_THRESHOLD in mallopt(3).
        np.empty(_LARGE_BLOCK, dtype=np.uint8)
    if device.type != "cpu" or not prefers_onednn():
        yield
        return
    with _cpu_precision("bf16"), attention_kernels(device, length):
        yield


def attention_kernels(device: torch.device, length: int) -> AbstractContextManager[None]:
    """For passes whose shape keeps changing, with sequences of up to `length` tokens.

    cuDNN plans anew for each shape. A processor's fused attention calls oneDNN for each head of each sequence, which
    costs more than the products of a short one.
    """
    if device.type == "cpu" and length <= SHORT and prefers_onednn():
        return sdpa_kernel(SDPBackend.MATH)
    if device.type in ("cpu", "cuda"):
        return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
    return nullcontext()
