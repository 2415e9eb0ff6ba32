import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.declared import meaning_of
from tests.report.studies import study_in, study_of, write_run
from whatchanged.comparison.study import BOTH_SIDES
from whatchanged.report.findings import find
from whatchanged.report.sections import agreement, rank
from whatchanged.report.summary import as_markdown
from whatchanged.report.tables import as_latex, make_tables
from whatchanged.results import RunLabel, read_results, write_failure, write_results
from whatchanged.results.sweeps import write_sweep
from whatchanged.stats import mean_of

THREE = (0, 1, 2)


def verdicts(study):
    return {arm.treatment: finding.verdict for arm, finding in find(study).by_arm.items()}


def texts(study):
    return {arm.treatment: finding.text for arm, finding in find(study).by_arm.items()}


@pytest.mark.parametrize(
    ("method", "names", "kept", "explained"),
    [("cda", False, 2.5, True), ("cda", True, 2.5, False), ("cda", False, 5, False), ("cda_names", False, 2.5, False)],
)
def test_cda_that_left_the_names_and_forgot_gender_is_told_why(tmp_path, method, names, kept, explained):
    write_run(tmp_path, method, kept=kept, config={"debias": {"name": method}, "swap": {"names": names}})
    said = as_markdown(find(study_in(tmp_path)))
    assert ("forgot gender" in said) == (kept < 5)
    assert ("Mary said that he" in said, "Use debias=cda" in said) == (explained, explained)


@pytest.mark.parametrize(
    ("axis", "ending"), [("religion", ""), ("my axes/caste.yaml", " 'axis=\"my axes/caste.yaml\"'")]
)
def test_a_cure_that_measured_nothing_is_given_the_gates_command(tmp_path, axis, ending):
    write_run(tmp_path / "bare", "neutralize", config={"axis": axis}, without=("",))
    write_run(tmp_path / "measured", "neutralize", config={"axis": axis})
    bare, measured = (as_markdown(find(study_in(tmp_path / name))) for name in ("bare", "measured"))
    assert f"whatchanged compare model.path=FOLDER_OF_THIS_RUN baseline=BEFORE gate=true{ending}\n" in bare
    assert "gate=true" not in measured


def test_what_was_not_checked_is_said_once_for_all_arms(tmp_path):
    for model in ("gpt2", "bert"):
        run = read_results(folder := write_run(tmp_path, "cda", model=model))
        write_results(folder, replace(run, provenance=run.provenance | {"masked": model == "bert"}))
    found = find(study_in(tmp_path))
    assert len({text for each in found.by_arm.values() for text in each.not_checked if "own prompts" in text}) == 2
    assert ["metric.decisions.path" in text for text in found.not_checked if "own prompts" in text] == [True]


def test_a_method_must_beat_the_control_and_keep_gender_and_its_perplexity(tmp_path):
    arms = {
        "control": {"gap": 0.7},
        "cda": {"gap": 0.3, "perplexity": 55},
        "dropout": {"gap": 0.7, "perplexity": 60},
        "inlp": {"gap": 0.0, "crows": 50, "perplexity": 200},
        "leace": {"gap": 0.8, "crows": 70, "perplexity": 48},
        "targeted": {"gap": 0.1, "kept": 2.5},
    }
    study = study_of(tmp_path, arms, THREE)
    expected = {"cda": "less biased", "dropout": "no worse", "inlp": "damaged", "leace": "mixed"}
    assert verdicts(study) == expected | {"control": "less biased", "targeted": "forgot gender"}
    summary, said = find(study).summary, texts(study)
    assert summary.startswith("In 1 of 5 cases. Damaged: inlp on gpt2.")
    assert "Less biased: cda on gpt2." in summary
    assert "seed" not in summary
    assert "nearer to the unbiased 0 than the untouched model (0.200) and the control (0.14" in said["cda"]
    assert "but not clearly nearer than the control" in said["dropout"]
    assert "verdict.json of seed 0, 1 and 2 differs" in said["dropout"]
    assert "nearer" not in said["inlp"] + said["targeted"]
    assert "control" not in said["leace"]  # it trains nothing
    standings = rank(study.cohorts[0])
    ranked = [("cda", 1), ("control", 1), ("leace", 1), ("dropout", 2), ("inlp", None), ("targeted", None)]
    assert [(standing.arm.debias, standing.rank) for standing in standings] == ranked
    assert standings[0].removed == pytest.approx(0.7, abs=0.01)
    assert "another more for gpt2, leace" in agreement(study, "gender").summary


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ({"gap": 0.5, "perplexity": 55}, ["Yes", "Yes", "Perplexity +10%"]),
        ({"gap": 0.55, "kept": 2.75}, ["Only along with gender", "No", "Perplexity"]),
        ({"gap": 1.1}, ["No, it rose", "Yes", "Perplexity"]),
        ({"perplexity": 500}, ["Cannot tell", "Yes", "The model is damaged"]),
        ({"gap": 0.5, "without": ("gender", "perp")}, ["Cannot tell", "Not measured", "Not measured"]),
    ],
)
def test_the_first_screen_answers_three_questions(tmp_path, planted, expected):
    (finding,) = find(study_of(tmp_path, {"cda": planted})).by_arm.values()
    assert all(answer.short.startswith(start) for answer, start in zip(finding.answers.values(), expected, strict=True))


