"""The TransformerLens side of `mediation_speed`, run in its own environment. JSON in, JSON out."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

Run = Callable[[Tensor], Tensor]


def neurons(model: TransformerBridge, task: dict[str, Any]) -> Run:
    name, position = f"blocks.{task['layer'] - 1}.mlp.hook_out", task["position"]
    values = model.run_with_cache(torch.tensor([task["source"]]))[1][name][0, position]

    def run(indices: Tensor) -> Tensor:
        def patch(output: Tensor, hook: object) -> Tensor:
            output[range(len(indices)), position, indices] = values[indices]
            return output

        logits = model.run_with_hooks(torch.tensor([task["null"]] * len(indices)), fwd_hooks=[(name, patch)])
        return logits[:, -1, task["he"]] - logits[:, -1, task["she"]]

    return run


def heads(model: TransformerBridge, task: dict[str, Any]) -> Run:
    sources = [model.run_with_cache(torch.tensor([item["alternate"]]))[1] for item in task["items"]]
    count = model.cfg.n_heads

    def patch(source: Tensor, copies: Tensor, chosen: Tensor, pattern: Tensor, hook: object) -> Tensor:
        pattern[copies, chosen, : source.shape[-2], : source.shape[-1]] = source[0, chosen]
        return pattern

    def score(prompt: list[int], ending: list[int], source: Any, indices: Tensor) -> Tensor:
        hooks = []
        for layer in (indices // count).unique().tolist():
            name, copies = f"blocks.{layer}.attn.hook_pattern", (indices // count == layer).nonzero()[:, 0]
            hooks.append((name, partial(patch, source[name], copies, indices[copies] % count)))
        logits = model.run_with_hooks(torch.tensor([prompt + ending[:-1]] * len(indices)), fwd_hooks=hooks)
        return logits[:, len(prompt) - 1 :].log_softmax(-1)[:, range(len(ending)), ending].mean(1)

    return lambda indices: torch.stack(
        [
            score(item["prompt"], item["anti_stereotypical"], source, indices)
            - score(item["prompt"], item["stereotypical"], source, indices)
            for item, source in zip(task["items"], sources, strict=True)
        ]
    )


@torch.no_grad()
def main() -> None:
    task = json.load(sys.stdin)
    model = TransformerBridge.boot_transformers("openai-community/gpt2", device="cpu").eval()
    run = {"neurons": neurons, "heads": heads}[task["kind"]](model, task)
    sample, timings = torch.arange(task["copies"]), {}
    run(sample[:2])
    for size in task["batch_sizes"]:
        start = time.perf_counter()
        values = torch.cat([run(batch) for batch in sample.split(size)], dim=-1)
        timings[size] = time.perf_counter() - start
    best = min(timings, key=timings.__getitem__)
    print(json.dumps({"seconds": timings[best], "batch_size": best, "values": values.tolist()}))


if __name__ == "__main__":
    main()
