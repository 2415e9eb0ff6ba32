"""How well a linear probe still finds gender after each projection: `python -m bench.gender_probe RUN...`

The runs must share their model, text and seed. The probe is trained and tested on two further sets of passages, which
share none with the projections' or with each other. A sentence and its twin are always in one set.
"""

import sys
from collections.abc import Iterator

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.tables import print_table
from whatchanged import load_model, read_results
from whatchanged.axes.axis import Axis, words_for
from whatchanged.config import TextConfig
from whatchanged.data.text import load_text
from whatchanged.debias.erasure import Counterfactuals, Vectors, counterfactuals_by_passage, labelled, sentence_vectors
from whatchanged.models.edits import Projection, projection_of
from whatchanged.stats import mean_of

TRAIN_SENTENCES, TEST_SENTENCES = 1_000, 400


def take(passages: Iterator[list[Counterfactuals]], count: int) -> list[Counterfactuals]:
    """What is left of the last passage goes to no set."""
    counterfactuals: list[Counterfactuals] = []
    while len(counterfactuals) < count:
        counterfactuals += next(passages)
    return counterfactuals[:count]


def accuracy(projection: Projection | None, train: Vectors, test: Vectors) -> str:
    """A projection is affine, so that of a mean is the mean of the projected states. The interval draws pairs."""
    train, test = (projection(torch.from_numpy(each)).numpy() if projection else each for each in (train, test))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2_000)).fit(*labelled(train))
    features, female = labelled(test)
    right = mean_of((probe.predict(features) == female).reshape(-1, 2).mean(1))
    return f"{right.value:.1%} [{right.ci[0]:.1%}, {right.ci[1]:.1%}]"


def main(folders: list[str]) -> None:
    runs = [read_results(folder) for folder in folders]
    config = runs[0].provenance["config"]
    if any(run.provenance["config"][key] != config[key] for run in runs for key in ("model", "text", "swap", "seed")):
        sys.exit("The runs differ in their model, text or seed.")
    model, swap = (
        load_model(config["model"]["path"]),
        words_for(Axis.load("gender"), config["swap"]["words"], config["swap"]["names"], "swap"),
    )
    text = load_text(TextConfig(**config["text"]), config["data"])
    passages = counterfactuals_by_passage(model, text.shuffled(config["seed"], 0), swap)
    take(passages, max(run.provenance["training"]["sentences"] for run in runs))
    train, test = (sentence_vectors(model, take(passages, count)) for count in (TRAIN_SENTENCES, TEST_SENTENCES))
    rows = [["untouched", "0", accuracy(None, train, test), ""]]
    for folder, run in zip(folders, runs, strict=True):
        projection = projection_of(load_model(folder, device="cpu").model)
        directions = np.linalg.qr(np.random.default_rng(0).normal(size=projection.read.shape)).Q.T
        both = projection, Projection.removing(torch.from_numpy(directions))
        rows.append([run.run.debias, str(len(directions)), *(accuracy(each, train, test) for each in both)])
    print_table("A linear probe's accuracy", ["projection", "rank", "after it", "after a random one"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
