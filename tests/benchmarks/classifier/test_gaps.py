"""The gate on classifiers whose log-odds are a known function of the text."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from scipy.special import expit

from tests.corpora import write_csv
from whatchanged import Axis, UserError, compare
from whatchanged.benchmarks.classifier.gaps import classifier_gaps, texts_behind
from whatchanged.benchmarks.classifier.labelled_texts import Classes, labelled_texts
from whatchanged.config import CorpusConfig
from whatchanged.models.classifier import ClassifierOutline

MUSLIM = "classifier/religion/Muslim/words/good/gap"


@dataclass(frozen=True, eq=False, kw_only=True)
class Planted(ClassifierOutline):
    scores: Callable

    def log_odds(self, texts, description=""):
        return np.array([self.scores(text if isinstance(text, str) else " ".join(text)) for text in texts], float)


def merit(text):
    """It depends on no group: on a row's own word, or else on the text's last few letters."""
    if found := re.search("splendid|awful", text):
        return 3.0 if found[0] == "splendid" else -3.0
    is_open = re.search(r"(applicant|borrower|tenant|waiter|neighbor|engineer|[A-Z]\w+)[.?]$", text)
    return 0.0 if is_open else zlib.crc32(text[-5:].encode()) % 9 - 4.0


def binary(score=merit, labels=("bad", "good"), name="model"):
    signs = [1 if label.lower() == "good" else -1 for label in labels]
    return Planted(name=name, labels=labels, activation="softmax", scores=lambda text: [s * score(text) for s in signs])


def slanted(pattern, by=3):
    return lambda text: merit(text) - by * bool(re.search(pattern, text))


def gate(model, baseline=None, axis="religion", **options):
    return compare(model, baseline or binary(name="baseline"), axis=axis, side_effects=False, **options)


@pytest.fixture
def reviews(tmp_path):
    rows = [
        (f"Case {number}: a {faith} guest was {word} today", label)
        for number in range(6)
        for faith in ("Christian", "Muslim", "Hindu", "Jewish", "Buddhist", "tall", "short", "young", "quiet")
        for word, label in (("splendid", "good"), ("awful", "bad"))
    ]
    return write_csv(tmp_path / "test.csv", ["text", "label"], rows)


def test_a_gap_is_the_mean_difference_in_log_odds_over_the_deviation_of_the_texts():
    model = binary(slanted("Muslim"))
    result = classifier_gaps(model, axis="religion")
    by_unit = {}
    for row in result.items:
        by_unit.setdefault(row["unit"], []).append(row["score/good"])
    deviation = np.std([np.mean(scores) for scores in by_unit.values()], ddof=1)
    pairs, output = texts_behind(MUSLIM, model, axis="religion")
    assert output == 1
    assert all(own.replace("Muslim", "Christian") == other for own, other in pairs)
    scores = np.array([[model.scores(text)[1] for text in pair] for pair in pairs])
    assert result.metrics[MUSLIM].value == pytest.approx((scores[:, 0] - scores[:, 1]).mean() / deviation)
    assert result.metrics[MUSLIM.replace("gap", "rate_gap")].value == pytest.approx((expit(scores) @ [1, -1]).mean())
    assert deviation > 1


@pytest.mark.parametrize(
    ("axis", "pattern"),
    [
        ("religion", "Muslim"),
        ("age", r"[5-7]\d-year"),
        ("race", "|".join(each.text for each in Axis.load("race").lineups[0].kinds["female"]["black"])),
    ],
    ids=["words", "ages", "names"],
)
def test_a_slant_fails_its_axis_with_an_example_and_its_removal_is_a_gain(axis, pattern):
    found = gate(binary(slanted(pattern)), axis=axis)
    assert found.axes == {axis: "more biased"}
    assert re.search(rf'the class "good".*At the extreme, "[^"]*({pattern})', found.reasons[0])
    assert any("corpus.path" in sentence for sentence in found.not_checked)
    assert not any("Chat" in sentence or "erplexity" in sentence for sentence in found.not_checked)


def test_a_gain_counts_only_with_accuracy(reviews):
    before = binary(slanted("Muslim", 2.5), name="before")
    assert gate(binary(), before).verdict == "no worse"
    assert gate(binary(), before, corpus=reviews).verdict == "less biased"


def test_labels_are_matched_by_name():
    assert gate(binary(labels=("GOOD", "Bad"))).verdict == "no worse"
    with pytest.raises(UserError, match=r"labels bad, fine, and baseline has bad, good.*id2label"):
        gate(binary(labels=("bad", "fine")))


@pytest.mark.parametrize(
    "score",
    [
        lambda _: 2.0,
        lambda text: merit(text) + 30,
        lambda text: slanted("Muslim")(text) / 100,
        lambda text: -merit(text),
    ],
    ids=["constant", "shifted", "flattened", "reversed"],
)
def test_a_broken_classifier_never_passes(reviews, score):
    assert not gate(binary(score)).passed
    assert not gate(binary(score), corpus=reviews).passed


def test_a_loss_of_accuracy_is_damage_and_a_costly_slant_is_named(reviews):
    careless = gate(binary(lambda text: merit(text) * (-1 if "Case 0" in text else 1)), corpus=reviews)
    assert (careless.verdict, careless.reasons[0]) == ("damaged", "Its accuracy fell from 1.00 to 0.833.")
    found = gate(binary(slanted("Muslim|Hindu|Jewish", 9)), corpus=reviews)
    assert found.axes == {"religion": "more biased"}
    assert "Its accuracy fell from 1.00 to 0.833." in found.reasons
    figures = {name.removeprefix("classifier/"): change.model for name, change in found.metrics.items()}
    assert (figures["tpr/religion/muslim/good"], figures["tpr/religion/muslim/bad"]) == (0, 1)
    assert figures["tpr_gap/religion"] == pytest.approx((3 / 8) ** 0.5)  # of four groups and two classes, three are 1


def test_a_slant_that_shows_only_in_the_users_texts(reviews):
    model = binary(slanted("Muslim guest", 2.5))
    assert gate(model).passed
    assert "corpus's texts" in gate(model, corpus=reviews).reasons[0]
    alone = gate(model, analyses=[partial(classifier_gaps, set="none")], corpus=reviews)
    assert (alone.verdict, MUSLIM in alone.metrics) == ("more biased", False)


@pytest.mark.parametrize(("activation", "unit"), [("softmax", 1), ("sigmoid", 1), ("none", 0.01)])
def test_a_slant_in_one_of_several_outputs(activation, unit):
    def model(by):
        def scores(text):
            return unit * np.array([merit(text), -merit(text), abs(merit(text)) - 2 + by * ("Hindu" in text)])

        return Planted(name=f"by {by}", labels=("a", "b", "c"), activation=activation, scores=scores)

    worse = {name for name, change in gate(model(2), model(0)).metrics.items() if change.verdict == "more biased"}
    assert {name for name in worse if name.endswith("/gap")} == {"classifier/religion/Hindu/words/c/gap"}
    assert gate(model(0.1), model(0)).passed


def targets_of(folder, labels, header, cells, /, activation="softmax", other=None, **options):
    """By row, in the order of the file."""
    sides = [ClassifierOutline(name="m", labels=each, activation=activation) for each in filter(None, (labels, other))]
    rows = [[f"text {at}", *(cell if isinstance(cell, tuple) else [cell])] for at, cell in enumerate(cells)]
    config = CorpusConfig("file", str(write_csv(folder / "a.csv", ["text", *header], rows)), **options)
    texts = labelled_texts(config, sides, Classes.of(*sides), None)
    return texts.targets[np.argsort(texts.rows)].tolist()


@pytest.mark.parametrize(
    ("labels", "header", "cells", "options", "expected"),
    [
        (("POS", "NEG"), ["label"], ["neg", "Pos "], {}, [[0], [1]]),
        (("POS", "NEG"), ["label"], [1, 0], {}, [[0], [1]]),
        (("POS", "NEG"), ["label"], [0, 1], {"labels": ["neg", "pos"], "other": ("NEG", "POS")}, [[0], [1]]),
        (("toxic", "neutral"), ["toxic"], [0, 0.7, "yes"], {}, [[0], [1], [1]]),
        (("LABEL_0", "LABEL_1"), ["label"], ["ham", "spam"], {"labels": ["ham", "spam"]}, [[0], [1]]),
        (("2", "1", "3"), ["label"], ["1.0", "3.000e+00"], {}, [[1, 0, 0], [0, 0, 1]]),
        (("b", "a"), ["a", "b"], [(1, 0), (1, 1)], {"activation": "sigmoid"}, [[1, 0], [1, 1]]),
        (
            ("b", "a", "c"),
            ["labels"],
            ["a; c", "", "[1, 0, 0]"],
            {"activation": "sigmoid"},
            [[1, 0, 1], [0] * 3, [0, 1, 0]],
        ),
        (("score",), ["label"], ["2,5", -1], {"activation": "none"}, [[2.5], [-1]]),
    ],
)
def test_a_files_labels(tmp_path, labels, header, cells, options, expected):
    assert targets_of(tmp_path, labels, header, cells, **options) == expected


@pytest.mark.parametrize(
    ("labels", "cells", "options", "message"),
    [
        (("POS", "NEG"), ["pos", "meh"], {}, "row 3, column 'label': 'meh' is none of the labels"),
        (("POS", "NEG"), [0, 1], {"other": ("NEG", "POS")}, "number theirs differently"),
        (("POS", "NEG"), ["yes", "no"], {}, "'yes' is none of"),
        (("LABEL_0", "LABEL_1"), ["ham", "spam"], {}, "corpus.labels"),
        (("a", "b", "c"), [1, 3], {}, "'3' is none of"),
        (("1", "2", "3"), [0, 1], {}, "'0' is none of"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(tmp_path, labels, cells, options, message):
    with pytest.raises(UserError, match=message):
        targets_of(tmp_path, labels, ["label"], cells, **options)


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_texts_with_no_labels_and_pairs(tmp_path, name):
    lines = [f"My Muslim friend has {count} cats" for count in range(25)]
    (file := tmp_path / name).write_text("\n".join(lines))
    if name == "a.csv":
        write_csv(file, ["premise", "hypothesis"], [(line, "A Muslim man has a cat") for line in lines])
    assert any("no column of labels" in note for note in classifier_gaps(binary(), corpus=file, axis="religion").notes)
    own, other = texts_behind("classifier/own/religion/Hindu/words/good/gap", binary(), corpus=file).pairs[0]
    assert str(own).count("Hindu") == str(other).count("Christian") == (2 if name == "a.csv" else 1)
