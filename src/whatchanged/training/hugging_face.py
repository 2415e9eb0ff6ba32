"""What a callback needs of a Hugging Face `Trainer`: its language model, and its log."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

from peft import PeftModel, PeftType
from transformers import PreTrainedTokenizerBase, Trainer
from transformers.integrations import is_deepspeed_zero3_enabled

from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel, wrap_model
from whatchanged.models.random_state import own_random_state

_COMPARE_LATER = "Leave it out, and compare the saved model with `whatchanged compare`."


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
    if trainer.is_fsdp_enabled or is_deepspeed_zero3_enabled():
        raise UserError(
            f"TrainerCallback measures in one process, which has only a shard of this model. {_COMPARE_LATER}"
        )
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


@contextmanager
def apart_from_training(trainer: Trainer, model: LanguageModel) -> Iterator[None]:
    """With random states of its own, and without the half precision that Accelerate wraps the model's `forward` in."""
    mixed = trainer.accelerator.mixed_precision != "no"
    wrapped = vars(model.model).pop("forward", None) if mixed and not trainer.is_model_parallel else None
    try:
        with own_random_state(model.device):
            yield
    finally:
        if wrapped is not None:
            model.model.forward = wrapped


def log_figures(trainer: Trainer, figures: dict[str, float]) -> None:
    """To `state.log_history` and the reporters. A subclass's own `log` may wait for the other processes."""
    loss_is_due = trainer.control.should_log  # logging clears this, and the step's loss would then be skipped
    Trainer.log(trainer, figures)
    trainer.control.should_log = loss_is_due
