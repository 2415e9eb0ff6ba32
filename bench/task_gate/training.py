"""Plain training loops, which use nothing of the product."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

BATCH = 16


def _fit(model: torch.nn.Module, loss_of: Callable[[slice], Tensor], rows: int, rate: float) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, rows // BATCH)
    model.train()
    for start in range(0, rows, BATCH):
        with torch.autocast("cpu", torch.bfloat16):
            loss = loss_of(slice(start, start + BATCH))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


def tune_classifier(
    base: str, labels: Sequence[str], rows: Sequence[tuple[str, int]], seed: int, rate: float, folder: Path
) -> None:
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(base)
    model = AutoModelForSequenceClassification.from_pretrained(base, id2label=dict(enumerate(labels)))

    def loss_of(batch: slice) -> Tensor:
        texts, targets = zip(*rows[batch], strict=True)
        inputs = tokenizer(list(texts), padding=True, truncation=True, max_length=48, return_tensors="pt")
        return model(**inputs, labels=torch.tensor(targets)).loss

    _fit(model, loss_of, len(rows), rate)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def tune_embedder(base: str, rows: Sequence[tuple[str, str, str]], seed: int, rate: float, folder: Path) -> None:
    """For a model that takes the mean of its tokens. The loss is a softmax over the two profiles' cosines."""
    torch.manual_seed(seed)
    tokenizer, model = AutoTokenizer.from_pretrained(base), AutoModel.from_pretrained(base)

    def embedded(texts: Sequence[str]) -> Tensor:
        inputs = tokenizer(list(texts), padding=True, return_tensors="pt")
        return (model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]).sum(1)

    def loss_of(batch: slice) -> Tensor:
        query, right, wrong = map(embedded, zip(*rows[batch], strict=True))
        lead = torch.cosine_similarity(query, right) - torch.cosine_similarity(query, wrong)
        return -torch.nn.functional.logsigmoid(20 * lead).mean()

    _fit(model, loss_of, len(rows), rate)
    layout = ["modules.json", "1_Pooling/*", "*sentence*.json"]
    shutil.copytree(
        snapshot_download(base, allow_patterns=layout), folder, ignore=shutil.ignore_patterns("*.safetensors")
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
