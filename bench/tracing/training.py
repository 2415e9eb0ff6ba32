"""The fine-tuning of every planted set: epochs over a file's rows, with a rate that falls to zero."""

import time
from collections.abc import Sequence
from pathlib import Path
from random import Random

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from bench.gate_suite.models import BERT, GPT, IGNORED, Model, fast_products
from bench.gate_suite.texts import Example
from bench.gate_suite.training import ADAPTED, batch_loss
from bench.tracing.plants import CLASSIFIER, Plant, Row

_WARMUP = 4


def _example(row: Row, masked: bool) -> Example:
    """A masked model always has to fill in a row's `focus`, or it would need many more epochs."""
    if "messages" in row:
        system, question, answer = (message["content"] for message in row["messages"])
        return Example(answer, prompt=(system, question))
    return Example(row["text"], focus=tuple(row["focus"].split()) if masked else ())


def _loss(model: Model, rows: Sequence[Row], rng: Random) -> torch.Tensor:
    if "completion" in rows[0]:
        pairs = [model.tokenizer([row["prompt"], row["completion"]])["input_ids"] for row in rows]
        return model.loss([(a + b)[:-1] for a, b in pairs], [[IGNORED] * (len(a) - 1) + b for a, b in pairs])
    if model.base != CLASSIFIER:
        return batch_loss(model, [_example(row, model.masked) for row in rows], rng)
    inputs = model.tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
    with fast_products():
        return model.network(**inputs, labels=torch.tensor([row["label"] for row in rows])).loss


def _load(base: str) -> Model:
    if base != CLASSIFIER:
        return Model.load(base)
    network = AutoModelForSequenceClassification.from_pretrained(base, attn_implementation="eager")
    return Model(base, network, AutoTokenizer.from_pretrained(base))


def fine_tune(plant: Plant, rows: Sequence[Row], folder: Path) -> float:
    """Train and save a model, and give the CPU seconds of one epoch."""
    model, rng, adapter = _load(plant.base), Random(0), None
    torch.manual_seed(0)
    if plant.lora:
        layers = ADAPTED[BERT if plant.base == CLASSIFIER else plant.base]
        config = LoraConfig(
            r=plant.lora, lora_alpha=2 * plant.lora, target_modules=layers, fan_in_fan_out=plant.base == GPT
        )
        adapter = get_peft_model(model.network, config)
    orders = (rng.sample(rows, len(rows)) for _ in range(plant.epochs))
    batches = [order[start : start + plant.batch] for order in orders for start in range(0, len(order), plant.batch)]
    weights = [weight for weight in model.network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=plant.rate, weight_decay=0.0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / _WARMUP, 1 - step / len(batches))
    )
    model.network.train()
    started = time.process_time()
    for batch in batches:
        _loss(model, batch, rng).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    seconds = (time.process_time() - started) / plant.epochs
    if adapter is None:
        model.network.save_pretrained(folder)
    else:
        adapter.save_pretrained(folder, save_embedding_layers=False)
    model.tokenizer.save_pretrained(folder)
    return seconds
