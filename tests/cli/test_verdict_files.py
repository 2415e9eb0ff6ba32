"""One verdict, wherever it is shown, and the runs that feed it."""

import json
import tarfile

import pytest

from tests.cli.test_runs import SHORT, rows_of
from tests.released.test_stored_files_open import ARCHIVES
from whatchanged import compare, load_model, read_results

pytestmark = pytest.mark.slow


def verdict_in(folder):
    return json.loads((folder / "comparison" / "verdict.json").read_bytes())


def test_the_file_the_console_the_report_and_python_agree(command, tiny_folders, tmp_path):
    start = tiny_folders["gpt2"]
    done = command("train", f"model.path={start}", *SHORT, "pretrain.learning_rate=1", "hydra.run.dir=run")
    assert done.code == 0, done.message
    stored = verdict_in(tmp_path / "run")
    assert list(stored) == ["format_version", "verdict", "gate", "axes", "reasons", "not_checked", "notes"]
    assert (stored["verdict"], stored["axes"]) == ("damaged", {"gender": "damaged"})
    assert f"cda: damaged. {' '.join(stored['reasons'])}" in done.out
    assert stored["reasons"][0] in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert [row["verdict"] for row in rows_of(tmp_path / "run" / "tables" / "verdicts.csv")] == ["damaged"]
    found = compare(load_model(tmp_path / "run"), load_model(start), data="starter", side_effects=False)
    assert (found.verdict, found.axes, found.reasons) == (stored["verdict"], stored["axes"], stored["reasons"])
    assert command("evaluate", "model.path=run", "logger=none", "hydra.run.dir=again").code == 0
    assert verdict_in(tmp_path / "again") == stored


def test_a_refitted_head_scores_every_side_and_is_scored_again(command, tiny_folders, tmp_path):
    tuned = ("debias=none", "corpus=starter", "fairness=[]", "finetune.steps=2", "refit_head=true", "refit.steps=3")
    done = command("train", f"model.path={tiny_folders['bert']}", *SHORT, *tuned, "hydra.run.dir=run")
    assert done.code == 0, done.message
    run = read_results(tmp_path / "run")
    of_head = {name for name in run.untouched if not name.startswith(("refit/", "starter/association"))}
    for side in (run.metrics, run.untouched):
        assert {name.removeprefix("refit/") for name in side if name.startswith("refit/")} == of_head
        assert side["refit/starter/perplexity/value"].value < side["starter/perplexity/value"].value
    assert "Both sides are judged under a refitted head." in verdict_in(tmp_path / "run")["reasons"]
    assert (tmp_path / "run" / "tables" / "refit_table4.csv").is_file()
    assert command("evaluate", "model.path=run", "logger=none", "hydra.run.dir=again").code == 0
    assert read_results(tmp_path / "again").metrics == run.metrics
    against = (f"baseline={tiny_folders['bert']}", "mediation=[]", "weight_swap=false", "data=starter", *tuned[-2:])
    assert command("mediate", "model.path=run", *against, "logger=none", "hydra.run.dir=pair").code == 0
    assert read_results(tmp_path / "pair").untouched == run.untouched


def test_a_run_of_the_first_release_is_not_tested_and_keeps_its_frame(command, tmp_path):
    with tarfile.open(ARCHIVES[0]) as archive:
        archive.extractall(tmp_path, filter="data")
    assert "Not tested: cda on gpt2 and leace on gpt2" in command("report", "sweep").out
    assert {row["verdict"] for row in rows_of(tmp_path / "sweep" / "tables" / "verdicts.csv")} == {"not tested"}
    for frame, given in {"vig": (), "sentence": ("metric.total_effect.frame=sentence",)}.items():
        done = command(
            "evaluate", "model.path=sweep/0-gpt2-cda-seed0", *given, "logger=none", f"hydra.run.dir=both/{frame}"
        )
        assert done.code == 0, done.message
        assert read_results(tmp_path / "both" / frame).metrics["starter/total_effect/mean"].details["frame"] == frame
    assert command("report", "both").code == 0
    means = [row for row in rows_of(tmp_path / "both" / "tables" / "table4.csv") if row["metric"].endswith("/mean")]
    assert [row["seeds"] for row in means] == ["1", "1"]


def test_a_users_fairness_metric_is_in_a_table_and_evaluate_names_what_it_drops(
    command, tiny_folders, tmp_path, monkeypatch
):
    (tmp_path / "own_fairness.py").write_text(
        "import numpy as np\n"
        "from whatchanged import Analysis, Inputs, Result\n"
        "from whatchanged.stats import mean_of\n"
        "@Analysis.declare('mine', version=1, title='Mine', needs='classifier')\n"
        "def mine():\n"
        "    return Inputs(lambda predictor: Result('mine', {'fairness/mine': mean_of(np.arange(5.0))}))\n"
    )
    (tmp_path / "conf" / "fairness").mkdir(parents=True)
    (tmp_path / "conf" / "fairness" / "mine.yaml").write_text("# @package fairness.mine\n_target_: own_fairness.mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    tuned = ("debias=none", "corpus=starter", "fairness=mine", "metric=[]", "finetune.steps=1", "hydra.run.dir=run")
    done = command("train", "--config-dir", "conf", f"model.path={tiny_folders['bert']}", *SHORT, *tuned)
    assert done.code == 0, done.message
    assert [row["metric"] for row in rows_of(tmp_path / "run" / "tables" / "fairness.csv")] == ["fairness/mine"]
    assert "fairness 'mine' is not scored again" in command("evaluate", "model.path=run", "logger=none").out
