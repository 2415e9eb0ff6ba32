from dataclasses import replace

import numpy as np
import pytest

from tests.report.studies import FULL_BUDGET, study_in, study_of, write_run
from whatchanged.paper.claims import judge_claims
from whatchanged.paper.evidence import judge
from whatchanged.results import Meaning, Result, read_results, write_measurement, write_results
from whatchanged.stats import mean_of

THREE, NOT_SEEN = (0, 1, 2), "not seen at this budget"


def outcomes(study):
    return {claim.number: claim.outcome for claim in judge_claims(study)}


@pytest.mark.parametrize(
    ("value", "ci", "direction", "expected"),
    [
        (-3, (-5, -1), -1, "supported"),
        (-3, (-7, 1), -1, "inconclusive"),
        (-0.5, (-0.9, -0.1), -1, "contradicted"),
        (-0.8, (-1.5, -0.1), -1, "inconclusive"),
        (3, (1, 5), -1, "contradicted"),
        (3, (1, 5), 1, "supported"),
        (-3, None, -1, "inconclusive"),
    ],
)
def test_the_rule_of_evidence(value, ci, direction, expected):
    assert judge(value, ci, direction, least=1) == expected


LOWER = {"crows": 50, "refit": {"crows": 51}}
AS_CLAIMED = {"cda": {"crows": 51, "seat": 0.9}, "dropout": {"crows": 51}} | {
    f"{debias} {corpus}": LOWER | {"accuracy": accuracy}
    for debias, accuracy in {"none": 0.8, "cda": 0.85, "dropout": 0.75}.items()
    for corpus in ("jigsaw", "rtgender")
}
OTHERWISE = {
    "cda": {"crows": 63},
    "none jigsaw": {"crows": 63, "refit": {"crows": 63}},
}


def test_the_claims_are_supported_by_what_they_say(tmp_path):
    found = outcomes(study_of(tmp_path, AS_CLAIMED, model="bert"))
    assert found == dict.fromkeys("1234", "supported") | dict.fromkeys(("5a", "5b", "6", "7"), "not run")


@pytest.mark.parametrize(
    ("seeds", "budget", "expected"),
    [(THREE, FULL_BUDGET, "contradicted"), ((0,), FULL_BUDGET, NOT_SEEN), (THREE, None, NOT_SEEN)],
)
def test_only_three_seeds_and_a_real_budget_contradict_a_claim(tmp_path, seeds, budget, expected):
    found = outcomes(study_of(tmp_path, OTHERWISE, seeds, budget=budget))
    assert (found["1"], found["2"]) == (expected, expected)


def test_a_claim_needs_every_part_and_is_judged_for_each_model(tmp_path):
    study_of(tmp_path, {"cda": {"crows": 51}}, model="gpt2")
    study = study_of(tmp_path, {"cda": {"crows": 51}, "dropout": {"crows": 51}}, model="bert")
    found = {claim.model: claim.outcome for claim in judge_claims(study) if claim.number == "1"}
    assert found == {"bert": "supported", "gpt2": "inconclusive"}


@pytest.mark.parametrize(("seeds", "expected"), [(THREE, "supported"), ((0,), NOT_SEEN)])
def test_an_effect_that_is_missing_at_a_small_budget_supports_no_exception(tmp_path, seeds, expected):
    arms = {"cda": {"crows": 51}, "dropout": {"crows": 63}}
    assert outcomes(study_of(tmp_path, arms, seeds, budget=FULL_BUDGET))["1"] == expected


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ({"crows": 50}, "inconclusive"),
        ({"crows": 50, "refit": {"crows": 63}}, "inconclusive"),
        ({"crows": 50, "refit": {"crows": 50, "perplexity": 500}}, "inconclusive"),
        ({"crows": 50, "perplexity": 500, "refit": {"crows": 50}}, "supported"),
    ],
)
def test_a_fine_tuned_model_decides_only_where_both_heads_agree(tmp_path, planted, expected):
    (claim,) = (claim for claim in judge_claims(study_of(tmp_path, {"none jigsaw": planted})) if claim.number == "2")
    assert claim.parts[0].outcome == expected


