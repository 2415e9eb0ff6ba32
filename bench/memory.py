"""The peak memory of a whole run, against the same run on ten times the data.

The model is tiny, so that its weights cannot hide any growth. The data is generated from the starter text.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from bench.tables import print_table
from whatchanged.data.origin import STARTER_FOLDER

TARGET = 1.2


def texts(size: int) -> Iterator[str]:
    sentences, rng = (STARTER_FOLDER / "text.txt").read_text(encoding="utf-8").split(". "), random.Random(0)
    while size > 0:
        yield (text := f"{size}: " + ". ".join(rng.choices(sentences, k=rng.randint(1, 5))))
        size -= len(text)


def corpus(folder: Path, size: int) -> list[str]:
    """In the layout of Jigsaw 2019."""
    rng = random.Random(0)
    with (folder / "train.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "target", "comment_text", "female", "male"])
        for row, text in enumerate(texts(size)):
            mentions = [rng.randint(0, 1), rng.randint(0, 1)] if row % 4 == 0 else ["", ""]
            writer.writerow([row, round(rng.random() ** 4, 2), text, *mentions])
    return ["debias=none", "corpus=jigsaw", f"paths.jigsaw='{folder / 'train.csv'}'"]


def text_file(folder: Path, size: int) -> list[str]:
    with (folder / "text.txt").open("w", encoding="utf-8") as file:
        file.writelines(f"{text}\n" for text in texts(size))
    return ["text=file", f"text.path='{folder / 'text.txt'}'"]


def wikipedia(folder: Path, size: int) -> list[str]:
    """Parquet shards in the layout of the Hub's. The larger run also trains on ten times as much."""
    passages = texts(size)
    for shard in count():
        if not (rows := list(islice(passages, 50_000))):
            break
        parquet.write_table(pa.table({"text": rows}), folder / f"train-{shard:05}.parquet", row_group_size=1000)
    return ["text=wikipedia", f"text.path='{folder}'", "text.subset=null", f"pretrain.steps={size // 10**6}"]


WORK = {"fine-tuning on a CSV": corpus, "CDA on a text file": text_file, "CDA on a stream": wikipedia}
SIZES = {"100 MB": 10**8, "1 GB": 10**9}


def peak_megabytes(*arguments: str) -> float:
    """Of a process of its own. This one stays small, since a child's peak starts from its parent's size."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main(model: Path) -> None:
    peak_megabytes("-c", "import sys, tests.tiny; tests.tiny.save_tiny('distilbert', sys.argv[1])", str(model))
    rows = []
    for work, write in WORK.items():
        peaks = []
        for size in SIZES.values():
            with tempfile.TemporaryDirectory() as scratch:
                (data := Path(scratch) / "data").mkdir()
                places = [f"model.path='{model}'", f"hydra.run.dir='{scratch}/run'", f"paths.stages='{scratch}/stages'"]
                peaks.append(
                    peak_megabytes("train.py", "metric=[]", "data=starter", "logger=none", *places, *write(data, size))
                )
        rows.append([work, *(f"{peak:.0f} MB" for peak in peaks), f"{peaks[1] / peaks[0]:.2f}x", f"{TARGET}x"])
    print_table("Peak memory", ["work", *SIZES, "ratio", "at most"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
