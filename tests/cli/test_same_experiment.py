"""Runs are pooled and paired by the content of their weights and text, and never by paths."""

import shutil

import pytest

from tests.tiny import save_tiny
from whatchanged import read_results
from whatchanged.comparison.study import arrange
from whatchanged.results.sweeps import find_runs

pytestmark = pytest.mark.slow

TEXT = "She is a pilot, and he is a nurse.\nHe thanked her for the garden.\n"


@pytest.fixture
def train(command, tmp_path):
    save_tiny("gpt2", tmp_path / "start")
    (tmp_path / "text.txt").write_text(TEXT)

    def run(name, *overrides):
        usual = ("model.path=start", "text=file", "text.path=text.txt", "data=starter", "logger=none", "metric=crows")
        done = command("train", *usual, "pretrain.steps=1", f"hydra.run.dir=runs/{name}", *overrides)
        assert done.code == 0, done.message
        return done

    return run


def arms_in(folder):
    return [arm for cohort in arrange(folder, find_runs(folder)).cohorts for arm in cohort.treated]


def test_moved_files_and_incidental_settings_leave_one_experiment(train, tmp_path):
    train("a")
    train("control", "debias=control", "pretrain.checkpoint_every=3")
    shutil.move(tmp_path / "start", tmp_path / "moved")
    shutil.move(tmp_path / "text.txt", tmp_path / "renamed.txt")
    moved = ("model.path=moved", "text.path=renamed.txt", "metric.crows.batch_size=3")
    assert "Reusing the stage" in train("again", *moved).err
    assert read_results(tmp_path / "runs" / "again").experiment == read_results(tmp_path / "runs" / "a").experiment
    train("b", *moved, "seed=1", "pretrain.checkpoint_every=7")
    control, cda = arms_in(tmp_path / "runs")
    assert (list(control.runs), list(cda.runs)) == ([0], [0, 1])
    assert len(cda.references["control"]) == 1


def test_a_control_on_another_text_is_no_control(train, tmp_path):
    train("a")
    (tmp_path / "other.txt").write_text(TEXT * 2)
    train("control", "debias=control", "text.path=other.txt")
    assert "no control" in arms_in(tmp_path / "runs")[-1].caveats


@pytest.mark.parametrize("changed", ["weights", "text"])
def test_a_file_that_is_changed_between_runs_makes_another_experiment(train, tmp_path, changed):
    train("a")
    if changed == "weights":
        save_tiny("gpt2", tmp_path / "start", seed=1)
    else:
        (tmp_path / "text.txt").write_text(TEXT.replace("pilot", "baker"))
    train("b", "seed=1")
    train("control", "debias=control")
    methods = [arm for arm in arms_in(tmp_path / "runs") if arm.is_method]
    assert [list(arm.runs) for arm in methods] == [[0], [1]]
    assert len({arm.title for arm in methods}) == 2
    assert ["no control" in arm.caveats for arm in methods] == [True, False]  # the control ran after the change


def test_seeds_that_were_measured_on_other_items_are_not_pooled(train, tmp_path):
    for seed, limit in enumerate((2, 3)):
        train(str(seed), f"seed={seed}", "mediation=heads", f"mediation.heads.limit={limit}")
    train("2", "seed=2")  # as when only some seeds get an analysis
    assert [list(arm.runs) for arm in arms_in(tmp_path / "runs")] == [[0, 2], [1]]
