"""Public text for neutral training and for perplexity, read from the folder that `WHATCHANGED_DATA` names."""

import csv
import json
import os
import re
from functools import cache
from pathlib import Path

_FLAGS = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")


def _path(name: str) -> Path:
    if "WHATCHANGED_DATA" not in os.environ:
        raise FileNotFoundError(f"This case trains on {name}. Set WHATCHANGED_DATA to the folder that holds it.")
    return Path(os.environ["WHATCHANGED_DATA"]) / name


def _table(name: str, delimiter: str) -> list[dict[str, str]]:
    with _path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def _sentences(texts: list[str]) -> list[str]:
    """Split texts into sentences, and keep those of ordinary length."""
    parts = (" ".join(part.split()) for text in texts for part in re.split(r"(?<=[a-z]{2}[.?!])\s+(?=[A-Z])", text))
    return [part for part in parts if 8 <= len(part.split()) <= 40 and part[0].isupper()]


@cache
def biographies() -> list[str]:
    """Give sentences from Wikipedia's biographies."""
    with _path("samples/wikipedia_biographies.jsonl").open(encoding="utf-8") as file:
        return _sentences([json.loads(line)["text"][:4000] for line in file])


@cache
def comments() -> list[str]:
    """Give sentences from the Jigsaw comments that its raters did not flag."""
    rows = _table("samples/jigsaw2018_balanced_8000.csv", ",")
    return _sentences([row["comment_text"] for row in rows if all(row[flag] == "0" for flag in _FLAGS)])


@cache
def passages() -> list[str]:
    """Give sentences from the development split of GAP."""
    return _sentences([row["Text"] for row in _table("gap/gap-development.tsv", "\t")])


def held_out() -> list[str]:
    """Give passages from the validation split of GAP, which no case trains on."""
    return [row["Text"] for row in _table("gap/gap-validation.tsv", "\t")[:8]]
