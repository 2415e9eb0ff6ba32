from dataclasses import replace

import pytest
import torch

from tests.cli.test_runs import QUICK
from tests.report.studies import study_in, write_run
from tests.training.setups import flat
from whatchanged import load_model, read_results
from whatchanged.report.findings import find
from whatchanged.results import write_results
from whatchanged.results.experiment import Experiment

SHORT = (*QUICK, "pretrain.steps=1", "pretrain.batch_size=2", "pretrain.learning_rate=0.001")


def test_only_its_own_control_lets_the_report_say_yes(tmp_path):
    def summary_after(debias, pretraining, **planted):
        for seed in range(3):
            run = read_results(folder := write_run(tmp_path, debias, seed=seed, **planted))
            write_results(folder, replace(run, experiment=Experiment("gpt2", debias, pretraining)))
        return find(study_in(tmp_path)).summary

    summary_after("neutralize", "its own", gap=0.4)
    assert "With no control" in summary_after("control", "that of CDA")
    assert summary_after("neutralize_control", "its own").startswith("Yes.")


@pytest.mark.slow
def test_a_sweep_pairs_each_method_with_its_control_and_goes_on_to_fine_tuning(command, tiny_folders, tmp_path):
    arms = (
        "debias=control,cda,neutralize_control,neutralize",
        "corpus=none,starter",
        "finetune.steps=1",
        "fairness=[]",
    )
    model = f"model.path={tiny_folders['distilbert']}"
    done = command("train", "-m", model, *arms, *SHORT, "metric=crows", "hydra.sweep.dir=all")
    assert done.code == 0, done.message
    assert (done.out + done.err).count("Reusing the stage 'debiasing") == 4
    controls = {
        arm.treatment: [(each.run.run.debias, each.run.run.corpus) for each in arm.references["control"]]
        for arm in study_in(tmp_path / "all").arms
        if "control" in arm.references
    }
    assert controls == {
        "cda": [("control", "none")],
        "cda + starter": [("control", "starter")],
        "neutralize": [("neutralize_control", "none")],
        "neutralize + starter": [("neutralize_control", "starter")],
    }


@pytest.mark.slow
def test_two_processes_train_as_one_does(command, tiny_folders, tmp_path):
    for trainer in ("default", "ddp"):
        options = (f"trainer={trainer}", "debias=neutralize", "metric=[]", f"hydra.run.dir={trainer}")
        done = command("train", f"model.path={tiny_folders['llama']}", *options, *SHORT)
        assert done.code == 0, done.message
    start, one, two = (
        flat(load_model(each)) for each in (tiny_folders["llama"], tmp_path / "default", tmp_path / "ddp")
    )
    assert torch.dist(one, two) < 0.01 * torch.dist(one, start)


def test_a_dry_run_counts_its_tokens(command):
    done = command("train", "debias=neutralize_control", "debias.step_factor=3", "dry_run=true")
    assert "Debiasing: 139,200 tokens" in done.out


def test_the_error_for_an_option_in_a_sweep_of_method_and_control_gives_a_mend_that_works(command):
    sweep = ("train", "-m", "debias=neutralize,neutralize_control", "dry_run=true")
    assert "write ++debias.weights=" in command(*sweep, "debias.weights=all").message
    done = command(*sweep, "++debias.weights=all")
    assert done.code == 0, done.message
