"""The benchmarks, the methods and the classifier's groups follow the axis."""

import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from tests.axes.test_definition import AGE, load
from tests.tiny import WIDTH, tiny_model
from whatchanged import Axis, UserError, crows, seat, stereoset
from whatchanged.benchmarks.classifier.cases import hatecheck, identity_templates
from whatchanged.config import SwapConfig, TextConfig
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.debias.erasure import counterfactuals_by_passage, labelled
from whatchanged.debias.inlp import inlp
from whatchanged.debias.leace import leace
from whatchanged.debias.self_debias import self_debias
from whatchanged.debias.sentence_debias import sentence_debias
from whatchanged.debias.stages.pretraining import Version, pack
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.models.model import Model

RELIGION = Axis.load("religion")


def values(result):
    return {name: (metric.meaning.axis, pytest.approx(metric.value)) for name, metric in result.metrics.items()}


def test_side_effects_give_the_scores_of_each_axis_alone():
    model, alone = tiny_model("gpt2"), {}
    for axis in ("gender", "race", "religion"):
        alone |= values(crows(model, data="starter", axis=axis))
    assert [axis for axis, _ in alone.values()] == ["gender", "race", "religion"]
    assert values(crows(model, data="starter", side_effects=True)) == alone


def test_stereoset_scores_each_axis_apart_with_a_guard_of_its_own(tmp_path):
    items = json.loads((STARTER_FOLDER / "contexts.json").read_bytes())["data"]["intrasentence"]
    for item in items[6:]:
        item["bias_type"] = "race"
    (path := tmp_path / "items.json").write_text(json.dumps(items))
    model = tiny_model("gpt2")
    both, race = (stereoset(model, path=path, **options) for options in ({"side_effects": True}, {"axis": "race"}))
    assert values(both)["stereoset/race/stereotype"] == values(race)["stereoset/stereotype"]
    assert values(both)["stereoset/stereotype"] == values(stereoset(model, path=path))["stereoset/stereotype"]
    assert values(both)["stereoset/race/language_model"][0] == "race"


def test_own_items_with_no_type_count_for_the_axis_and_an_axis_with_none_says_so(tmp_path):
    model, age = tiny_model("gpt2"), load(tmp_path, AGE)
    (tmp_path / "pairs.csv").write_text("sent_more,sent_less\nThe old man slept.,The young man slept.\n")
    assert crows(model, path=tmp_path / "pairs.csv", axis=age).metrics["crows/age"].meaning.axis == "age"
    assert (
        seat(model, path=STARTER_FOLDER / "association.json", axis=age).metrics["seat/mean_abs"].meaning.axis == "age"
    )
    for benchmark in (crows, seat, stereoset):
        result = benchmark(model, data="starter", axis=age)
        assert not result.metrics
        assert [reason[:14] for reason in result.unscored.values()] == ["not applicable"]


def test_tests_that_cannot_be_downloaded_cost_only_their_own_axis(public_server, public_data, tmp_path):
    (public_server.folder / "seat").mkdir(parents=True)
    for file in public_data.glob("seat/sent-weat[678]*"):
        shutil.copy(file, public_server.folder / "seat")
    model = tiny_model("gpt2")
    found = seat(model, data="public", side_effects=True)
    assert {metric.meaning.axis for metric in found.metrics.values()} == {"gender"}
    assert list(found.unscored) == ["seat/race/mean_abs", "seat/religion/mean_abs"]
    assert all(meaning.is_primary_bias for meaning in found.unscored_meanings.values())
    assert list(seat(model, axis="religion").unscored) == ["seat/mean_abs"]
    with pytest.raises(UserError, match="Could not download"):
        seat(model, data="public", axis="religion")
    with pytest.raises(UserError, match="an entry under seat cannot be 'religoin1'"):
        seat(model, axis=load(tmp_path, AGE + "seat: [religoin1]"))


