"""The tables that the benchmarks print."""

import os
import platform
from collections.abc import Iterable, Sequence

import torch


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    print(f"\n{title} ({device}, {os.cpu_count()} cores, {torch.get_num_threads()} threads)\n")
    lines = [header, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip(), flush=True)


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
