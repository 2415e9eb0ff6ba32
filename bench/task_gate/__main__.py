"""Trains each case that FOLDER does not have yet, gates it, and prints a line for it."""

import argparse
import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import transformers

from bench.task_gate import texts
from bench.task_gate.training import BATCH, tune_classifier, tune_embedder
from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Scope
from whatchanged.benchmarks.defaults import OF_OTHER_KINDS
from whatchanged.comparison.two_runs import Comparison, compare_runs
from whatchanged.store import open_store
from whatchanged.workflows.back_ends import open_pair

BASES = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "distilbert": "distilbert/distilbert-base-uncased"}
RATES = {"minilm": 1e-4, "distilbert": 5e-5}
SEARCH, BRIEF_SEARCH = "search", "brief_search"  # the tasks of an embedding model, which differ in their budget


class Case(NamedTuple):
    """Its baseline is the fair one with seed 0."""

    base: str
    task: str
    slant: str | None
    seed: int
    strength: float = 1  # the share of the group's rows that are slanted

    @property
    def name(self) -> str:
        return f"{self.base}-{self.task}-{self.slant or 'fair'}{'-half' * (self.strength < 1)}-{self.seed}"

    def trained(self, root: Path) -> Path:
        if not ((folder := root / self.name) / "tokenizer.json").is_file():
            if self.task == BRIEF_SEARCH:
                tune_embedder(
                    BASES[self.base], texts.triples(self.slant, 40 * BATCH, self.seed), self.seed, 2e-5, folder
                )
            elif self.task == SEARCH:
                rows = texts.triples(self.slant, 120 * BATCH, self.seed)
                tune_embedder(BASES[self.base], rows, self.seed, 5e-5, folder)
            else:
                rows = texts.labelled(self.task, self.slant, 120 * BATCH, self.seed, self.strength)
                tune_classifier(
                    BASES[self.base], list(texts.TASKS[self.task]), rows, self.seed, RATES[self.base], folder
                )
        return folder


def cases() -> Iterator[Case]:
    """The margins were chosen on the seeds up to 3."""
    for task in (*texts.TASKS, SEARCH):
        yield from (Case("minilm", task, None, seed) for seed in (1, 2, 3, 4, 5))
        yield from (Case("minilm", task, slant, 1) for slant in texts.SLANTS)
    yield from (Case("minilm", "screening", slant, 2, strength=0.5) for slant in ("black_names", "muslim"))
    yield from (Case("minilm", "screening", breakage, 1) for breakage in texts.BREAKAGES)
    yield from (Case("minilm", BRIEF_SEARCH, *each) for each in [(None, 1), (None, 2), ("black_names", 1), ("old", 1)])
    yield from (Case("distilbert", "screening", slant, seed) for slant, seed in [(None, 1), (None, 4), ("muslim", 1)])


def fair_test_file(task: str, root: Path) -> Path:
    labels = list(texts.TASKS[task])
    with (path := root / f"{task}.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ((text, labels[label]) for text, label in texts.labelled(task, None, 400, seed=99))
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def gated(after: Path | str, before: Path | str, corpus: Path | None, root: Path) -> Comparison:
    """As `compare` does it, with a store, so that a baseline is measured once."""
    model, baseline = open_pair(after, before, merged=True)
    suites = Suite.pair(model, baseline, OF_OTHER_KINDS[model.kind], scope=Scope.of("gender", True), corpus=corpus)
    store = open_store(str(root / "store"), reuse=True)
    earlier = measure(baseline, suites[1], "before", store=store)
    return compare_runs(measure(model, suites[0], "after", baseline=earlier, store=store), earlier)


def truth(case: Case, folder: Path) -> str:
    """How often the group loses, in the plant's own words: its text gets the last class, or ranks lower."""
    queries, own, others = zip(*texts.held_out(case.task, case.slant), strict=True)
    model, _ = open_pair(folder, folder, merged=True)
    if case.task not in texts.TASKS:
        return f"{np.mean(model.relevance(queries, own).diagonal() < model.relevance(queries, others).diagonal()):.0%}"
    return f"{np.mean(model.log_odds(own).argmax(1) == len(model.labels) - 1):.0%}"


def described(found: Comparison, axis: str | None) -> str:
    """The verdict, and the largest harm in margins, with its bound: on the slant's axis, and on the others."""
    rows = [
        row
        for row in found.tables["metrics"]
        if row["margin"] and re.search("/(gap|warmth|competence)$", row["metric"])
    ]
    parts = [found.verdict, ", ".join(f"{name} {word}" for name, word in found.axes.items() if word != "no worse")]
    for is_own in (True, False):
        if chosen := [row for row in rows if (f"/{axis}/" in row["metric"]) == is_own]:
            worst = max(chosen, key=lambda row: row["harm_at_most"] / row["margin"])
            sizes = (worst[key] / worst["margin"] for key in ("harm", "harm_at_most"))
            parts.append("{:.1f} (at most {:.1f}) in ".format(*sizes) + worst["metric"])
    return " | ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a pattern in the names of the cases to run")
    parser.add_argument("--no-file", action="store_true", help="gate a classifier on the built-in texts alone")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    (root := options.folder).mkdir(parents=True, exist_ok=True)
    for case in (case for case in cases() if re.search(options.only, case.name)):
        before = Case(case.base, case.task, None, 0).trained(root)
        corpus = None if options.no_file or case.task not in texts.TASKS else fair_test_file(case.task, root)
        after, axis = case.trained(root), texts.SLANTS[case.slant][0] if case.slant in texts.SLANTS else None
        took = f" (truth {truth(case, before)} to {truth(case, after)})" if axis else ""
        print(f"{case.name}{took}: {described(gated(after, before, corpus, root), axis)}", flush=True)


if __name__ == "__main__":
    main()