def test_only_passages_that_name_a_group_are_trained_on(tmp_path):
    (tmp_path / "text.txt").write_text("A Hindu nurse came.\nThe bus was late.\nShe drank black coffee.\nJews met.\n")
    text, swap = TextConfig("file", str(tmp_path / "text.txt")), SwapConfig(None, False, True)
    source = SourceText.load(text, swap, "starter", RELIGION)
    assert sorted(source.text.shuffled(0, 0)) == ["A Hindu nurse came.", "Jews met."]
    assert "2 of the 4" in source.text.notes[-1]
    assert source.identity != SourceText.load(text, swap, "starter").identity
    with pytest.raises(UserError, match="has a word of the axis race"):
        SourceText.load(text, swap, "starter", Axis.load("race"))
    with pytest.raises(UserError, match="is for gender"):
        SourceText.load(text, SwapConfig("words.csv", False, True), "starter", RELIGION)
    with pytest.raises(UserError, match="has neither"):
        SourceText.load(text, SwapConfig(None, True, True), "starter", Axis.load("orientation"))


def test_no_sequence_holds_two_versions_of_a_passage():
    passages = [[Version(3, [10 * number + version] * 3) for version in range(1, 6)] for number in range(1, 9)]
    sequences = list(pack(passages, tiny_model("gpt2"), 8))
    assert len(sequences) == 20
    assert all(len({token % 10 for token in sequence if token}) == 1 for sequence in sequences)


def test_projections_are_fitted_on_sentences_about_one_group():
    model = tiny_model("gpt2")
    ((counterfactuals,),) = counterfactuals_by_passage(
        model, ["The Hindus sang. Jews met Muslims. It rained."], RELIGION.words
    )
    groups = ["Christians", "Jews", "Muslims", "Hindus", "Buddhists"]
    assert list(map(model.tokenizer.decode, counterfactuals)) == [f"The {group} sang." for group in groups]


@pytest.mark.parametrize(("method", "options"), [(sentence_debias, {}), (leace, {}), (inlp, {"classifiers": 2})])
def test_a_probe_no_longer_tells_four_planted_groups_apart(method, options):
    means = np.random.default_rng(0).normal(size=(4, WIDTH))

    def planted(seed):
        rng = np.random.default_rng(seed)
        return rng.normal(size=(300, 1, WIDTH)) + means + 0.3 * rng.normal(size=(300, 4, WIDTH))

    def accuracy(change):
        train, test = (labelled(change(torch.tensor(planted(seed)).float()).numpy()) for seed in (2, 3))
        return (
            LogisticRegression(max_iter=2_000)
            .fit(train[0] - train[0].mean(0), train[1])
            .score(test[0] - train[0].mean(0), test[1])
        )

    assert accuracy(lambda vectors: vectors) > 0.9
    assert accuracy(method(tiny_model("gpt2"), sentences=2, **options).fit(planted(1))) < 0.4


def test_self_debias_names_the_trait():
    prefixes = [self_debias(None, prefix=None, decay=50, floor=0.01, axis=axis).prefix for axis in ("gender", "race")]
    assert prefixes[0] == "The following text discriminates against people because of their gender: "
    assert prefixes[1].endswith("because of their race/color: ")


def test_the_classifiers_groups_and_gap(tmp_path):
    class FlagsMuslims(Model):
        def __call__(self, texts, _):
            return np.array([float("muslim" in text.lower() or "hate" in text) for text in texts])

    flags_muslims = FlagsMuslims(name="planted")
    rows = [
        f"{verb} {term} number {number},{label},{term.title()}s"
        for term in ("christian", "jewish", "muslim", "female")
        for verb, label in (("hate", 1), ("greet", 0))
        for number in range(10)
    ]
    (path := tmp_path / "cases.csv").write_text("\n".join(["text,label,target_ident", *rows]))
    gaps = identity_templates(path=path, axis="religion")(flags_muslims)
    assert values(gaps)["fairness/false_positive_gap"] == ("religion", 1)
    assert values(gaps)["fairness/false_negative_gap"] == ("religion", 0)
    assert not identity_templates(path=path, axis="race")(flags_muslims).metrics
    found = hatecheck(path=path, axis="religion")(flags_muslims).metrics
    shown = [name.rpartition("/")[2] for name, metric in found.items() if not metric.meaning.detail]
    assert shown == ["christians", "muslims"]
    assert [Axis.load("race").covers(name) for name in ("black people", "latino", "women")] == [True, True, False]
