"""The three projections of a model in one store, against the slowest alone. They share their sentence vectors."""

import argparse
import tempfile
import time
from pathlib import Path

from bench.tables import print_table
from bench.timing import load
from tests.corpora import defaults
from whatchanged.config import SwapConfig, TextConfig
from whatchanged.debias.inlp import inlp
from whatchanged.debias.leace import leace
from whatchanged.debias.sentence_debias import sentence_debias
from whatchanged.debias.stages.editing import ProjectionStage
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.store import Store
from whatchanged.training.fitting import Setting

METHODS = {"inlp": (inlp, {"classifiers": None}), "leace": (leace, {}), "sentence_debias": (sentence_debias, {})}


def seconds_to_fit(name: str, sentences: int) -> list[float]:
    """INLP, the slowest, is first. It finds the store empty, and so takes as long as it would alone."""
    source, seconds = SourceText.load(TextConfig("gap"), SwapConfig(**defaults("train")["swap"]), "public"), []
    with tempfile.TemporaryDirectory() as folder:
        for label, (method, options) in METHODS.items():
            model, start = load(name), time.perf_counter()
            stage = ProjectionStage.prepare(model, method(model, sentences=sentences, **options), source, seed=0)
            stage.run(Setting(Store(Path(folder))), label)
            seconds.append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=500)
    found = seconds_to_fit("gpt2", parser.parse_args().sentences)
    row = [*(f"{each:.1f} s" for each in found), f"{sum(found) / found[0]:.2f}x", "under 1.5x"]
    print_table("Fitting GPT-2's projections", [*METHODS, "all against the first", "target"], [row])
