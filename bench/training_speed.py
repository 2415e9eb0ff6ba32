"""Continued pretraining with CDA against the Hugging Face `Trainer`, on the same model and identical batches.

Both use fused AdamW and clip gradients at 1. On a GPU the steps are of the published size, and both sides use bf16,
`torch.compile` and workers. Our side makes its batches as it trains, and the `Trainer` is given them ready made.
The sides take turns, and each one's best turn counts, without its first steps and its last.
"""

import tempfile
from collections.abc import Callable
from typing import Any

import torch
import transformers as tf

from bench.tables import print_table
from bench.timing import DEVICE, ON_CPU, load, now
from tests.corpora import defaults
from tests.training.setups import CDA, EachBatch, budget_of, run, trainer_options
from whatchanged.config import PretrainConfig, SwapConfig, TextConfig
from whatchanged.debias.stages.pretraining import DebiasingStage, TextDataModule
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.models.language_model import LanguageModel

PUBLISHED = {"bert": {"batch_size": 512, "max_length": 512}, "gpt2": {"batch_size": 256, "max_length": 1_024}}
if ON_CPU:
    SIZES = {name: {"batch_size": 8, "max_length": 64} for name in PUBLISHED}
    UNTIMED, TIMED, PASSES, TURNS, TARGETS = 1, 5, 1, 2, {"bert": 1.15, "gpt2": 1.0}
else:
    SIZES = PUBLISHED
    UNTIMED, TIMED, PASSES, TURNS, TARGETS = 5, 10, 8, 1, {"bert": 1.2, "gpt2": 1.2}
STEPS = UNTIMED + TIMED + 1


class Clock:
    """It waits for the device only at the two ends of the timed steps."""

    def __init__(self) -> None:
        self.times: dict[int, float] = {}

    def __call__(self, steps_done: int) -> None:
        if steps_done in (UNTIMED, UNTIMED + TIMED) and steps_done not in self.times:
            self.times[steps_done] = now()

    def rate(self, name: str) -> float:
        start, end = self.times.values()
        return TIMED * SIZES[name]["batch_size"] * SIZES[name]["max_length"] / (end - start)


def prepared(model: LanguageModel, **budget: Any) -> DebiasingStage:
    trainer = trainer_options({"accelerator": "auto", "precision": "auto", "compile": not ON_CPU})
    source = SourceText.load(TextConfig("gap"), SwapConfig(**defaults("train")["swap"]), "public")
    pretrain = budget_of(PretrainConfig, learning_rate=5e-5, checkpoint_every=None, **budget)
    return DebiasingStage.prepare(model, CDA, source, pretrain, trainer, seed=0)


def ours(name: str, clock: Clock) -> float:
    run(prepared(load(name), steps=STEPS, **SIZES[name]), EachBatch(lambda trainer, *_: clock(trainer.global_step)))
    return clock.rate(name)


def ready_batches(model: LanguageModel, name: str) -> list[dict[str, torch.Tensor]]:
    stage = prepared(model, steps=STEPS, **SIZES[name])
    data = TextDataModule(model, stage.passages, stage.budget)
    data.workers = 0 if ON_CPU else 4
    batches = data.batches(first_step=0, passes=PASSES, rank=0, processes=1, pinned=False)
    return [{"input_ids": batch["tokens"].clone(), "labels": batch["labels"].clone()} for batch in batches]


def theirs(name: str, clock: Clock) -> float:
    class Ticks(tf.TrainerCallback):
        def on_step_end(self, _: Any, state: tf.TrainerState, *__: Any, **___: Any) -> None:
            clock(state.global_step)

    model, on_gpu = load(name), DEVICE.type == "cuda"
    model.model.config.use_cache = False
    with tempfile.TemporaryDirectory() as folder:
        arguments = tf.TrainingArguments(
            folder,
            max_steps=STEPS,
            per_device_train_batch_size=1,  # of batches that are already made
            gradient_accumulation_steps=PASSES,
            optim="adamw_torch_fused",
            bf16=on_gpu,
            torch_compile=on_gpu,
            dataloader_num_workers=2 * on_gpu,
            tf32=on_gpu or None,
            use_cpu=ON_CPU,
            logging_nan_inf_filter=False,  # which waits for the device
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = tf.Trainer(model.model, arguments, lambda one: dict(one[0]), ready_batches(model, name))
        trainer.add_callback(Ticks())
        trainer.remove_callback(tf.PrinterCallback)
        trainer.train()
    return clock.rate(name)


def compare(name: str) -> list[str]:
    sides: tuple[Callable[[str, Clock], float], ...] = (ours, theirs)
    own, stock = map(max, zip(*([side(name, Clock()) for side in sides] for _ in range(TURNS)), strict=True))
    return [name, f"{stock:,.0f}", f"{own:,.0f}", f"{own / stock:.2f}x", f"{TARGETS[name]}x"]


if __name__ == "__main__":
    header = ["model", "Hugging Face Trainer", "ours", "ratio", "target"]
    print_table("Training, in tokens a second", header, [compare(name) for name in TARGETS])
