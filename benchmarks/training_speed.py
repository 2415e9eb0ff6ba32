"""Continued pretraining against the Hugging Face `Trainer`, on the same model and identical batches.

Both use fused AdamW and clip gradients at 1. The sides take turns, and each one's median step counts,
without the first step of a turn.
"""

import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers as tf

from benchmarks.timing import print_table
from tests.training.setups import EachBatch, run, stage
from whatchanged import load_model

STEPS, TURNS, BATCH_SIZE, LENGTH = 6, 2, 8, 64
TARGETS = {"bert": 1.15, "gpt2": 1.0}


def ours(name: str) -> tuple[list[float], list[dict[str, torch.Tensor]]]:
    watcher = EachBatch(lambda trainer, batch, loss: (time.perf_counter(), batch))
    budget = {"steps": STEPS, "batch_size": BATCH_SIZE, "max_length": LENGTH, "learning_rate": 5e-5}
    run(stage(load_model(name, device="cpu"), **budget), watcher)
    times, batches = zip(*watcher.seen, strict=True)
    return list(times), list(batches)


def theirs(name: str, batches: list[dict[str, torch.Tensor]], folder: Path) -> list[float]:
    times: list[float] = []

    class Clock(tf.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            times.append(time.perf_counter())

    arguments = tf.TrainingArguments(
        str(folder),
        max_steps=STEPS,
        per_device_train_batch_size=1,  # of batches that are already made
        optim="adamw_torch_fused",
        use_cpu=True,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    inputs = [{"input_ids": batch["tokens"], "labels": batch["labels"]} for batch in batches]
    model = load_model(name, device="cpu").model
    trainer = tf.Trainer(model, arguments, lambda one: dict(one[0]), inputs, callbacks=[Clock()])
    trainer.remove_callback(tf.PrinterCallback)
    trainer.train()
    return times


def compare(name: str, folder: Path) -> list[str]:
    steps: tuple[list[float], list[float]] = ([], [])
    for _ in range(TURNS):
        times, batches = ours(name)
        for side, ends in zip(steps, (times, theirs(name, batches, folder)), strict=True):
            side += [end - start for start, end in pairwise(ends)]
    own, stock = (BATCH_SIZE * LENGTH / median(side) for side in steps)
    return [name, f"{stock:.0f}", f"{own:.0f}", f"{own / stock:.2f}x", f"{TARGETS[name]}x"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [compare(name, Path(scratch)) for name in TARGETS]
    print_table("Training, in tokens a second", ["model", "Hugging Face Trainer", "ours", "ratio", "target"], rows)
