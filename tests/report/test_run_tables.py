import csv
from dataclasses import replace

import pytest

from whatchanged.report.run_tables import print_comparison, study_lines, write_results_csv
from whatchanged.results import Meaning, Metric, Run, RunLabel

PERPLEXITY = Meaning("cost", primary=True, part="perplexity", analysis="perplexity")
UNTOUCHED = {
    "crows/gender": Metric(57.25, 262, (51.2, 63.1)),
    "perplexity/value": Metric(10.0, 992, meaning=PERPLEXITY),
}


def run(debias, crows=57.25, perplexity=10.0, model="bert", **config):
    metrics = {
        "crows/gender": Metric(crows, 262, (crows - 6, crows + 6)),
        "perplexity/value": Metric(perplexity, 992, meaning=PERPLEXITY),
    }
    return Run(RunLabel("train", model, debias, "none", 0), metrics, {"config": config}, UNTOUCHED)


@pytest.mark.parametrize("asked", [["cda", "dropout"], ["cda", "none", "dropout"]])
def test_the_untouched_model_comes_first_and_once(asked):
    assert [line.run.run.debias for line in study_lines({name: run(name) for name in asked})] == [
        "none",
        "cda",
        "dropout",
    ]


def test_the_csv_has_differences_and_what_tells_runs_apart(tmp_path):
    runs = {"a": run("cda", 55.0, pretrain={"steps": 1}), "b": run("cda", 50.0, pretrain={"steps": 9})}
    write_results_csv(tmp_path / "results.csv", study_lines(runs))
    with (tmp_path / "results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "crows/gender"]
    assert [(row["debias"], row["difference"], row["settings"], row["run"]) for row in rows] == [
        ("none", "0.0", "", ""),
        ("cda", "-2.25", "pretrain.steps=1", "a"),
        ("cda", "-7.25", "pretrain.steps=9", "b"),
    ]


@pytest.mark.parametrize(("perplexity", "flagged"), [(19.9, False), (20.1, True)])
def test_a_collapsed_model_is_flagged(capsys, perplexity, flagged):
    print_comparison(study_lines({"a": run("cda", 50.0, perplexity)}))
    assert ("COLLAPSED" in capsys.readouterr().out) == flagged


def test_names_stay_text_and_figures_whole(capsys):
    print_comparison(study_lines({"a": run("cda", 50.0, model="[/bold]mine")}))
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("[/bold]mine", "50.00", "[44.0, 56.0]", "-7.25"))


def test_a_note_names_its_runs_unless_it_holds_for_all(capsys):
    runs = {"a": replace(run("cda"), notes=["Both.", "One."]), "b": replace(run("dropout"), notes=["Both."])}
    print_comparison(study_lines(runs))
    assert capsys.readouterr().out.splitlines()[-2:] == ["Both.", "One. [a]"]


def test_a_checkpoint_of_unknown_history_is_not_called_untouched(capsys):
    print_comparison(study_lines({"a": replace(run("none"), run=RunLabel("evaluate", "x", "none", "none", 0))}))
    assert "as given" in capsys.readouterr().out


def test_filtered_items_have_no_difference():
    filtered = {"heads/total": Metric(0.2, 57, details={"filter": True})}
    (_, line) = study_lines({"a": replace(run("cda"), metrics=filtered, untouched=filtered)})
    assert line.difference("heads/total") is None
