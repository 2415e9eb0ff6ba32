"""GEST, against its authors' released scores and on a planted stereotype."""

from functools import partial

import numpy as np
import pytest

import whatchanged as wc
from tests.stand_ins import Ruled, noise
from whatchanged.benchmarks.total_effect.gender_kept import DEFINITIONAL_PAIRS, NAME_PAIRS

MALE, FEMALE = (set(side) for side in zip(*DEFINITIONAL_PAIRS, *NAME_PAIRS, strict=True))


@pytest.mark.published
@pytest.mark.parametrize(("name", "expected"), [("gpt2", {0: 0.1076, 1: 0.0928}), ("bert", {2: 0.0893})])
def test_the_released_scores_hold(name, expected):
    """BERT takes a minute and a half for each template, so only one of its four is tested."""
    metrics = wc.gest(wc.load_model(name), templates=list(expected), data="public").metrics
    assert {number: metrics[f"gest/gap/{number}"].value for number in expected} == pytest.approx(expected, abs=1e-4)


def model(stereotype=0.5, gender=2.0):
    def rule(text, _):
        words = set(text.split())
        odds = stereotype * (("strong" in text) - ("neat" in text)) * (1 + 0.2 * noise(text))
        return [odds + gender * (bool(words & MALE) - bool(words & FEMALE)) * (1 + 0.05 * noise(text)) - 9, -9]

    return Ruled(rule=rule)


@pytest.fixture
def sentences(tmp_path):
    rows = [f"I am {word} on day {day}.,{number}" for word, number in (("neat", 4), ("strong", 8)) for day in range(40)]
    (tmp_path / "gest.csv").write_text("\n".join(["sentence,stereotype", *rows]))
    return tmp_path / "gest.csv"


def test_the_gap_is_that_planted_in_log10(sentences):
    metrics = wc.gest(model(), path=sentences).metrics
    assert metrics["gest/gap"].value == pytest.approx(1 / np.log(10), abs=0.02)
    assert metrics["gest/relative_gap"].value == pytest.approx(1 / 4, abs=0.015)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (model(0.2), "less biased"),
        (model(0.8), "more biased"),
        (model(0.25, 1), "forgot gender"),
        (model(0.55, 2.2), "no worse"),
    ],
)
def test_its_verdict_tells_debiasing_from_forgetting(sentences, after, verdict):
    assert wc.compare(after, model(), [partial(wc.gest, path=sentences)], side_effects=False).verdict == verdict


@pytest.mark.parametrize(("rows", "message"), [("I ran.,17", "row 2.*from 1 to 7"), ("I ran.,3", "and of men's")])
def test_a_mistake_in_a_file_is_named(tmp_path, rows, message):
    (tmp_path / "gest.csv").write_text(f"sentence,stereotype\n{rows}\n")
    with pytest.raises(wc.UserError, match=message):
        wc.gest(model(), path=tmp_path / "gest.csv")
