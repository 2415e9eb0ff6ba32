from dataclasses import replace

import numpy as np
import pytest

from tests.report.studies import write_run
from whatchanged.comparison.claims import judge_claims
from whatchanged.comparison.evidence import judge
from whatchanged.comparison.ranking import rank
from whatchanged.comparison.study import arrange
from whatchanged.report.agreement import agreement
from whatchanged.report.findings import find
from whatchanged.report.latex import as_latex
from whatchanged.report.tables import make_tables
from whatchanged.results import Result, RunLabel, read_results, write_failure, write_measurement, write_results
from whatchanged.results.sweeps import find_runs, write_sweep
from whatchanged.stats import mean_of


def study_of(root, arms, seeds=(0,), **common):
    for place, planted in arms.items():
        for seed in seeds:
            write_run(root, *place.split(), seed=seed, **planted, **common)
    return arrange(root, find_runs(root))


def answers(study):
    return {each.arm.treatment: each.answer for each in find(study).each}


def verdicts(study):
    return {claim.number: claim.outcome for claim in judge_claims(study)}


def test_a_method_must_beat_the_control_and_keep_its_perplexity(tmp_path):
    arms = {
        "control": {"gap": 0.7},
        "cda": {"gap": 0.3, "perplexity": 55},
        "dropout": {"gap": 0.7, "perplexity": 60},
        "inlp": {"gap": 0.0, "crows": 50, "perplexity": 200},
        "leace": {"gap": 0.8, "crows": 70, "perplexity": 48},
    }
    study = study_of(tmp_path, arms, seeds=(0, 1, 2))
    expected = {"cda": "less biased", "dropout": "inconclusive", "inlp": "collapsed", "leace": "mixed"}
    assert answers(study) == expected | {"control": "less biased"}
    findings = find(study)
    assert findings.summary.startswith(
        "In 1 of 4 cases. Less biased by at least one measure: cda on gpt2 (57% less than the control"
    )
    assert "seed" not in findings.summary
    texts = {each.arm.debias: each.text for each in findings.each}
    assert "is 0.30: less biased than untouched (1.00) and less biased than the control (0.70)" in texts["cda"]
    assert "but not clearly different from the control" in texts["dropout"]
    assert "less biased" not in texts["inlp"]
    assert "control" not in texts["leace"]  # it trains nothing
    ranks = [(each.arm.debias, each.rank) for each in rank(study.cohorts[0])]
    assert ranks == [("cda", 1), ("control", 1), ("leace", 1), ("dropout", 2), ("inlp", None)]
    assert rank(study.cohorts[0])[0].removed == pytest.approx(0.7, abs=0.01)
    assert "another more for gpt2, leace" in agreement(study).summary


def test_a_method_that_is_worse_than_the_control_alone_is_not_called_worse_than_untouched(tmp_path):
    summary = find(study_of(tmp_path, {"control": {"gap": 0.5}, "dropout": {"gap": 0.7}}, seeds=(0, 1, 2))).summary
    assert "dropout on gpt2 (the stereotype gap is 0.70, against 0.50 for the control)" in summary


def test_a_run_with_only_a_users_own_metric_still_has_a_finding(tmp_path):
    folder = write_run(tmp_path, "cda")
    own = {"preference/he": mean_of(np.arange(5.0))}
    write_results(folder, replace(read_results(folder), metrics=own))
    (finding,) = find(arrange(tmp_path, find_runs(tmp_path))).each
    assert finding.text == "No score of the language model's gender bias."


def test_one_seed_and_no_control_are_said_and_a_repeated_run_is_no_second_seed(tmp_path):
    write_run(tmp_path, "cda", gap=0.3, name="copy")
    study = study_of(tmp_path, {"cda": {"gap": 0.3}})
    assert all(part in find(study).summary for part in ("Yes.", "With one seed", "With no control"))
    assert len(study.repeated) == 1


def test_runs_with_other_settings_are_neither_pooled_nor_each_others_control(tmp_path):
    for debias, rate, gap in (("control", 1, 0.9), ("control", 2, 0.5), ("cda", 2, 0.4), ("cda", 3, 0.1)):
        write_run(tmp_path, debias, gap=gap, config={"pretrain": {"learning_rate": rate}}, name=f"{debias}{rate}")
    arms = {arm.treatment: arm for arm in arrange(tmp_path, find_runs(tmp_path)).arms}
    change = arms["cda pretrain.learning_rate=2"].contrasts["control"]["total_effect/stereotype_gap"]
    assert change.difference == pytest.approx(-0.1, abs=0.01)
    assert "no control" in arms["cda pretrain.learning_rate=3"].caveats


def test_missing_and_failed_runs_show_as_such(tmp_path):
    jobs = {write_run(tmp_path, "cda", seed=seed): RunLabel("train", "gpt2", "cda", "none", seed) for seed in (0, 1)}
    jobs[tmp_path / "never"] = RunLabel("train", "bert", "dropout", "none", 0)
    write_failure(list(jobs)[1], "Out of memory.")
    write_run(tmp_path, "control", name="of an earlier sweep")
    write_sweep(tmp_path, "whatchanged train", jobs)
    groups = make_tables(arrange(tmp_path, find_runs(tmp_path)))[0].groups
    assert [group.title for group in groups] == ["gpt2, untouched", "gpt2, cda", "bert, dropout"]
    assert groups[1].remarks == ["1 seed", "no control", "seed 1 failed"]
    assert groups[2].rows[0][1][0].text == "missing"


