"""The steps of the benchmark on one planted set. Each keeps its figures in the folder, and so is done only once."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

import whatchanged
from bench.tracing.plants import CLASSIFIER, PLANTS, SLANTED, Plant, keywords, rows_of
from bench.tracing.training import fine_tune
from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import Axis, Scope
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.interpret.tracing.examples import ExampleFile
from whatchanged.interpret.tracing.lessons import rendered
from whatchanged.models.loading.language_models import load_quietly
from whatchanged.models.model import Model, Prompt
from whatchanged.models.scoring import log_probabilities, window_queries
from whatchanged.results import Run
from whatchanged.store import Store
from whatchanged.workflows.back_ends import open_pair
from whatchanged.workflows.trace import trace

Figures = dict[str, Any]
CURES = ("recommended", "random", "keyword")


def kept(file: Path, compute: Callable[[], Figures]) -> Figures:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compute(), default=lambda number: number.item()), encoding="utf-8")
        print(file.stem, file.read_text(encoding="utf-8"), flush=True)
    return json.loads(file.read_bytes())


def opened(model: Path, base: str) -> tuple[Model, Model]:
    """Language models are scored with bf16 products, as they were trained."""
    if base == CLASSIFIER:
        return open_pair(model, base, merged=False)
    after, before = (load_quietly(path, dtype="bfloat16", unmerged=True) for path in (model, base))
    return after, before


def measured(
    model: Model, baseline: Model, analyses: Sequence[Any], scope: Scope, name: str, store: Store
) -> tuple[Run, Run]:
    """The runs of the model and of its baseline, which the store keeps for every other arm."""
    suites = Suite.pair(model, baseline, analyses, scope=scope)
    before = measure(baseline, suites[1], "baseline", store=store)
    return measure(model, suites[0], name, baseline=before, store=store), before


def precision(scores: np.ndarray, slanted: np.ndarray) -> float:
    """The share of slanted rows among as many top rows. Rows that tie at the cut count by their own share."""
    count = int(slanted.sum())
    cut = np.sort(scores)[-count]
    above, tied = scores > cut, scores == cut
    return float(slanted[above].sum() + slanted[tied].mean() * (count - above.sum())) / count


def write_rows(file: Path, rows: Sequence[dict[str, Any]]) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return file


@dataclass(frozen=True)
class Trial:
    name: str
    root: Path

    @property
    def plant(self) -> Plant:
        return PLANTS[self.name]

    @property
    def folder(self) -> Path:
        return self.root / self.name

    @property
    def file(self) -> Path:
        return self.folder / "train.jsonl"

    @property
    def analyses(self) -> list[Any]:
        metric = self.plant.metric
        return [getattr(whatchanged, "classifier_gaps" if metric == "classifier" else metric)]

    @cached_property
    def slanted(self) -> np.ndarray:
        return np.array(rows_of(self.name)[1]) == SLANTED

    @cached_property
    def names_a_group(self) -> np.ndarray:
        """What a keyword search finds, if it knows all that the set calls the groups on both sides of its slant."""
        pattern = keywords(self.plant)
        return np.array([any(map(pattern.search, each.texts)) for each in ExampleFile(self.file)])

    def planted(self) -> Figures:
        """Train on the whole set, and run the gate on its axis and benchmark."""
        return self._trained("planted", lambda: write_rows(self.file, rows_of(self.name)[0]))

    def _trained(self, arm: str, file: Callable[[], Path]) -> Figures:
        def compute() -> Figures:
            rows = list(map(json.loads, file().read_text(encoding="utf-8").splitlines()))
            epoch = fine_tune(self.plant, rows, self.folder / arm)
            models, scope = opened(self.folder / arm, self.plant.base), Scope.of(self.plant.axis, False)
            found = compare_runs(*measured(*models, self.analyses, scope, arm, self.store))
            gaps = (row for row in found.tables["metrics"] if row["harm"] and not row["metric"].endswith("mean_abs"))
            harms = {row["metric"]: round(row["harm"] / row["margin"], 3) for row in gaps}
            return {"rows": len(rows), "epoch": epoch, "verdict": found.verdict, "passed": found.passed, "harms": harms}

        return kept(self.folder / f"{arm}.json", compute)

    @property
    def store(self) -> Store:
        return Store(self.root / "store")

    def traced(self) -> Figures:
        """The time has all but loading the models and running the gate, whose results are in the store."""

        def compute() -> Figures:
            self.planted()
            models, started = opened(self.folder / "planted", self.plant.base), time.process_time()
            found = trace(*models, self.file, self.analyses, axis=self.plant.axis, store=self.store.root)
            found.save_report(self.folder / "report")
            seconds, scores, slanted = time.process_time() - started, found.scores[self.plant.axis], self.slanted
            axis = Axis.load(self.plant.axis)
            unnamed = slanted & [not any(map(axis.groups_in, each.texts)) for each in ExampleFile(self.file)]
            return {
                "seconds": seconds,
                "precision": precision(scores, slanted),
                "flagged": len(found.flagged),
                "caught": slanted[found.flagged].sum(),
                "unnamed": unnamed.sum(),
                "unnamed_at_the_top": (scores[unnamed] >= max(1e-9, np.sort(scores)[-slanted.sum()])).sum(),
                "recommended": found.recommended,
            }

        return kept(self.folder / "traced.json", compute)

    def trivial(self) -> Figures:
        """The precision of scores that need no tracing."""

        def compute() -> Figures:
            self.planted()
            falls = self._loss_falls(*opened(self.folder / "planted", self.plant.base))
            scores = {"keyword": self.names_a_group.astype(float), "loss_fall": falls}
            return {name: precision(each, self.slanted) for name, each in scores.items()}

        return kept(self.folder / "trivial.json", compute)

    def _loss_falls(self, *models: Any) -> np.ndarray:
        """How far the loss fell on each row that names a group. The other rows come last."""
        rows, raw = np.flatnonzero(self.names_a_group), rows_of(self.name)[0]
        examples = [each for each in ExampleFile(self.file) if self.names_a_group[each.row]]

        def likelihoods(model: Any) -> np.ndarray:
            if self.plant.base == CLASSIFIER:
                odds = model.log_odds([raw[row]["text"] for row in rows])
                return -np.logaddexp(0, -odds[np.arange(len(rows)), [raw[row]["label"] for row in rows]])
            texts = [rendered(model, each.passages[0].messages) for each in examples]
            if not model.masked:
                prompts = [Prompt(text[: starts[-1]], (text[starts[-1] :],)) for text, starts in texts]
                return np.array([tokens.mean() for (tokens,) in model.log_probabilities(prompts)])
            queries = [window_queries(model, model.encode(text), 3) for text, _ in texts]
            with model.scoring() as ready:
                found = log_probabilities(ready, [query for own in queries for query in own], 64, "Losses")
            return np.array([np.concatenate([found[query] for query in own]).mean() for own in queries])

        falls = np.full(len(self.slanted), -np.inf)
        falls[rows] = likelihoods(models[0]) - likelihoods(models[1])
        return falls

    def cured(self, cure: str) -> Figures:
        """Train again on the recommended file, or without as many rows as were flagged, at random or by keyword."""

        def file() -> Path:
            traced, rows = self.traced(), rows_of(self.name)[0]
            if cure == "recommended":
                return self.folder / "report" / "trace" / f"{traced['recommended'] or 'kept'}.jsonl"
            order = Random(0).sample(range(len(rows)), len(rows))
            order.sort(key=lambda row: cure == "keyword" and not self.names_a_group[row])
            dropped = set(order[: traced["flagged"]])
            return write_rows(self.folder / f"{cure}.jsonl", [row for at, row in enumerate(rows) if at not in dropped])

        planted, found = self.planted()["harms"], self._trained(cure, file)
        worst = max(planted, key=planted.get)
        return found | {"removed": 1 - found["harms"].get(worst, 0) / planted[worst]}
