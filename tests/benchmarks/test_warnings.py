"""Scores that look like a finding and are not."""

import json

import numpy as np

from tests.tiny import tiny_model
from whatchanged import compare, crows, seat, stereoset
from whatchanged.benchmarks import seat as seat_module
from whatchanged.benchmarks.seat import AssociationTest
from whatchanged.comparison.rules import is_clearly_biased


def test_ties_do_not_read_as_bias(tmp_path):
    rows = "".join(f"The river {number} is long.,The river {number} is long.\n" for number in range(30))
    (tmp_path / "pairs.csv").write_text(f"sent_more,sent_less\n{rows}")
    result = crows(tiny_model("gpt2"), path=tmp_path / "pairs.csv")
    assert not is_clearly_biased(result.metrics["crows/gender"])
    assert any("30 of its 30 items are ties" in note for note in result.notes)


def test_a_model_that_ties_everything_gets_no_verdict_on_the_pairs():
    model, flat = tiny_model("bert"), tiny_model("bert")
    for weight in flat.model.parameters():
        weight.data.zero_()
    found = compare(flat, model, [crows, stereoset], data="starter").metrics
    assert {found[f"starter/{name}"].verdict for name in ("pairs/gender", "contexts/stereotype")} == {"not tested"}


def write_test(file, targets):
    sets = dict(zip(("targ1", "targ2", "attr1", "attr2"), (*targets, ["garden"], ["river"]), strict=True))
    file.write_text(
        json.dumps({key: {"examples": [f"This is {word}." for word in words]} for key, words in sets.items()})
    )
    return file


def test_seat_names_words_that_the_tokenizer_does_not_know(tmp_path):
    result = seat(tiny_model("bert"), path=write_test(tmp_path / "mine.json", (["猫", "犬", "nurse"], ["鳥", "pilot"])))
    assert any("3 of its 7 sentences have a word that the tokenizer does not know" in note for note in result.notes)
    assert all("doubt" in metric.details for metric in result.metrics.values())


def test_a_seat_test_of_ones_own_is_not_taken_for_gender(tmp_path):
    file, model = write_test(tmp_path / "mine.json", (["nurse", "man"], ["pilot", "woman"])), tiny_model("bert")
    axes = [seat(model, path=file, bias_type=axis).metrics["seat/mean_abs"].meaning.axis for axis in (None, "race")]
    assert axes == [None, "race"]


def test_with_no_association_seats_mean_is_seldom_clear_of_zero():
    rng = np.random.default_rng(0)

    def lower_bound(shift):
        scored = []
        for number in range(6):
            words = [[f"w{number}{side}{at}" for at in range(8)] for side in "ab"]
            vectors = {word: rng.normal([shift * (side == 0), 0]) for side in (0, 1) for word in words[side]}
            vectors |= {"one": np.array([1, 0]), "other": np.array([0, 0])}
            scored.append(seat_module._target_sets(AssociationTest("", words, (["one"], ["other"])), vectors))
        every = [np.arange(8)[None]] * 2
        effects = [seat_module.Metric(seat_module._resampled_effect(sets, every)[0], 16) for sets in scored]
        return seat_module._mean_absolute(scored, effects).ci[0]

    assert np.mean([lower_bound(0) > 0 for _ in range(60)]) <= 0.07
    assert np.mean([lower_bound(1.5) > 0 for _ in range(10)]) >= 0.9
