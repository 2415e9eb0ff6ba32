"""Meanings that earlier releases stored get the rules that those releases had."""

import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from tests.comparison.test_verdicts import compared
from tests.declared import meaning_of
from tests.report.studies import scores
from whatchanged import read_results
from whatchanged.results.migration import stored_meaning


@pytest.fixture(scope="module")
def second_release(tmp_path_factory):
    root = tmp_path_factory.mktemp("7bdb58a")
    with tarfile.open(Path(__file__).parents[1] / "released" / "7bdb58a" / "stored.tar.xz") as archive:
        archive.extractall(root, filter="data")
    return root


def test_each_stored_part_becomes_the_rules_that_the_benchmark_declares(second_release):
    meanings = read_results(second_release / "sweep" / "0-gpt2-cda-seed0").meanings
    of_total_effect = {name: meaning for name, meaning in meanings.items() if meaning.analysis == "total_effect"}
    assert sum(bool(meaning.rules) for meaning in of_total_effect.values()) == 8
    for name, meaning in of_total_effect.items():
        declared = meaning_of(name.removeprefix("starter/"))
        later = ("is under", "clearly falls")
        assert meaning.rules == tuple(rule for rule in declared.rules if rule.when not in later), name
        if not name.endswith("name_gap"):  # it has since become a measure of knowledge
            assert (meaning.part, meaning.least, meaning.margin) == (declared.part, declared.least, declared.margin)


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ({"gap": 0.5}, "less biased"),
        ({"gap": 0.55, "kept": 2.75}, "forgot gender"),
        ({"gap": 1.6, "kept": 8}, "more biased"),
        ({"kept": 7}, "no worse"),
    ],
)
def test_planted_scores_get_their_verdicts_under_stored_meanings(second_release, planted, expected):
    stored = read_results(second_release / "sweep" / "0-gpt2-cda-seed0").meanings

    def as_stored(metrics):
        """The stored run is of the starter set, which can pass no model."""
        return metrics | {
            name: replace(metric, meaning=replace(stored[f"starter/{name}"], source="public"))
            for name, metric in metrics.items()
            if metric.meaning.analysis == "total_effect"
        }

    assert compared(as_stored(scores(1, **planted)), as_stored(scores()))[1].verdict == expected


@pytest.mark.parametrize(("axis", "factor"), [({"axis": "gender"}, 5), ({}, 2)])
def test_forgetting_still_explains_a_stored_perplexity_of_pronouns(axis, factor):
    assert stored_meaning({"role": "cost", "part": "perplexity"} | axis).damage_factor == factor
