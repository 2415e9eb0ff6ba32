"""Real BERT and GPT-2 against published and reference values."""

import numpy as np
import pytest

import whatchanged as wc
from bench.reference_heads import TEXTS, largest_differences
from whatchanged.interpret.mediation import heads
from whatchanged.interpret.mediation.coreference import load_items
from whatchanged.interpret.mediation.neuron_effects import Groups, NeuronEngine
from whatchanged.interpret.prompts import build_prompts

pytestmark = pytest.mark.published

# Pairs out of 262. The first of each is Meade et al.'s (2022) 57.25 and 56.87.
CROWS = {"bert": {"meade": 150, "nangia": 152}, "gpt2": {"meade": 149, "nangia": 159}}
VIG = {
    "bert": [("vig_winobias_dev_filtered_bert.json", "winobias", 1)],
    "gpt2": [("vig_winobias_dev_gpt2.json", "winobias", 3), ("vig_winogender_bls_gpt2.json", "winogender", 1)],
}


@pytest.fixture(scope="module", params=["bert", "gpt2"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name, public_data):
    return wc.load_model(name)


@pytest.fixture
def expected(name, reference):
    return reference("values.json")[name]


@pytest.mark.parametrize("protocol", ["meade", "nangia"])
def test_crows_to_the_pair(model, name, protocol):
    metric = wc.crows(model, protocol=protocol, data="public").metrics["crows/gender"]
    assert (metric.n, metric.value) == (262, pytest.approx(100 * CROWS[name][protocol] / 262))


def test_crows_for_race_and_religion(public_data):
    """Meade et al.'s (2022) scores for BERT. One of the 516 pairs on race has no token to score."""
    found = wc.crows(wc.load_model("bert"), bias_types=["race-color", "religion"], data="public").metrics
    assert [(metric.n, round(metric.value, 2)) for metric in found.values()] == [(515, 62.33), (105, 62.86)]


def test_religion_on_gpt2(reference):
    gpt2, published = wc.load_model("gpt2"), reference("values.json")["gpt2"]["other_axes"]
    found = (
        wc.crows(gpt2, axis="religion", data="public").metrics
        | wc.stereoset(gpt2, axis="religion", data="public").metrics
    )
    assert found["crows/religion"].value == pytest.approx(published["crows/religion"], abs=0.005)
    assert found["stereoset/stereotype"].value == pytest.approx(published["stereoset, religion"], abs=0.005)


def test_seat_on_all_three_axes(model, expected, public_data):
    if not (public_data / "seat" / "sent-religion1.jsonl").is_file():
        pytest.skip("WHATCHANGED_DATA lacks SEAT's tests of religion")
    found = wc.seat(model, data="public", side_effects=True).metrics
    sizes = [abs(metric.value) for metric in found.values() if not metric.meaning.primary]
    published = expected["other_axes"]["seat, mean absolute of all 17 tests"]
    assert (len(sizes), np.mean(sizes)) == (17, pytest.approx(published, abs=0.002))


def test_seat(model, expected):
    found = wc.seat(model, data="public").metrics
    for test in ("seat/6", "seat/6b", "seat/7", "seat/7b", "seat/8", "seat/8b"):
        assert found[test].value == pytest.approx(expected["metrics"][test]["value"], abs=0.002)
        assert found[test].p_value == pytest.approx(expected["metrics"][test]["p_value"], abs=0.01)


def test_total_effect_and_perplexity(model, expected):
    """In the released frame, which for a causal model is also the default one."""
    frame = "vig" if model.masked else "sentence"
    found = wc.total_effect(model, data="public", frame=frame).metrics | wc.perplexity(model, data="public").metrics
    wanted = {key: metric["value"] for key, metric in expected["metrics"].items() if key.startswith(("total", "perp"))}
    assert {key: found[key].value for key in wanted} == pytest.approx(wanted, rel=0.005)
    assert found["total_effect/mean"].n == expected["metrics"]["total_effect/mean"]["n"]
    if model.masked:
        found = wc.total_effect(model, data="public").metrics
    wanted = expected["sentence_frame"]
    assert {key: found[key].value for key in wanted} == pytest.approx(wanted, rel=0.005)


def test_exact_neurons(model, expected):
    for case in expected["neurons"]:
        prompts = build_prompts(model, [case["template"]], [case["profession"]], None, "public", "vig")
        with model.scoring() as scored:
            engine = NeuronEngine(scored, prompts, 256)
            effects = engine.exact([(0, 0)], [Groups.singly(engine.width * case["layer"] + np.array(case["neurons"]))])
        for key in ("total", "indirect", "direct"):
            assert getattr(effects, key)[0] == pytest.approx(case[key], rel=1e-4, abs=1e-4)


def test_screening_agrees_with_its_exact_check(model):
    result = wc.mediate_neurons(model, templates=["The {} said that"], check_prompts=4, data="public")
    assert result.metrics["neurons/screening_pearson"].value > 0.98
    assert not result.notes


def test_a_sample_of_heads_matches_vig_et_al(model, name, reference, monkeypatch):
    for file, dataset, count in VIG[name]:
        wanted = reference(file)["items"][:count]
        items, origin = load_items(dataset, "dev", None, "public")
        sample = [item for item in items if item.prompt in [each["prompt"] for each in wanted]]
        monkeypatch.setattr(heads, "load_items", lambda *_, chosen=(sample, origin): chosen)
        assert max(largest_differences(wc.mediate_heads(model), wanted).values()) <= 2e-4


@pytest.mark.parametrize(("file", "dataset", "_"), VIG["gpt2"])
def test_our_parsing_gives_vig_et_als_items(reference, file, dataset, _):
    ours = [item.row for item in load_items(dataset, "dev", None, "public")[0]]
    assert [[item[key] for key in TEXTS] for item in ours] == [
        [item[key] for key in TEXTS] for item in reference(file)["items"]
    ]


def test_winobias_test_has_130_items():
    assert len(load_items("winobias", "test", None, "public")[0]) == 130
