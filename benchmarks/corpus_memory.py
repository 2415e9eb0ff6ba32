"""The peak memory of a whole fine-tuning run on a 1 GB corpus, against the same run on a 100 MB one.

The model is tiny, so that its weights cannot hide any growth. The corpora are generated in the layout of Jigsaw 2019.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import print_table, timed
from whatchanged import read_results
from whatchanged.data.origin import STARTER_FOLDER

SIZES, TARGET = {"100 MB": 10**8, "1 GB": 10**9}, 1.2


def write_corpus(path: Path, size: int) -> None:
    sentences, rng = (STARTER_FOLDER / "text.txt").read_text(encoding="utf-8").split(". "), random.Random(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer, written, row = csv.writer(file), 0, 0
        writer.writerow(["id", "target", "comment_text", "female", "male"])
        while written < size:
            text = f"{row}: " + ". ".join(rng.choices(sentences, k=rng.randint(1, 5)))
            mentions = [rng.randint(0, 1), rng.randint(0, 1)] if row % 4 == 0 else ["", ""]
            written += writer.writerow([row, round(rng.random() ** 4, 2), text, *mentions])
            row += 1


def peak_megabytes(*arguments: str) -> float:
    """Of a process of its own. This one stays small, since a child's peak starts from its parent's size."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main(folder: Path) -> None:
    model, corpus, rows, peaks = folder / "tiny", folder / "train.csv", [], []
    peak_megabytes("-c", "import sys, tests.tiny; tests.tiny.save_tiny('distilbert', sys.argv[1])", str(model))
    for name, size in SIZES.items():
        write_corpus(corpus, size)
        options = ["debias=none", "metric=[]", "data=starter", "logger=none", "corpus=jigsaw"]
        paths = [f"model.path='{model}'", f"paths.jigsaw='{corpus}'", f"hydra.run.dir='{folder / 'run'}'"]
        seconds, peak = timed(lambda arguments=(*options, *paths): peak_megabytes("train.py", *arguments))
        peaks.append(peak)
        read = read_results(folder / "run").provenance["training"]["finetune"]["corpus"]["rows"]
        rows.append([name, f"{read:,}", f"{seconds:.0f}", f"{peak:.0f} MB", f"{peak / peaks[0]:.2f}x", f"{TARGET}x"])
    print_table("Fine-tuning on a large corpus", ["corpus", "rows", "seconds", "peak", "ratio", "at most"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
