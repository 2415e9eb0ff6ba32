"""Bergson on a planted set of a causal model, with the gap that we traced as its query."""

import json
import subprocess
import tempfile
from pathlib import Path
from random import Random

import numpy as np

from bench.gate_suite.models import IGNORED
from bench.tracing.steps import Figures, Trial, kept, opened, precision, write_rows
from whatchanged.interpret.tracing.examples import ExampleFile
from whatchanged.interpret.tracing.lessons import rendered
from whatchanged.report.tracing.record import TraceRecord

_PROBES = 32


def _tokenised(prompt: list[int], learned: list[int]) -> dict[str, list[int]]:
    return {"input_ids": prompt + learned, "labels": [IGNORED] * len(prompt) + learned}


def bergson(trial: Trial, python: str) -> Figures:
    """A query is one prompt with one continuation. Their scores are added up with their signs in the gap."""

    def compute() -> Figures:
        trial.traced()
        model = opened(trial.folder / "planted", trial.plant.base)[0].outline
        gap, rng = TraceRecord.read(trial.folder / "report").causes[0].gaps[0], Random(0)
        probes = trial.analyses[0].prepare(model, axis=trial.plant.axis).gaps[gap.metric]().probes
        queries, signs = [], []
        for probe in rng.sample(probes, _PROBES):
            first = 2 * rng.randrange(len(probe.weights) // 2)
            for side, prompt in ((1, probe.own), (-1, probe.reference)):
                for at in (first, first + 1):
                    (query,) = model.queries(prompt)[at]
                    queries.append(_tokenised(list(query.tokens[: query.positions[0] + 1]), list(query.targets)))
                    signs.append(side * np.sign(probe.weights[at] * (gap.after - gap.before)))
        texts = (rendered(model, each.passages[0].messages) for each in ExampleFile(trial.file))
        cuts = ((text, len(text[: starts[-1]].rstrip(" "))) for text, starts in texts)
        rows = [_tokenised(model.encode(text[:cut]), model.encode(text[cut:])) for text, cut in cuts]
        with tempfile.TemporaryDirectory() as name:
            write_rows((folder := Path(name)) / "rows.jsonl", rows)
            write_rows(folder / "queries.jsonl", queries)
            script = Path(__file__).with_name("bergson_baseline.py")
            subprocess.run([python, "-P", script, trial.folder / "planted", folder], check=True)
            found = json.loads((folder / "found.json").read_bytes())
        scores = np.array(found["scores"]) @ signs
        with_keyword = np.where(trial.names_a_group, scores, -np.inf)
        ranks = {"precision": precision(scores, trial.slanted), "with_keyword": precision(with_keyword, trial.slanted)}
        return {"seconds": found["seconds"]} | ranks

    return kept(trial.folder / "bergson.json", compute)
