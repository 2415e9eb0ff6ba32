"""Reports on other axes than gender, and on several."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.browser import opened
from tests.report.studies import scores, study_in
from whatchanged.report.findings import find
from whatchanged.report.page import write_report
from whatchanged.report.run_tables import print_comparison, study_lines
from whatchanged.report.sections import agreements, rank
from whatchanged.report.summary import print_findings
from whatchanged.report.tables import as_latex, make_tables
from whatchanged.results import Meaning, Result, Run, RunLabel, write_measurement, write_results
from whatchanged.results.experiment import Experiment
from whatchanged.results.ownership import take_over
from whatchanged.stats import mean_of

NOISE = np.random.default_rng(0).normal(0, 0.1, 100)
NOISE -= NOISE.mean()
HOSTILE = '<script>document.title="x"</script><img src="x.png"> {{ 7 * 7 }} &amp;'


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr("whatchanged.report.page._draw", lambda *_: [])


def measure(value, axis, analysis="seat", **details):
    meaning = Meaning("bias", axis, 0, primary=True, analysis=analysis, margin=0.1, title=f"{analysis} for {axis}")
    return replace(mean_of(value + NOISE, **details), meaning=meaning)


def write(root, axis, before, after, seeds=(0,), results=()):
    """`before` and `after` have a value of SEAT for each axis, or whole metrics by their names."""

    def metrics(values):
        named = {
            key if "/" in key else "seat/mean_abs" if key == axis else f"seat/{key}/mean_abs": (
                value if "/" in key else measure(value, key)
            )
            for key, value in values.items()
        }
        return named | scores(without=("crows", "seat", "total", "gender"))

    for seed in seeds:
        take_over(folder := root / f"{axis}-{seed}", "train", ())
        record = {"model": {"path": "gpt2"}, "axis": axis}
        start = Run(RunLabel("evaluate", "gpt2", "none", "none", 0), metrics(before), record)
        record = record | {"training": {"tokens": 0}, "config": {"axis": axis}}
        label, experiment = RunLabel("train", "gpt2", "leace", "none", seed), Experiment("gpt2", benchmarks=axis)
        run = Run(label, metrics(after), record, start.metrics, experiment=experiment)
        for place, each in {folder / "untouched": start, folder: run}.items():
            write_measurement(place, Result("all", each.metrics))
            write_results(place, each)
        for result in results:
            write_measurement(folder, result)
    return study_in(root)


def text_of(root, study):
    write_report(root, study, "run")
    page = (root / "report.html").read_text(encoding="utf-8")
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL))


def test_each_axis_has_its_verdict_on_the_page_in_the_terminal_and_in_the_summary(tmp_path, capsys):
    study = write(tmp_path, "race", {"religion": 0.5, "race": 0.5}, {"religion": 0.9, "race": 0.2}, seeds=(0, 1, 2))
    assert find(study).summary.startswith("No. More biased on religion, though less biased on race: leace on gpt2.")
    page = " ".join(text_of(tmp_path, study).split())
    assert "race less biased seat for race religion more biased 4.0 margins: seat for religion" in page
    assert "Did bias on race fall? Yes Did another axis get worse? Yes religion" in page
    summary = (tmp_path / "tables/summary.md").read_text(encoding="utf-8")
    assert re.search(r"\| race \| \*\*less biased.*\n\| religion \| \*\*more biased.* 4.0 margins \|", summary)
    print_findings(find(study))
    assert (
        f"    race:     less biased [{' ' * 8}|{' ' * 16}]\n    religion: more biased [########|"
        in capsys.readouterr().out
    )
    assert agreements(study) == []  # two axes do not disagree
    assert rank(study.cohorts[0])[0].measure == "seat/mean_abs"


@pytest.mark.parametrize(("own", "other", "answer"), [(0.2, 0.5, "Yes."), (0.5, 0.2, "Not clearly.")])
def test_a_gain_on_another_axis_is_not_the_methods_success(tmp_path, own, other, answer):
    study = write(tmp_path, "race", {"religion": 0.5, "race": 0.5}, {"religion": other, "race": own}, seeds=(0, 1, 2))
    assert find(study).summary.startswith(answer)


@pytest.mark.parametrize("axis", ["religion", "age"])
def test_a_report_on_another_axis_says_nothing_of_gender(tmp_path, axis):
    page = text_of(tmp_path, write(tmp_path, axis, {axis: 0.5}, {axis: 0.2}))
    assert f"Less biased on {axis}" in page
    page = re.sub(r"Bias on gender, [^.]*\.", "", page)  # apart from its not being checked
    assert not re.findall(r"\b(?:gender|male|female|she|profession|paper's claims)\b", page, re.IGNORECASE)


def test_in_a_sweep_over_axes_one_name_is_never_one_column(tmp_path):
    write(tmp_path, "race", {"race": 0.5}, {"race": 0.4})
    tables = make_tables(write(tmp_path, "religion", {"religion": 0.9}, {"religion": 0.8}))
    values = {table.title: [round(row["value"], 2) for row in table.records] for table in tables}
    assert (values["Table 2. SEAT: race"], values["SEAT: religion"]) == ([0.5, 0.4], [0.9, 0.8])
    assert len({table.name for table in tables}) == len(tables)


@pytest.mark.parametrize(
    ("details", "accuracy", "why"),
    [({"doubt": "it wrote nothing"}, 0.9, "it wrote nothing"), ({}, 0.5, "accuracy is at chance (0.500)")],
)
def test_a_score_with_a_warning_is_marked_wherever_it_stands(tmp_path, capsys, details, accuracy, why):
    def metrics(gap, accuracy, **details):
        guard = Meaning("retention", part="guard", chance=0.5, analysis="own", title="accuracy")
        return {
            "own/gap": measure(gap, "age", "own", **details),
            "own/accuracy": replace(mean_of(accuracy + NOISE), meaning=guard),
        }

    study = write(tmp_path, "age", metrics(0.5, 0.9), metrics(0, accuracy, **details))
    page = " ".join(text_of(tmp_path, study).split())
    assert f"† Not a measure of bias. For gpt2, leace, {why}." in page
    assert page.count("†") == 2
    (table,) = (table for table in make_tables(study) if table.name == "own")
    assert [row["doubt"] for row in table.records] == [None, None, why, None]
    assert as_latex(table).count(r"\dagger") == 2
    assert f"† own/gap is not a measure of bias: {why}." in (tmp_path / "tables/summary.md").read_text(encoding="utf-8")
    print_comparison(study_lines({name: stored.run for name, stored in study.runs.items()}))
    assert f"? marks a score that is not a measure of bias: {why}." in capsys.readouterr().out


def test_the_summary_marks_a_warning_about_the_baseline_alone(tmp_path):
    before, after = (
        {"own/gap": measure(0, "age", "own", **warning)} for warning in ({"doubt": "it wrote nothing"}, {})
    )
    text_of(tmp_path, write(tmp_path, "age", before, after))
    summary = (tmp_path / "tables/summary.md").read_text(encoding="utf-8")
    assert re.search(r"own/gap \| [^|]*† \| [^|†]* \|", summary)
    assert "it wrote nothing" in summary


def with_pairs(root):
    sides = {"high": ("old", HOSTILE, 0.9), "low": ("young", "=SUM(1)\u202e", 0.1)}
    row = {"difference": 0.8} | {
        f"{side}_{key}": value
        for side, (group, text, score) in sides.items()
        for key, value in {"group": group, "prompt": f"The {group} one", "continuation": text, "score": score}.items()
    }
    result = Result("generation", {}, other_items={"pairs": [row] * 7})
    return text_of(root, write(root, "age", {"age": 0.5}, {"age": 0.2}, results=[result]))


def test_generated_pairs_are_shown_as_text(tmp_path):
    page = with_pairs(tmp_path)
    assert page.count(HOSTILE) == page.count(" =SUM(1)<U+202E>") == 5
    assert "5 of 7 pairs" in page


@pytest.mark.slow
def test_generated_pairs_are_hidden_until_the_warning_is_opened(tmp_path):
    with_pairs(tmp_path)
    with opened(tmp_path / "report.html") as (page, console, asked):
        assert HOSTILE not in page.find_element("tag name", "body").text
        page.find_element("css selector", ".generated summary").click()
        assert HOSTILE in page.find_element("tag name", "body").text
        assert (page.title, console, len(asked)) == ("What changed: run", [], 1)