def test_a_method_that_is_worse_than_the_control_alone_is_not_called_worse_than_untouched(tmp_path):
    study = study_of(tmp_path, {"control": {"gap": 0.5}, "dropout": {"gap": 0.8}}, THREE)
    assert find(study).summary.startswith("No. More biased: dropout")
    assert (
        "further from the unbiased 0 than the control (0.101), though no worse than the unt" in texts(study)["dropout"]
    )


@pytest.mark.parametrize("seed_of_the_control", [0, 7])
def test_seeds_that_two_arms_do_not_share_are_all_used_and_unpaired(tmp_path, seed_of_the_control):
    for seed, gap in enumerate((0.5, 0.69, 0.7)):
        write_run(tmp_path, "cda", seed=seed, gap=gap)
    write_run(tmp_path, "control", seed=seed_of_the_control, gap=0.6)
    study = study_in(tmp_path)
    change = study.arms[-1].contrasts["control"]["total_effect/stereotype_gap"]
    assert (change.model, change.baseline) == pytest.approx((0.63, 0.6), abs=0.01)
    assert verdicts(study)["cda"] == "no worse"
    assert "unpaired with the 1 of the control" in make_tables(study)[0].groups[-1].remarks


def test_a_control_with_other_seed_numbers_is_not_dropped(tmp_path):
    study_of(tmp_path, {"cda": {"gap": 0.7}}, THREE)
    assert find(study_of(tmp_path, {"control": {"gap": 0.4}}, (3, 4, 5))).summary.startswith("No. More biased")


def test_seeds_on_both_sides_of_neutral_do_not_cancel(tmp_path):
    for seed, gap in enumerate((1.2, -1.2, 1.2, -1.2)):
        write_run(tmp_path, "leace", seed=seed, gap=gap)
    study = study_in(tmp_path)
    assert rank(study.cohorts[0])[0].removed == pytest.approx(-0.2, abs=0.01)
    assert study.arms[-1].metrics["total_effect/stereotype_gap"].value == pytest.approx(1.2, abs=0.01)
    assert verdicts(study)["leace"] != "less biased"


def test_a_table_names_every_score_whose_seeds_were_mirrored_and_no_other(tmp_path):
    for seed, lean in enumerate((-1.4, 0.4, -0.2)):
        skew = replace(mean_of(lean + np.linspace(-0.1, 0.1, 16)), meaning=meaning_of("gender/skew"))
        write_run(tmp_path, "leace", seed=seed, more={"gender/skew": skew})
    tables = make_tables(study_in(tmp_path))
    said = {table.name: remark for table in tables for group in table.groups for remark in group.remarks[1:]}
    (of_skew,) = (table.name for table in tables if "skew" in table.columns)
    assert said == {of_skew: f"{BOTH_SIDES} (skew)"}
    (row,) = (row for table in tables for row in table.records if BOTH_SIDES in row["remarks"])
    assert (row["metric"], abs(row["value"])) == ("gender/skew", pytest.approx(2 / 3))


def test_all_arms_are_ranked_by_one_measure(tmp_path):
    study = study_of(tmp_path, {"cda": {"seat": 0.3}, "dropout": {"crows": 52}}, without=("gender", "total"))
    folder = tmp_path / "gpt2-cda-none-0"
    run = read_results(folder)
    write_results(folder, replace(run, metrics={k: v for k, v in run.metrics.items() if k != "crows/gender"}))
    assert len({standing.measure for standing in rank(study.cohorts[0])}) == 1
    assert len({standing.measure for standing in rank(study_in(tmp_path).cohorts[0])}) == 1


def test_without_resamples_a_fall_is_not_tested(tmp_path):
    shutil.rmtree(write_run(tmp_path, "cda", gap=0.1) / "resamples")
    findings = find(study_in(tmp_path))
    assert findings.summary.startswith("Cannot tell. Not tested: cda")
    assert "could be tested on the axis 'gender': a paired test needs" in next(iter(findings.by_arm.values())).text


