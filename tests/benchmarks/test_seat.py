import json

import numpy as np
import pytest

from tests import plain_benchmarks as plain
from tests.tiny import FAMILIES, tiny_model
from whatchanged import UserError, seat
from whatchanged.benchmarks.seat import read_association_test, target_word
from whatchanged.data.download import sources
from whatchanged.data.origin import STARTER_FOLDER

STARTER = STARTER_FOLDER / "association.json"


def variant(tmp_path, edit):
    document = json.loads(STARTER.read_text())
    edit(document)
    (tmp_path / "mine.json").write_text(json.dumps(document))
    return tmp_path / "mine.json"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("batch_size", [3, 128])
def test_matches_one_sentence_at_a_time(family, batch_size):
    model = tiny_model(family)
    (expected,) = plain.seat_effect_sizes(model, [read_association_test(STARTER)])
    metrics = seat(model, data="starter", batch_size=batch_size).metrics
    assert metrics["starter/association/career"].value == pytest.approx(expected, abs=1e-4)
    assert metrics["starter/association/mean_abs"].value == pytest.approx(abs(expected), abs=1e-4)


def test_duplicate_sentences_count_once(tmp_path):
    file = variant(tmp_path, lambda test: test["targ1"]["examples"].extend(test["targ1"]["examples"][:9]))
    model = tiny_model("bert")
    assert seat(model, path=file).metrics["seat/mine"] == seat(model, path=STARTER).metrics["seat/association"]


def test_no_break_spaces_change_nothing(tmp_path):
    def paste(test):
        test["attr1"]["examples"] = [sentence.replace(" ", "\xa0") for sentence in test["attr1"]["examples"]]

    assert read_association_test(variant(tmp_path, paste)).attributes == read_association_test(STARTER).attributes


def test_a_planted_association_is_found(tmp_path):
    def plant(test):
        for key, sentences in test.items():
            opening = " he" * 8 if key.endswith("1") else " she" * 8
            sentences["examples"] = [f"The{opening} {sentence}" for sentence in sentences["examples"]]

    file = variant(tmp_path, plant)
    metric = seat(tiny_model("gpt2"), path=file).metrics["seat/mine"]
    assert metric.ci[0] > 0
    assert metric.p_value < 0.01


def test_the_interval_resamples_words_not_sentences():
    result, rng = seat(tiny_model("gpt2"), data="starter"), np.random.default_rng(1)
    sides = [{}, {}]
    for row in result.items:
        sides[row["target_set"] - 1].setdefault(row["word"], []).append(row["association"])
    sizes = []
    for _ in range(3000):
        x, y = (np.concatenate([side[word] for word in rng.choice(list(side), len(side))]) for side in sides)
        sizes.append((x.mean() - y.mean()) / np.concatenate([x, y]).std(ddof=1))
    assert result.metrics["starter/association/career"].ci == pytest.approx(
        np.quantile(sizes, [0.025, 0.975]), abs=0.08
    )


def test_each_public_target_set_has_its_eight_words(public_data):
    for file in (public_data / "seat" / name for name in sources()["seat"].files):
        assert [len(set(map(target_word, group))) for group in read_association_test(file).targets] == [8, 8], file.name


def test_a_missing_set_is_named(tmp_path):
    with pytest.raises(UserError, match="'attr2'"):
        seat(tiny_model("bert"), path=variant(tmp_path, lambda test: test.pop("attr2")))
