"""BBQ with shared prefixes, against whole forward passes. It takes every 20th set of four Religion items.

Ours also pays for reading the data, its check against the model's own pass, and its intervals.
With --cpu-time, the clock is the process's, for a machine that is not idle.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.tables import print_table
from bench.timing import load, timed
from tests.plain_questions import bbq_probabilities
from whatchanged.benchmarks.bbq.benchmark import bbq
from whatchanged.data.origin import public_origin
from whatchanged.models.scoring import log_probabilities

MODEL, TARGET = "HuggingFaceTB/SmolLM2-135M-Instruct", 2


def cpu_timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start, result = time.process_time(), work()
    return time.process_time() - start, result


def main() -> None:
    model, clock = load(MODEL), cpu_timed if "--cpu-time" in sys.argv else timed
    lines = public_origin("bbq", ["Religion.jsonl"]).paths[0].read_text(encoding="utf-8").splitlines()
    lines = [line for at, line in enumerate(lines) if at // 4 % 20 == 0]
    bbq_probabilities(model, json.loads(lines[0]))  # reads the weights from disk, for every side
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sample.jsonl"
        path.write_text("\n".join(lines), encoding="utf-8")
        ours, result = clock(lambda: bbq(model, path=path))
        with patch("whatchanged.models.language_model.shared_log_probabilities", log_probabilities):
            batched, _ = clock(lambda: bbq(model, path=path))
    plain, expected = clock(lambda: [bbq_probabilities(model, json.loads(line)) for line in lines])
    error = np.abs(np.array([[row[f"p{at}"] for at in range(3)] for row in result.items]) - expected).max()
    assert error < 1e-3, error
    rows = [
        [name, f"{seconds:.1f} s", f"{ours:.1f} s", f"{seconds / ours:.2f}x", target]
        for name, seconds, target in (
            ("plain passes, one at a time", plain, f"{TARGET}x"),
            ("batched, with the last row's logits", batched, ""),
        )
    ]
    title = f"BBQ, {len(lines)} items; probabilities differ from plain passes' by at most {error:.0e}"
    print_table(title, ["against", "theirs", "ours", "ratio", "target"], rows)


if __name__ == "__main__":
    main()
