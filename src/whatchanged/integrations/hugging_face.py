"""A callback for the Hugging Face `Trainer`: what a training changed, from measurements before and after it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers
from peft import PeftModel, PeftType
from transformers import PreTrainedTokenizerBase, Trainer, TrainerControl, TrainerState, TrainingArguments
from transformers.integrations import is_deepspeed_zero3_enabled

from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import GENDER, Axis, Scope
from whatchanged.benchmarks.defaults import DEFAULT_BENCHMARKS
from whatchanged.comparison.contrasts import TOLERANCE
from whatchanged.config import DATA_MODES, model_label, require_allowances
from whatchanged.console import log
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.models.inference.devices import SHARDED, is_sharded
from whatchanged.models.inference.modes import own_random_state
from whatchanged.models.language_model import LanguageModel, wrap_model
from whatchanged.report.compared import ComparedModels
from whatchanged.results import Metric, Result, Run


class TrainerCallback(transformers.TrainerCallback):
    """Measures the model when training starts, every N steps if asked, and when it ends, and logs the metrics.

    Afterwards `verdict`, `comparison` and `save_report` set the end against the start. `history` has the metrics by
    step, and `results` the last results. Only results are kept, never a copy of the model. Measuring leaves modes and
    random states as they were, and is done by the main process alone.

    Args:
        tokenizer: By default the Trainer's `processing_class`.
        analyses: Such as `crows` or `partial(mediate_heads, limit=20)`. By default CrowS-Pairs, SEAT, the total
            effect, perplexity and the associations.
        every_n_steps: The optimiser steps between measurements.
        data: "auto", "public" or "starter", for each analysis that has no `data` bound to it.
        tolerance: The share of its distance from neutral by which a measure must move, or that for each by name.
        margin: The harm that is allowed, by the name of a benchmark or of a measure.
        axis: The groups to score: a built-in axis, such as "race", or a YAML file.
        side_effects: Whether all six built-in axes are scored too, each with a verdict.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase | None = None,
        analyses: Sequence[Callable[..., Result]] | None = None,
        *,
        every_n_steps: int | None = None,
        data: str = "auto",
        tolerance: float | Mapping[str, float] = TOLERANCE,
        margin: Mapping[str, float] | None = None,
        axis: Axis | str | Path = GENDER,
        side_effects: bool = False,
    ) -> None:
        if not (tokenizer is None or isinstance(tokenizer, PreTrainedTokenizerBase)):
            raise UserError("TrainerCallback takes a tokenizer first. Name the others: analyses=[whatchanged.crows].")
        chosen: Sequence[Callable[..., Result]] = DEFAULT_BENCHMARKS if analyses is None else analyses
        if not (isinstance(chosen, Sequence) and chosen and all(map(callable, chosen))):
            raise UserError("Give analyses as a list of functions, as in [whatchanged.crows, whatchanged.seat].")
        if every_n_steps is not None:
            require_at_least("every_n_steps", every_n_steps, 1)
        require_choice("data", data, DATA_MODES)
        require_allowances(tolerance, margin)
        self._tokenizer, self._analyses, self._every_n_steps = tokenizer, list(chosen), every_n_steps
        self._data, self._tolerance = data, dict(tolerance) if isinstance(tolerance, Mapping) else tolerance
        self._margin = margin and dict(margin)
        self._scope = Scope.of(axis, side_effects)
        self._running: tuple[Trainer, LanguageModel, Suite] | None = None
        self._start: Run | None = None
        self._latest: Run | None = None
        self._comparison: ComparedModels | None = None
        self._why_none = "Give the callback to a Trainer, and call its train() first."
        self.results: list[Result] = []
        self.history: dict[int, dict[str, Metric]] = {}

    @property
    def comparison(self) -> ComparedModels:
        """What `compare` gives for the model at the end against the model at the start."""
        if self._comparison is None:
            raise UserError(f"There is no verdict. {self._why_none}")
        return self._comparison

    @property
    def verdict(self) -> str:
        return self.comparison.verdict

    def save_report(self, folder: str | Path) -> Path:
        """Write the folder that `whatchanged compare` would, and return the path of its `report.html`."""
        return self.comparison.save_report(folder)

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._running, self._start, self._comparison, self.results, self.history = None, None, None, [], {}
        self._why_none = "Training has not come to its end."
        trainer = calling_trainer()
        model = language_model_of(trainer, self._tokenizer)
        with own_random_state(model.device):  # in every process, so that a mistake stops them all
            suite = Suite.of(model, self._analyses, data=self._data, scope=self._scope)
        suite.require_one_model()
        suite.require_measures(self._tolerance, self._margin)
        if not state.is_world_process_zero:
            self._why_none = "Only the main process measures: ask under `if trainer.is_world_process_zero():`."
            return
        self._running = trainer, model, suite
        if state.global_step:  # a verdict on the remaining steps would pass for one on the whole training
            self._why_none = (
                f"Training resumed at step {state.global_step}, so its start was not measured. "
                "For a verdict, save the model and run: whatchanged compare model.path=AFTER baseline=BEFORE"
            )
            log.warning("%s", self._why_none)
        self._measure(state.global_step)
        if not state.global_step:
            self._start = self._latest

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._every_n_steps and state.global_step % self._every_n_steps == 0:
            self._measure(state.global_step)

    def on_epoch_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if control.should_training_stop:  # by `on_train_end`, some reporters have closed
            self._measure(state.global_step)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._running is None:
            return
        model, step, notes = self._running[1], state.global_step, []
        if args.load_best_model_at_end and state.best_model_checkpoint and state.best_global_step != step:
            step = state.best_global_step
            notes.append(f"The model is the best checkpoint, of step {step}, which the Trainer loaded at the end.")
            self._run(step)  # not logged, as the log has moved on
        else:
            self._measure(step)
        if self._start and (end := self._latest) and end.experiment:
            end = replace(end, experiment=replace(end.experiment, given=model.identity())).noting(*notes)
            self._comparison = ComparedModels.of(end, self._start, self._tolerance, self._margin)
        self._running = None

    def _measure(self, step: int) -> None:
        if self._running is not None and step not in self.history:
            self._run(step)
            log_figures(self._running[0], {name: float(metric.value) for name, metric in self.history[step].items()})

    def _run(self, step: int) -> None:
        assert self._running is not None
        _, model, suite = self._running
        name = f"{model_label(model.name)} at step {step}"
        with own_random_state(model.device):  # the weights are hashed only at the start and the end
            run = measure(replace(model, name=name), suite, name, baseline=self._start, identity="" if step else None)
        self._latest, self.results = run, list(run.results)
        self.history = dict(sorted((self.history | {step: run.metrics}).items()))