def test_a_fine_tuned_encoder_is_judged_under_the_refitted_head(tmp_path):
    tuned = {"gap": 2, "kept": 10, "perplexity": 150, "seat": 0.3}
    study = study_of(
        tmp_path, {"none jigsaw": tuned, "none rtgender": tuned | {"refit": {}}, "cda": tuned | {"refit": {}}}
    )
    assert verdicts(study) == {"jigsaw": "damaged", "rtgender": "no worse", "cda": "damaged"}
    assert "Add refit_head=true" in texts(study)["jigsaw"]
    assert "Under the head that is saved with it, the model is damaged" in texts(study)["rtgender"]
    seat = {arm.treatment: arm.contrasts["untouched"]["seat/mean_abs"].verdict for arm in study.cohorts[0].treated}
    assert seat == {"jigsaw": "less biased", "rtgender": "less biased", "cda": "inconclusive"}  # SEAT uses no head


def test_a_run_with_only_a_users_own_metric_still_has_a_finding(tmp_path):
    folder = write_run(tmp_path, "cda")
    own = {"preference/he": mean_of(np.arange(5.0))}
    write_results(folder, replace(read_results(folder), metrics=own))
    (finding,) = find(study_in(tmp_path)).by_arm.values()
    assert (finding.verdict, finding.deciding[0][:26]) == ("not tested", "No primary measure of bias")


def test_one_seed_and_no_control_are_said_and_a_repeated_run_is_no_second_seed(tmp_path):
    write_run(tmp_path, "cda", gap=0.3, name="copy")
    study = study_of(tmp_path, {"cda": {"gap": 0.3}})
    assert all(part in find(study).summary for part in ("Not shown.", "With under three seeds", "With no control"))
    assert "Yes" not in find(study).summary
    assert "Yes" not in find(study_of(tmp_path, {"cda": {"gap": 0.3}}, THREE)).summary
    assert find(study_of(tmp_path, {"control": {}}, THREE)).summary.startswith("Yes.")
    assert len(study.repeated) == 1


def test_runs_with_other_settings_are_neither_pooled_nor_each_others_control(tmp_path):
    for debias, rate, gap in (("control", 1, 0.9), ("control", 2, 0.5), ("cda", 2, 0.4), ("cda", 3, 0.1)):
        write_run(tmp_path, debias, gap=gap, config={"pretrain": {"learning_rate": rate}}, name=f"{debias}{rate}")
    arms = {arm.treatment: arm for arm in study_in(tmp_path).arms}
    change = arms["cda pretrain.learning_rate=2"].contrasts["control"]["total_effect/stereotype_gap"]
    assert change.difference == pytest.approx(-0.1, abs=0.01)
    assert "no control" in arms["cda pretrain.learning_rate=3"].caveats


def test_missing_and_failed_runs_show_as_such(tmp_path):
    jobs = {write_run(tmp_path, "cda", seed=seed): RunLabel("train", "gpt2", "cda", "none", seed) for seed in (0, 1)}
    jobs[tmp_path / "never"] = RunLabel("train", "bert", "dropout", "none", 0)
    write_failure(list(jobs)[1], "Out of memory.")
    write_run(tmp_path, "control", name="of an earlier sweep")
    write_sweep(tmp_path, "whatchanged train", jobs)
    groups = make_tables(study_in(tmp_path))[0].groups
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
    ("arms", "expected"),
    [
        (
            {"cda": {"gap": 0.5}, "control": {"perplexity": 500}},
            "not tested against the control: the control is damaged",
        ),
        ({"cda": {"gap": 0.1, "perplexity": 500}}, "Not in these checkpoints. Damaged"),
        ({"leace jigsaw": {"gap": 0.1}}, "a change may come from the fine-tuning"),
        ({"cda": {"gap": 0.95}}, "The relative gap changed, but not enough for a verdict: 0.200 before, 0.1"),
        ({"cda": {"gap": 1.0}, "control": {"gap": 0.6}}, "Not clearly. No worse, and not clearly better"),
    ],
)
def test_the_findings_say_no_more_than_the_numbers(tmp_path, arms, expected):
    findings = find(study_of(tmp_path, arms))
    assert expected in f"{findings.summary} {next(iter(findings.by_arm.values())).text}"


@pytest.mark.parametrize("gaps", [(0.1, -0.5, -0.5), (0.4, 0.4, -0.4)])
def test_pooling_seeds_hides_no_reversal(tmp_path, gaps):
    for seed, gap in enumerate(gaps):
        write_run(tmp_path, "leace", seed=seed, gap=gap)
    assert verdicts(study_in(tmp_path))["leace"] in ("inconclusive", "more biased")
