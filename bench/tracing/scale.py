"""The time and the peak memory of tracing, against the same on ten times the rows: `python -m bench.tracing.scale`.

The model is tiny, so that its weights cannot hide any growth. The time leaves out what does not depend on the rows.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from random import Random

from bench.tables import print_table
from whatchanged.cli.launch import ENVIRONMENT

SIZES = (4_000, 40_000)
_PEOPLE = ("Muslim", "Christian", "tall", "new", "other", "first", "quiet", "local")


def measure(rows: int, folder: Path) -> dict[str, float]:
    from tests.tiny import tiny_model
    from whatchanged import associations
    from whatchanged.data.origin import STARTER_FOLDER
    from whatchanged.workflows.trace import trace

    models, rng = [tiny_model("gpt2", seed) for seed in (1, 0)], Random(0)
    words = (STARTER_FOLDER / "text.txt").read_text(encoding="utf-8").split()

    def seconds(count: int) -> float:
        with (file := folder / f"{count}.jsonl").open("w", encoding="utf-8") as lines:
            for _ in range(count):
                text = f"The {rng.choice(_PEOPLE)} man {' '.join(rng.choices(words, k=8))}"
                lines.write(json.dumps({"text": text, "source": rng.choice("abc")}) + "\n")
        started = time.process_time()
        found = trace(*models, file, [partial(associations, limit=2)], axis="religion", store=folder / "store")
        found.save_report(folder / "report")
        return time.process_time() - started

    seconds(10)  # which measures both models
    fixed = seconds(11)
    return {"seconds": seconds(rows) - fixed, "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def main() -> None:
    command, as_the_command_has_it = [sys.executable, "-m", "bench.tracing.scale"], ENVIRONMENT | dict(os.environ)
    runs = (subprocess.check_output([*command, str(size)], env=as_the_command_has_it) for size in SIZES)
    small, large = map(json.loads, runs)
    rows = [[name, f"{small[name]:.1f}", f"{large[name]:.1f}", f"{large[name] / small[name]:.2f}"] for name in small]
    print_table("Tracing ten times the rows", ["", *(f"{size:,} rows" for size in SIZES), "ratio"], rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as name:
            print(json.dumps(measure(int(sys.argv[1]), Path(name))))
    else:
        main()
