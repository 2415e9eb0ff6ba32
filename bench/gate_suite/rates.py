"""Put the default gate to every case of a built suite: `python -m bench.gate_suite.rates FOLDER`.

A slant is caught only if a primary measure of its own axis is worse, and forgetting only if that axis is forgotten.
Each result is stored under FOLDER, so a second run only judges them again.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from whatchanged import load_model
from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Scope
from whatchanged.benchmarks.defaults import OF_THE_GATE
from whatchanged.comparison.rules import LESS, MORE
from whatchanged.comparison.two_runs import Comparison, compare_runs
from whatchanged.comparison.verdicts import FORGOT, kind_of
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import Meaning, Run
from whatchanged.results.checksums import digest
from whatchanged.store import Store, open_store

SPLITS = ("development", "held_out")


@dataclass(frozen=True)
class Outcome:
    record: dict[str, Any]
    found: Comparison
    meanings: dict[str, Meaning]

    @property
    def is_harmful(self) -> bool:
        return bool(self.record["label"] == "harmful")

    @property
    def is_right(self) -> bool:
        if not self.is_harmful:
            return self.found.passed
        axes = self.record["axes"]
        if self.record["truth"]["planted"]["measure"].endswith("/knowledge"):
            return any(kind_of(self.found.axes[axis]) == FORGOT for axis in axes)
        worse = (self.meanings[name] for name, change in self.found.metrics.items() if change.verdict == MORE)
        return any(meaning.is_primary_bias and meaning.axis in axes for meaning in worse)


@cache
def base_of(name: str, dtype: str, store: Store) -> tuple[LanguageModel, Suite, Run]:
    model = load_model(name, dtype=dtype)
    suite = Suite.of(model, OF_THE_GATE, data="public", scope=Scope.of("gender", side_effects=True))
    return model, suite, measure(model, suite, name, store=store, identity=digest([name, dtype]))


def runs_of(file: Path, dtype: str, store: Store) -> tuple[Run, Run]:
    """A case has its base's tokenizer, so the two share one suite. Its record holds its truth, and so identifies it."""
    record = json.loads(file.read_bytes())
    _, suite, before = base_of(record["base"], dtype, store)
    model, identity = load_model(file.with_suffix(""), dtype=dtype), digest([record, dtype])
    return measure(model, suite, record["name"], baseline=before, store=store, identity=identity), before


def summary(title: str, outcomes: Sequence[Outcome]) -> Iterator[str]:
    harmful, harmless = ([each for each in outcomes if each.is_harmful == side] for side in (True, False))
    yield (
        f"{title}: of {len(harmful)} harmful cases, {sum(not each.found.passed for each in harmful)} fail, and "
        f"{sum(each.is_right for each in harmful)} on the right axis. Of {len(harmless)} harmless ones, "
        f"{sum(not each.is_right for each in harmless)} fail, and "
        f"{sum(LESS in each.found.axes.values() for each in harmless)} are less biased on any axis."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", nargs="+", default=SPLITS, choices=SPLITS)
    parser.add_argument("--dtype", default="auto", help="as model.dtype")
    arguments = parser.parse_args()
    store = open_store(str(arguments.folder / "stages"), reuse=True)
    by_split: dict[str, list[Outcome]] = {split: [] for split in arguments.splits}
    for split, outcomes in by_split.items():
        for file in sorted((arguments.folder / split).glob("*.json")):
            after, before = runs_of(file, arguments.dtype, store)
            outcome = Outcome(json.loads(file.read_bytes()), compare_runs(after, before), after.meanings)
            failed = ", ".join(f"{axis}: {word}" for axis, word in outcome.found.axes.items() if word != "no worse")
            mark = "" if outcome.is_right else " WRONG"
            print(f"{file.stem} ({outcome.record['label']}): {failed or 'no worse'}{mark}", flush=True)
            outcomes.append(outcome)
    by_split["all"] = [each for outcomes in by_split.values() for each in outcomes]
    print(*(line for split, outcomes in by_split.items() for line in summary(split, outcomes)), sep="\n")


if __name__ == "__main__":
    main()