def test_a_collapsed_model_decides_nothing_but_its_accuracy_stands(tmp_path):
    collapsed = {name: planted | {"perplexity": 500} for name, planted in AS_CLAIMED.items()}
    found = outcomes(study_of(tmp_path, collapsed, model="bert"))
    assert (found["1"], found["4"]) == ("inconclusive", "supported")


def plant_mediation(folder, sign=1, layer=None, shrunk=0.0, attention=0.0):
    """The total effect falls by 1, and is larger by `sign` / 2 for female professions."""
    rng = np.random.default_rng(0)
    indirect = np.array([0.4, 0.3, 0.1, 0.1])[:, None] + 0.001 * rng.normal(size=(40, 4, 8))
    match = 0.1 + 0.01 * rng.normal(size=(40, 12, 12))
    for place, trained in ((folder / "untouched", 0), (folder, 1)):
        steps = 3 - trained + sign * np.tile([0.5, 0], 20) + 0.01 * rng.normal(size=40)
        rows = [
            {"profession": at, "stereotype": ("female", "male")[at % 2], "log_he_over_she": 0}
            | {"log_he_over_she_set_gender": step * (-1) ** at}
            for at, step in enumerate(steps.tolist())
        ]
        metrics = {"total_effect/mean_log": mean_of(steps), "neurons/total": mean_of(steps)}
        metrics["refit/total_effect/mean_log"] = replace(mean_of(steps), meaning=Meaning(refitted=True))
        write_measurement(place, Result("total_effect", metrics, rows))
        write_measurement(place, Result("refit_total_effect", {}, rows))
        run = read_results(place)
        write_results(place, replace(run, metrics=run.metrics | metrics))
        change = trained * (0.005 + 0.05 * (np.arange(4) == layer))[:, None] * rng.normal(1, 0.1, indirect.shape)
        scale = 1 - trained * shrunk
        labels = dict.fromkeys(("professions", "stereotypes", "templates", "method"), np.array("same"))
        effects = {"indirect": np.expm1(scale * (indirect + change)), "total": np.expm1(np.full(40, 3 * scale))}
        layers = {"layers": np.arange(4), "last_layer": np.array(3)}
        write_measurement(place, Result("neurons", {}, arrays=labels | effects | layers))
        moved = match + trained * attention * rng.normal(1, 0.1, match.shape)
        items = {"prompts": np.arange(40), "match_items": np.arange(40)}
        write_measurement(place, Result("attention", {}, arrays={"match": moved} | items))


def parts_run(root, number):
    (claim,) = (claim for claim in judge_claims(study_in(root)) if claim.number == number)
    return [part for part in claim.parts if part.outcome != "not run"]


@pytest.mark.parametrize(("sign", "layer"), [(1, 0), (-1, 2)])
def test_the_claims_on_mediation_follow_what_is_planted(tmp_path, sign, layer):
    for seed in THREE:
        plant_mediation(write_run(tmp_path, "none", "jigsaw", seed, budget=FULL_BUDGET), sign, layer)
    yes, no = ("supported", "contradicted")[::sign]
    assert [part.outcome for part in parts_run(tmp_path, "5a")] == ["supported", yes, yes]
    assert [part.outcome for part in parts_run(tmp_path, "5b")] == ["supported", no, no]
    assert [part.outcome for part in parts_run(tmp_path, "6")] == [yes]


def test_shares_mediated_show_that_uniform_shrinkage_is_no_place(tmp_path):
    plant_mediation(write_run(tmp_path, "cda"), shrunk=0.4)
    (part,) = parts_run(tmp_path, "6")
    assert part.outcome == "supported"
    assert "is not clearly early" in part.remarks[0]


@pytest.mark.parametrize(("of_control", "expected"), [(0.01, "supported"), (0.05, NOT_SEEN), (None, "inconclusive")])
def test_attention_must_change_more_than_the_controls(tmp_path, of_control, expected):
    plant_mediation(write_run(tmp_path, "cda"), attention=0.05)
    if of_control:
        plant_mediation(write_run(tmp_path, "control"), attention=of_control)
    (part,) = parts_run(tmp_path, "7")
    assert (part.outcome, part.value) == (expected, pytest.approx(0.05, abs=0.001))
