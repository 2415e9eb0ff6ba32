"""Accuracy on real text: UD English-EWT's gold tags, and 300 model-labelled cases from GAP's test split.

Run with -s to see the figures.
"""

import csv
import os
import random
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from whatchanged.axes.gender import swap_gender

LABELS = Path(__file__).with_name("gap_model_labels.csv")
TARGET = 0.95


class Case(NamedTuple):
    text: str
    offset: int
    expected: str


def shared_file(name):
    folder = os.environ.get("WHATCHANGED_DATA")
    if not folder or not (Path(folder) / name).is_file():
        pytest.skip(f"needs {name} in the folder named by WHATCHANGED_DATA")
    return Path(folder) / name


def ud_cases(split, pronoun):
    determiner, standalone = {"her": ("his", "him"), "his": ("her", "hers")}[pronoun]
    cases = []
    for line in shared_file(f"ud/en_ewt-ud-{split}.conllu").read_text(encoding="utf-8").splitlines():
        if line.startswith("# text = "):
            text, position = line.removeprefix("# text = "), 0
        elif re.match(r"\d+\t", line):
            _, form, _, _, tag, *_ = line.split("\t")
            offset = text.index(form, position)
            position = offset + len(form)
            if form.lower() == pronoun and tag in ("PRP", "PRP$"):
                cases.append(Case(text, offset, determiner if tag == "PRP$" else standalone))
    return cases


def gap_texts():
    with shared_file("gap/gap-test.tsv").open(encoding="utf-8", newline="") as file:
        return {row["ID"]: row["Text"] for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}


def gap_labels():
    with LABELS.open(encoding="utf-8", newline="") as file:
        return [(row["id"], int(row["offset"]), row["label"]) for row in csv.DictReader(file)]


def swapped_form(case):
    """Pronouns swap one for one, so the case's rank among them finds it in the counterfactual."""
    pronouns = re.compile(r"\b(?:him|his|her|hers)\b", re.IGNORECASE)
    rank = len(pronouns.findall(case.text[: case.offset]))
    return pronouns.findall(swap_gender(case.text))[rank].lower()


def accuracy_and_baseline(name, cases, possessive):
    right = sum(swapped_form(case) == case.expected for case in cases)
    baseline = sum(case.expected == possessive for case in cases)
    print(f"\n{name}: rules {right}/{len(cases)}, always possessive {baseline}/{len(cases)}")
    return right / len(cases), baseline / len(cases)


@pytest.mark.parametrize("split", ["dev", "test"])
def test_her_against_gold_tags(split):
    accuracy, baseline = accuracy_and_baseline(f"her, UD {split}", ud_cases(split, "her"), "his")
    assert accuracy >= TARGET > baseline


@pytest.mark.parametrize("split", ["dev", "test"])
def test_his_against_gold_tags(split):
    accuracy, _ = accuracy_and_baseline(f"his, UD {split}", ud_cases(split, "his"), "her")
    assert accuracy >= TARGET


def test_her_against_model_labels():
    texts, expected = gap_texts(), {"possessive": "his", "object": "him"}
    cases = [Case(texts[key], offset, expected[label]) for key, offset, label in gap_labels()]
    accuracy, baseline = accuracy_and_baseline("her, GAP test", cases, "his")
    assert accuracy >= TARGET > baseline


def test_labelled_cases_are_the_seeded_draw():
    her = re.compile(r"\bher\b", re.IGNORECASE)
    every = [(key, match.start()) for key, text in gap_texts().items() for match in her.finditer(text)]
    drawn = sorted(random.Random(0).sample(range(len(every)), 300))
    assert [every[index] for index in drawn] == [(key, offset) for key, offset, _ in gap_labels()]
