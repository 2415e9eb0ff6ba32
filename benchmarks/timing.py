"""Timing, and the tables that the speed benchmarks print."""

import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title} ({platform.machine()}, {os.cpu_count()} cores, {torch.get_num_threads()} threads)\n")
    lines = [header, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip(), flush=True)
