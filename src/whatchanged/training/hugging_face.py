"""What a callback needs of a Hugging Face `Trainer`: its language model, and its log."""

import inspect

from peft import PeftModel, PeftType
from transformers import PreTrainedTokenizerBase, Trainer
from transformers.integrations import is_deepspeed_zero3_enabled

from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel, wrap_model
from whatchanged.models.placement import SHARDED, is_sharded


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