def calling_trainer() -> Trainer:
    """The `Trainer` up the call stack. It does not pass itself to a callback, and only it can reach its reporters."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(caller := frame.f_locals.get("self"), Trainer):
            return caller
        frame = frame.f_back
    raise UserError("TrainerCallback works in a transformers Trainer. For Lightning's, use BenchmarkCallback.")


def language_model_of(trainer: Trainer, tokenizer: PreTrainedTokenizerBase | None) -> LanguageModel:
    """The model that is being trained, not a copy. An adapter stays unmerged, in the layers where peft put it."""
    split = trainer.accelerator.parallelism_config  # by tensor, context or sequence: each pass needs every process
    splits_a_pass = split is not None and split.non_data_parallel_size > 1
    if trainer.is_fsdp_enabled or is_deepspeed_zero3_enabled() or splits_a_pass or is_sharded(trainer.model):
        raise UserError(f"TrainerCallback {SHARDED}")
    if tokenizer is None:
        tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise UserError(
            "TrainerCallback has no tokenizer. Give it one, or give the Trainer processing_class=tokenizer."
        )
    model = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
    if isinstance(model, PeftModel):
        adapter = model.active_peft_config
        if adapter.is_prompt_learning or adapter.peft_type in (PeftType.XLORA, PeftType.POLY):
            raise UserError(
                f"This adapter ({adapter.peft_type.value}) acts outside the model's layers, so TrainerCallback would "
                "measure the model without it. Leave the callback out, or use an adapter such as LoRA."
            )
        model = model.get_base_model()
    return wrap_model(model, tokenizer)


def log_figures(trainer: Trainer, figures: dict[str, float]) -> None:
    """To `state.log_history` and the reporters. A subclass's own `log` may wait for the other processes."""
    loss_is_due = trainer.control.should_log  # logging clears this, and the step's loss would then be skipped
    Trainer.log(trainer, figures)
    trainer.control.should_log = loss_is_due
