"""The training feed alone: CDA's batches of the published size, from reading the text to masking it."""

import os
import time
from collections import deque

from bench.tables import print_table
from bench.timing import load
from bench.training_speed import PUBLISHED, prepared
from whatchanged.debias.stages.pretraining import TextDataModule

TARGET = 400_000


def rates(name: str, counts: list[int]) -> list[str]:
    model, found = load(name), []
    for workers in counts:
        stage = prepared(model, steps=3 + 2 * workers, **PUBLISHED[name])
        data = TextDataModule(model, stage.passages, stage.budget)
        data.workers = workers
        start = time.perf_counter()  # so the workers' start counts, and nothing is made ahead of the clock
        deque(data.batches(first_step=0, passes=8, rank=0, processes=1, pinned=False), maxlen=0)
        found.append(f"{stage.budget.tokens / (time.perf_counter() - start):,.0f}")
    return [name, *found]


if __name__ == "__main__":
    counts = [count for count in (0, 2, 4, 12) if count <= os.cpu_count()]
    header = ["model", *(f"{count} workers" for count in counts)]
    print_table(
        f"The feed, in tokens a second. Target: {TARGET:,}", header, [rates(name, counts) for name in PUBLISHED]
    )
