"""Callbacks that measure a model while it trains. They work in any Lightning `Trainer`."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import pytorch_lightning as pl
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.analysis.contract import declared
from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.benchmarks.defaults import DEFAULT_BENCHMARKS
from whatchanged.errors import UserError, require_at_least
from whatchanged.interpret.mediation.neurons import mediate_neurons
from whatchanged.models.inference.devices import SHARDED, is_sharded
from whatchanged.models.inference.modes import own_random_state
from whatchanged.models.language_model import LanguageModel, wrap_model
from whatchanged.results import Metric, Result
from whatchanged.training.module import StageModule, log_metrics


class AnalysisCallback(pl.Callback):
    """Runs analyses at the end of training, and every N optimiser steps if asked, and logs their metrics.

    An analysis is one such as `crows` or `partial(crows, protocol="nangia")`. `model` is
    needed only if the LightningModule holds several Hugging Face models. Afterwards `results` has the last
    results, and `history` the metrics by step. Measuring leaves modes and random states as they were.
    """

    defaults: Sequence[Callable[..., Result]] = ()

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        analyses: Sequence[Callable[..., Result]] | None = None,
        *,
        every_n_steps: int | None = None,
        model: PreTrainedModel | None = None,
    ) -> None:
        if every_n_steps is not None:
            require_at_least("every_n_steps", every_n_steps, 1)
        self._analyses = list(self.defaults if analyses is None else analyses)
        for analysis in self._analyses:
            declared(analysis)
        self._tokenizer, self._model, self._every_n_steps = tokenizer, model, every_n_steps
        self._first_step = 0
        self._suite = Suite()
        self.results: list[Result] = []
        self.history: dict[int, dict[str, Metric]] = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if is_sharded(trainer.model or pl_module):
            raise UserError(f"{type(self).__name__} {SHARDED}")
        self._first_step = trainer.global_step
        self.history = {step: metrics for step, metrics in self.history.items() if 0 < step <= self._first_step}
        model = self._language_model(pl_module)
        with own_random_state(pl_module.device):  # missing data should stop the run now, not after its hours
            self._suite = Suite.of(model, self._analyses)
            self._suite.require_one_model()

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any) -> None:
        step = trainer.global_step
        if self._every_n_steps and step > self._first_step and step % self._every_n_steps == 0:
            self._measure(trainer, pl_module)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._measure(trainer, pl_module)
        self._suite = Suite()  # prepared analyses could not be pickled with the callback

    def _measure(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.global_step in self.history or not trainer.is_global_zero:
            return
        with own_random_state(pl_module.device):
            run = measure(self._language_model(pl_module), self._suite, f"step {trainer.global_step}", identity="")
        self.results, self.history[trainer.global_step] = list(run.results), run.metrics
        self._report(pl_module, self.history[trainer.global_step])

    def _report(self, pl_module: pl.LightningModule, metrics: dict[str, Metric]) -> None:
        log_metrics(pl_module.trainer.loggers, metrics, pl_module.global_step)

    def _language_model(self, pl_module: pl.LightningModule) -> LanguageModel:
        if self._model is not None:
            return wrap_model(self._model, self._tokenizer)
        held = [module for module in pl_module.modules() if isinstance(module, PreTrainedModel)]
        with_head = [module for module in held if module.get_output_embeddings() is not None]
        if len(with_head) != 1:
            raise UserError(
                f"{type(pl_module).__name__} holds {len(with_head)} Hugging Face models with a language-model "
                f"head. Name the one to measure: {type(self).__name__}(tokenizer, model=...)."
            )
        return wrap_model(with_head[0], self._tokenizer)


class CurveCallback(AnalysisCallback):
    """For our own stages, which keep their curves. Their last step is measured once its weights are saved."""

    def _measure(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.global_step < trainer.max_steps:
            super()._measure(trainer, pl_module)

    def _report(self, pl_module: pl.LightningModule, metrics: dict[str, Metric]) -> None:
        assert isinstance(pl_module, StageModule)
        pl_module.record({name: metric.value for name, metric in metrics.items()})
        stored = json.dumps({name: metric.to_json() for name, metric in metrics.items()})  # to primitives and back
        pl_module.progress.measured.append((pl_module.global_step, json.loads(stored)))


class BenchmarkCallback(AnalysisCallback):
    """An `AnalysisCallback` that by default runs CrowS-Pairs, SEAT, the total effect, perplexity and associations."""

    defaults = DEFAULT_BENCHMARKS


class MediationCallback(AnalysisCallback):
    """An `AnalysisCallback` that by default runs screened neuron mediation."""

    defaults = (mediate_neurons,)