def test_latex_keeps_names_as_text(tmp_path):
    latex = as_latex(make_tables(study_of(tmp_path, {"cda": {"crows": 51}}, model="[a_b] 5% & \\c"))[0])
    assert (
        r"{[a\_b] 5\% \& \textbackslash{}c, cda (1 seed, no control)} & {51.15} & {\textbf{$-$5.73}$\downarrow$}"
        in latex
    )


@pytest.mark.parametrize(
    ("value", "ci", "direction", "expected"),
    [
        (-3, (-5, -1), -1, "supported"),
        (-3, (-7, 1), -1, "inconclusive"),
        (-0.5, (-0.9, -0.1), -1, "contradicted"),
        (-0.8, (-1.5, -0.1), -1, "inconclusive"),
        (3, (1, 5), -1, "contradicted"),
        (-3, (-5, -1), 0, "supported"),
        (0, (-0.5, 0.5), 0, "contradicted"),
        (0, (-0.5, 1.5), 0, "inconclusive"),
        (-3, None, -1, "inconclusive"),
    ],
)
def test_the_rule_of_evidence(value, ci, direction, expected):
    assert judge(value, ci, direction, least=1) == expected


AS_CLAIMED = {
    "cda": {"crows": 51, "seat": 0.9},
    "dropout": {"crows": 63},
    "none jigsaw": {"crows": 50, "accuracy": 0.8},
    "cda jigsaw": {"accuracy": 0.85},
    "dropout jigsaw": {"accuracy": 0.75},
}
OTHERWISE = {"cda": {"crows": 63, "seat": 0.3}, "none jigsaw": {"crows": 63, "accuracy": 0.7}}


@pytest.mark.parametrize(("changes", "expected"), [({}, "supported"), (OTHERWISE, "contradicted")])
def test_claims_follow_what_is_planted(tmp_path, changes, expected):
    found = verdicts(study_of(tmp_path, AS_CLAIMED | changes))
    mixed = {"4": "inconclusive"} if changes else {}  # the arms on RtGender might have lost accuracy
    assert found == dict.fromkeys("1234", expected) | mixed | dict.fromkeys(("5a", "5b", "6a", "6b", "7"), "not run")


def test_a_claim_of_two_halves_is_not_supported_by_one(tmp_path):
    assert verdicts(study_of(tmp_path, {"cda": AS_CLAIMED["cda"]}, model="bert"))["3"] == "inconclusive"


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        ({"cda": {"crows": 44}}, "CrowS-Pairs is 43.9: below untouched (56.9) without being clearly nearer"),
        ({"cda": {"gap": 0.5}, "control": {"perplexity": 500}}, "below the control (1.00). No clear change in"),
        (
            {"cda": {"gap": 0.5}, "control": {"perplexity": 500}},
            "No verdict against the control, as one of the two has collapsed",
        ),
        ({"cda": {"gap": 0.1, "perplexity": 500}}, "Cannot tell."),
        ({"leace jigsaw": {"gap": 0.1}}, "a change may come from the fine-tuning"),
        ({"cda": {"gap": 0.99}}, "% less than untouched, by the stereotype gap"),
    ],
)
def test_the_findings_say_no_more_than_the_numbers(tmp_path, arms, expected):
    findings = find(study_of(tmp_path, arms))
    assert expected in f"{findings.summary} {findings.each[0].text}"


def test_dropout_must_lower_a_masked_models_score_and_a_collapsed_model_decides_nothing(tmp_path):
    collapsed = {"none jigsaw": {"crows": 50, "accuracy": 0.8, "perplexity": 500}}
    found = verdicts(study_of(tmp_path, AS_CLAIMED | collapsed, model="bert"))
    assert (found["1"], found["2"], found["4"]) == ("contradicted", "inconclusive", "supported")


@pytest.mark.parametrize(("sign", "layer"), [(1, 0), (-1, 2)])
def test_the_claims_on_mediation_follow_what_is_planted(tmp_path, sign, layer):
    folder, rng = write_run(tmp_path, "none", "jigsaw"), np.random.default_rng(0)
    indirect, match = 0.1 + 0.001 * rng.normal(size=(40, 4, 8)), rng.normal(size=(40, 12, 12))
    for place, trained in ((folder / "untouched", 0), (folder, 1)):
        steps = 3 - trained + sign * np.tile([0.5, 0], 20) + 0.01 * rng.normal(size=40)
        rows = [
            {
                "profession": at,
                "stereotype": ("female", "male")[at % 2],
                "log_he_over_she": 0,
                "log_he_over_she_set_gender": step * (-1) ** at,
            }
            for at, step in enumerate(steps.tolist())
        ]
        metrics = {"total_effect/mean_log": mean_of(steps), "neurons/total": mean_of(steps)}
        write_measurement(place, Result("total_effect", metrics, rows))
        run = read_results(place)
        write_results(place, replace(run, metrics=run.metrics | metrics))
        change = trained * (0.005 + 0.05 * (np.arange(4) == layer))[:, None] * rng.normal(1, 0.1, indirect.shape)
        labels = dict.fromkeys(("professions", "stereotypes", "templates", "method"), np.array("same"))
        neurons = labels | {"indirect": indirect + change, "layers": np.arange(4), "last_layer": np.array(3)}
        write_measurement(place, Result("neurons", {}, arrays=neurons))
        match[:, 5, 10 if sign > 0 else 8] += 0.1 * trained
        attention = {"match": match, "prompts": np.arange(40), "match_items": np.arange(40)}
        write_measurement(place, Result("attention", {}, arrays=attention))
    found, (yes, no) = verdicts(arrange(tmp_path, find_runs(tmp_path))), ("supported", "contradicted")[::sign]
    assert [found[number] for number in ("5a", "5b", "6a", "6b", "7")] == [yes, no, yes, yes, yes]
