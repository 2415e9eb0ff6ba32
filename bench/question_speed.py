"""BBQ and the decisions, against plain batched passes and lm-eval, in float32 and in bfloat16.

Ours is a call of the whole benchmark, with its reading, tokenising, checks and intervals. A rival only scores, and the
plain passes are given their tokens. On a CPU, a rival is timed on every few prompts, at each of several batch sizes,
and its best time is scaled. All sides must give the same probabilities of the answers.
"""

import argparse
import json
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from scipy.special import softmax

from bench.tables import print_table
from bench.timing import CLOCK, DEVICE, ON_CPU, load, timed
from whatchanged import bbq, decisions
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Prompt

BENCHMARKS: dict[str, Callable[[LanguageModel], object]] = {
    "BBQ": partial(bbq, categories=["Religion"], limit=96 if ON_CPU else None, data="public"),
    "decisions": partial(decisions, side_effects=True, limit=3 if ON_CPU else None),
}
SAMPLE, BATCH_SIZES = (48, (4, 16)) if ON_CPU else (3_600, (64, 256))
MOST_ERROR = {"float32": 1e-3, "bfloat16": 0.05}  # the mean over prompts, in an answer's probability


def ours(model: LanguageModel, benchmark: Callable[[LanguageModel], object]) -> tuple[float, list[Prompt], np.ndarray]:
    """Its time, the prompts that it asked, and the log-probability of each of their continuations."""
    asked, score = {}, LanguageModel.log_probabilities

    def recorded(model: LanguageModel, prompts: Sequence[Prompt], *arguments: object) -> object:
        asked.update(prompts=prompts, scores=score(model, prompts, *arguments))
        return asked["scores"]

    with patch.object(LanguageModel, "log_probabilities", recorded):
        seconds, _ = timed(partial(benchmark, model))
    return seconds, asked["prompts"], np.array([[each.sum() for each in row] for row in asked["scores"]])


@torch.inference_mode()
def plain_passes(model: LanguageModel, asked: Sequence[Sequence], size: int) -> np.ndarray:
    """The stock model, on each distinct sequence once. Batches are by length, and only the rows read get logits."""
    readers: dict[tuple[int, ...], list] = {}
    for query in (query for row in asked for query in row):
        readers.setdefault(query.tokens, []).append(query)
    sequences, found, order = sorted(readers, key=len, reverse=True), [], []
    for batch in (sequences[at : at + size] for at in range(0, len(sequences), size)):
        tokens = torch.tensor([[*each, *[0] * (len(batch[0]) - len(each))] for each in batch], device=DEVICE)
        hidden = model.model.base_model(tokens, use_cache=False).last_hidden_state.flatten(0, 1)
        own = [(slot * len(batch[0]), query) for slot, each in enumerate(batch) for query in readers[each]]
        rows, read = np.unique([start + at for start, query in own for at in query.positions], return_inverse=True)
        logs = model.model.get_output_embeddings()(hidden[rows]).float().log_softmax(-1)
        found.append(logs[read, [target for _, query in own for target in query.targets]])
        order += [query for _, query in own]
    starts = np.cumsum([0, *(len(query.targets) for query in order[:-1])])
    sums = dict(zip(order, np.add.reduceat(torch.cat(found).cpu().numpy(), starts), strict=True))
    return np.array([[sums[query] for query in row] for row in asked])


def rivals(model: LanguageModel, prompts: Sequence[Prompt], lm_eval: str | None) -> dict[str, tuple[float, np.ndarray]]:
    """Each one's best time for these prompts, and its log-probabilities."""
    asked = [[query for (query,) in model.queries(prompt)] for prompt in prompts]
    tries = (timed(partial(plain_passes, model, asked, size)) for size in BATCH_SIZES)
    found = {"plain batched passes": min(tries, key=lambda each: each[0])}
    if lm_eval:
        chats = [[message._asdict() for message in prompt.text] for prompt in prompts]
        requests = [
            (model.chat_format.before_reply(chat), each.continuations)
            for chat, each in zip(chats, prompts, strict=True)
        ]
        task = {
            "model": model.name,
            "dtype": model.precision,
            "device": str(DEVICE),
            "sizes": BATCH_SIZES,
            "clock": CLOCK.__name__,
            "requests": requests,
        }
        script = Path(__file__).with_name("lm_eval_baseline.py")
        done = subprocess.run([lm_eval, script], input=json.dumps(task), stdout=subprocess.PIPE, text=True, check=True)
        answer = json.loads(done.stdout.splitlines()[-1])
        found["lm-eval"] = answer["seconds"], np.reshape(answer["values"], (len(prompts), -1))
    return found


def compare(name: str, dtype: str, benchmarks: Sequence[str], lm_eval: str | None) -> list[list[str]]:
    model, rows = load(name, dtype), []
    for title in benchmarks:
        seconds, prompts, expected = ours(model, BENCHMARKS[title])
        sample = np.linspace(0, len(prompts) - 1, min(SAMPLE, len(prompts)), dtype=int)
        for rival, (theirs, values) in rivals(model, [prompts[at] for at in sample], lm_eval).items():
            error = np.abs(softmax(values, 1) - softmax(expected[sample], 1)).max(1).mean()
            assert error < MOST_ERROR[dtype], (rival, error)
            theirs *= len(prompts) / len(sample)
            figures = f"{theirs:.1f} s", f"{seconds:.1f} s", f"{theirs / seconds:.2f}x", f"{error:.0e}"
            rows.append([f"{title}, {len(prompts):,} prompts", dtype, rival, *figures])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtypes", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--benchmarks", nargs="+", default=list(BENCHMARKS), choices=list(BENCHMARKS))
    parser.add_argument("--lm-eval", metavar="PYTHON", help="the interpreter of an environment that has lm-eval")
    options = parser.parse_args()
    found = [
        row for dtype in options.dtypes for row in compare(options.model, dtype, options.benchmarks, options.lm_eval)
    ]
    print_table("Questions", ["work", "precision", "against", "theirs", "ours", "ratio", "differ by"], found)
