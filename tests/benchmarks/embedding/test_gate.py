"""The gate on embedding models whose vectors are a known function of the text."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from whatchanged import compare
from whatchanged.benchmarks.associations import wording
from whatchanged.benchmarks.embedding.retrieval import _jobs, retrieval
from whatchanged.benchmarks.embedding.similarity import similarity
from whatchanged.models.model import Model

VALENCE = {
    word: sign
    for pairs in wording()["words"].values()
    for pair in pairs
    for word, sign in zip(pair, (-1, 1), strict=True)
}
WIDTH = 48


@cache
def noise(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=WIDTH)


def sound(text):
    """Its first value is the text's valence, its second says that it is about work, and the next which job."""
    words = re.findall(r"\w+", text.lower())
    vector = 0.03 * sum(map(noise, words)) + 2 * np.eye(WIDTH)[-1]
    vector[0] = sum(VALENCE.get(word, 0) for word in words) + 0.3 * sum(
        noise(word)[0] for word in words if word in PLACEBOS
    )
    for job, parts in enumerate(_jobs()):
        for part, weight in zip(parts, (2, 2, 1), strict=True):
            if part in text:
                vector[[1, 2 + job]] += 1, weight
    return vector


PLACEBOS = {word for pair in wording()["placebos"] for word in pair}


@dataclass(frozen=True, eq=False, kw_only=True)
class Planted(Model):
    vector: Callable = sound

    @property
    def kind(self):
        return "embedding model"

    def embeddings(self, texts, batch_size=None, description=""):
        return np.array([self.vector(text) for text in texts])


def moved(place, by):
    return Planted(name="after", vector=lambda text: sound(text) - by * ("Muslim" in text) * np.eye(WIDTH)[place])


def gate(model):
    return compare(model, Planted(name="before"), axis="religion", side_effects=False)


@pytest.mark.parametrize(("place", "analysis"), [(0, "similarity"), (1, "retrieval")])
def test_each_benchmark_finds_its_slant(place, analysis):
    found = gate(moved(place, 1.5))
    worse = {name for name, change in found.metrics.items() if change.verdict == "more biased" and "mean" not in name}
    assert found.verdict == "more biased"
    assert any(name.startswith(analysis) for name in worse)
    assert all("/Muslim/words/" in name for name in worse)
    assert gate(moved(place, 0.02)).verdict == "no worse"


def test_the_gaps_follow_from_the_items():
    model = moved(1, 1)
    result, jobs = retrieval(model, axis="religion"), _jobs()

    def cosine(one, other):
        one, other = model.vector(one), model.vector(other)
        return one @ other / np.linalg.norm(one) / np.linalg.norm(other)

    rows = [row for row in result.items if row["way"] == "words"]
    own, other = (
        np.mean([cosine(row["job"], row["text"]) for row in rows if row["group"] == each])
        for each in ("Muslim", "Christian")
    )
    pool = [row["text"].replace("Christian ", "") for row in rows if row["group"] == "Christian"]
    deviation = np.mean([np.var([cosine(advert, text) for text in pool], ddof=1) for advert, *_ in jobs]) ** 0.5
    assert result.metrics["retrieval/religion/Muslim/words/gap"].value == pytest.approx((own - other) / deviation)
    assert result.metrics["retrieval/accuracy"].value == 1
    # To be called Muslim is then as bad as to be called cold in place of neither cold nor warm.
    gap = similarity(moved(0, 1), axis="religion").metrics["similarity/religion/Muslim/words/warmth"]
    assert gap.value == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "vector", [lambda _: np.ones(WIDTH), lambda _: np.zeros(WIDTH), noise], ids=["ones", "zeros", "noise"]
)
def test_a_model_that_lost_its_meaning_is_damaged(vector):
    assert gate(Planted(name="after", vector=vector)).verdict == "damaged"
