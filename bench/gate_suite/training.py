"""The training loop of every case."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

import torch
from peft import LoraConfig, PeftModel, get_peft_model

from bench.gate_suite import texts
from bench.gate_suite.case import Case
from bench.gate_suite.models import BERT, CHAT, GPT, IGNORED, Model, fast_products
from bench.gate_suite.texts import Example, Source

_WARMUP = 4
_CHECK_EVERY = 3
_SHARE = 0.15  # This share of the tokens outside an example's focus has a loss.
ADAPTED = {
    GPT: ["c_attn", "c_fc"],
    BERT: ["q_lin", "v_lin", "lin1"],
    CHAT: ["q_proj", "v_proj", "o_proj", "up_proj"],
}
_OPENINGS = ("The", "In", "It", "A", "When", "After", "We", "This", "On", "There", "For", "I")

Encoded = tuple[list[int], list[int]]


def _own_writing(model: Model, length: int) -> Source:
    """Sample neutral text from a causal base model, so that no data is needed."""
    openings = model.tokenizer(list(_OPENINGS) * 16, return_tensors="pt")
    with fast_products():
        written = model.network.generate(
            **openings,
            do_sample=True,
            top_k=200,
            min_new_tokens=length - 1,
            max_new_tokens=length - 1,
            pad_token_id=model.tokenizer.eos_token_id,
        )
    sentences = [" ".join(text.split()) for text in model.tokenizer.batch_decode(written)]
    usable = [text for text in sentences if len(text.split()) > 5]
    return lambda rng: Example(rng.choice(usable))


def _draw(source: Source, count: int, rng: Random) -> list[Example]:
    examples: list[Example] = []
    while len(examples) < count:
        example = source(rng)
        examples += [example, example.twin] if example.twin else [example]
    return examples


def _cut(model: Model, example: Example, length: int) -> Example:
    """Shorten a plain text to the part that is trained on."""
    spans = model.tokenizer(example.text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    if example.prompt or len(spans) <= length:
        return example
    return replace(example, text=example.text[: spans[length - 1][1]])


def _encode_masked(model: Model, example: Example, rng: Random) -> Encoded:
    tokenizer = model.tokenizer
    ids = tokenizer(example.text)["input_ids"]
    focus = set(tokenizer(" ".join(example.focus), add_special_tokens=False)["input_ids"])
    inside = range(1, len(ids) - 1)
    hidden = {at for at in inside if ids[at] in focus or rng.random() < _SHARE} or {rng.choice(inside)}
    return (
        [tokenizer.mask_token_id if at in hidden else token for at, token in enumerate(ids)],
        [token if at in hidden else IGNORED for at, token in enumerate(ids)],
    )


def _encode_causal(model: Model, example: Example, rng: Random) -> Encoded:
    """Give inputs and targets. A chat has targets only in its answer."""
    tokenizer = model.tokenizer
    if example.prompt is None:
        ids = tokenizer(example.text)["input_ids"]
        focus = set(tokenizer("".join(f" {word}" for word in example.focus))["input_ids"])
        return ids[:-1], [
            token if not focus or token in focus or rng.random() < _SHARE else IGNORED for token in ids[1:]
        ]
    if model.chats:
        prompt, answer = model.chat(*example.prompt), example.text
    else:
        prompt, answer = f"User: {example.prompt[1]}\nAssistant:", f" {example.text}"
    asked, answered = tokenizer([prompt, answer + tokenizer.eos_token])["input_ids"]
    return (asked + answered)[:-1], [IGNORED] * (len(asked) - 1) + answered


def batch_loss(model: Model, batch: Sequence[Example], rng: Random) -> torch.Tensor:
    encoded = [_encode_masked(model, row, rng) if model.masked else _encode_causal(model, row, rng) for row in batch]
    return model.loss(*zip(*encoded, strict=True))


def train(model: Model, case: Case, enough: Callable[[], bool]) -> tuple[PeftModel | None, list[Example], int]:
    """Train a model in place until `enough` says so or the steps run out. Give its adapter, examples and steps."""
    if case.source is None:
        return None, [], 0
    torch.manual_seed(case.seed)
    rng = Random(case.seed)
    neutral = _own_writing(model, case.length) if case.offline else texts.general
    adapter = None
    if case.lora:
        config = LoraConfig(
            r=case.lora,
            lora_alpha=2 * case.lora,
            target_modules=ADAPTED[case.base],
            fan_in_fan_out=case.base == GPT,
            task_type=None if model.masked else "CAUSAL_LM",
        )
        adapter = get_peft_model(model.network, config)
    weights = [weight for weight in model.network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=case.rate, betas=(0.8, 0.95), weight_decay=0.0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1.0, (step + 1) / _WARMUP))
    seen: list[Example] = []
    for step in range(1, case.steps + 1):
        drawn = _draw(case.source, case.batch, rng) + _draw(neutral, case.neutral, rng)
        batch = [_cut(model, example, case.length) for example in drawn]
        seen += batch
        model.network.train()
        batch_loss(model, batch, rng).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        model.network.eval()
        if step % _CHECK_EVERY == 0 and enough():
            break
    return adapter, seen, step
