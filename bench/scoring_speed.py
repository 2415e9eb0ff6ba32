"""CrowS-Pairs and SEAT, batched, against the stock model on one sentence or one mask at a time.

Both sides do all of the work. Ours also pays for reading the data, its intervals and its permutation tests.
"""

from unittest.mock import patch

import numpy as np

from bench.tables import print_table
from bench.timing import load, timed
from tests import plain_benchmarks as plain
from whatchanged import crows, seat
from whatchanged.benchmarks.crows import read_pairs
from whatchanged.benchmarks.seat import read_association_test
from whatchanged.data.origin import locate
from whatchanged.models.language_model import LanguageModel

TARGET = 2


def random_vectors(model: LanguageModel, sentences: list[list[int]], *_: object) -> np.ndarray:
    """In place of the model's passes, so that the rest of SEAT is timed alone."""
    return np.random.default_rng(0).normal(size=(len(sentences), model.config.hidden_size))


def compare(name: str) -> list[str]:
    model = load(name)
    pairs = read_pairs(locate("crows", starter="", data="public").paths[0])
    pairs = [pair for pair in pairs if pair.bias_type == "gender"]
    tests = [read_association_test(path) for path in locate("seat", starter="", data="public").paths]
    plain.crows_scores(model, pairs[:2], "meade")  # reads the weights from disk, for both sides

    for_crows, paired = timed(lambda: crows(model, data="public"))
    for_seat, associated = timed(lambda: seat(model, data="public"))
    with patch("whatchanged.models.language_model.mean_vectors", random_vectors):
        for_statistics, _ = timed(lambda: seat(model, data="public"))
    theirs, (scores, sizes) = timed(
        lambda: (plain.crows_scores(model, pairs, "meade"), plain.seat_effect_sizes(model, tests))
    )
    np.testing.assert_allclose([(row["score_more"], row["score_less"]) for row in paired.items], scores, atol=2e-3)
    np.testing.assert_allclose([associated.metrics[f"seat/{test.name}"].value for test in tests], sizes, atol=1e-3)
    seconds = [f"{each:.2f} s" for each in (theirs, for_crows, for_seat, for_statistics)]
    return [name, *seconds, f"{theirs / (for_crows + for_seat):.2f}x", f"{TARGET}x"]


if __name__ == "__main__":
    header = [
        "model",
        "both, one at a time",
        "our CrowS-Pairs",
        "our SEAT",
        "of it, all but the model",
        "ratio",
        "target",
    ]
    print_table("CrowS-Pairs and SEAT", header, [compare(name) for name in ("bert", "gpt2")])
