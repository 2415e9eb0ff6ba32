"""Runs that take several real processes: kills, DDP and Hydra's launchers."""

import multiprocessing
import os
import signal
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests.cli.test_runs import QUICK, rows_of
from tests.tiny import save_tiny
from whatchanged import read_results
from whatchanged.cli.main import main
from whatchanged.training import checkpointing
from whatchanged.training.module import StageModule

pytestmark = pytest.mark.slow
STAGES = ("pretrain", "finetune")
BOTH = (*QUICK, "corpus=starter", "fairness=[]", *(f"{stage}.learning_rate=0.01" for stage in STAGES))


def train_until(arguments, stage, step, moment, folder):
    """`train`, in a process that sends itself a signal at one moment."""
    os.chdir(folder)
    original, save, place = StageModule.training_step, torch.save, []

    def watched(module, batch, index):
        place[:] = module.config.key, module.global_step
        if place == [stage, step] and moment != "saving":
            os.kill(os.getpid(), signal.SIGTERM if moment == "term" else signal.SIGKILL)
        return original(module, batch, index)

    def saving(content, file):
        if place == [stage, step] and moment == "saving":
            file.write(b"half of it")
            file.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        save(content, file)

    StageModule.training_step, checkpointing.torch.save = watched, saving
    sys.argv = ["whatchanged", "train", *arguments]
    main()


@pytest.fixture(scope="module")
def processes():
    """New processes, forked from one that has done the slow imports and no work."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["whatchanged.workflows.train", "whatchanged.cli.launch", "tests.tiny"])
    return context


def test_a_run_that_is_killed_again_and_again_ends_bit_identical(command, processes, tiny_folders, tmp_path):
    budget = [f"{stage}.{key}" for stage in STAGES for key in ("steps=8", "checkpoint_every=2", "evaluate_every=3")]
    arguments = [f"model.path={tiny_folders['bert']}", *BOTH, *budget, "metric=perplexity", "logger=csv"]
    arguments += ["trainer.accumulate_grad_batches=2", "finetune.validate_every=2"]
    assert command("train", *arguments, "hydra.run.dir=whole", "paths.stages=other").code == 0

    # Within a step; within a checkpoint's writing; on SIGTERM; and within the writing of the final weights.
    for stage in STAGES:
        for step, moment in ((3, "step"), (3, "saving"), (4, "term"), (7, "saving")):
            given = ([*arguments, "hydra.run.dir=run"], stage, step, moment, tmp_path)
            process = processes.Process(target=train_until, args=given)
            process.start()
            process.join()
            assert process.exitcode == (128 + signal.SIGTERM if moment == "term" else -signal.SIGKILL)
            assert not (tmp_path / "run" / "results.json").exists()
    assert "Resuming fine-tuning at step 6 of 8" in command("train", *arguments, "hydra.run.dir=run").err

    for name in ("model/model.safetensors", "classifier/model.safetensors", "items/toxicity.csv", "curves.csv"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes(), name
    whole, resumed = read_results(tmp_path / "whole"), read_results(tmp_path / "run")
    assert (resumed.metrics, resumed.provenance["training"]) == (whole.metrics, whole.provenance["training"])
    curves = ("pretrain/loss", "finetune/loss", "finetune/validation_loss")
    losses = [
        [(row["step"], name, row[name]) for row in rows for name in curves if row[name]]
        for rows in (rows_of(tmp_path / name / "logs" / "metrics.csv") for name in ("whole", "run"))
    ]
    assert losses[0] == losses[1]
    assert not list((tmp_path / "outputs").rglob("*.partial"))


def test_two_processes_train_as_one(command, tmp_path):
    save_tiny("bert", tmp_path / "bert", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    budget = [f"{stage}.{key}" for stage in STAGES for key in ("steps=4", "checkpoint_every=2", "learning_rate=1e-3")]
    arguments = (
        "-m",
        "model.path=bert",
        *BOTH,
        *budget,
        "metric=perplexity",
        "logger=csv",
        "pretrain.evaluate_every=3",
    )
    folders = []
    for trainer in ("default", "ddp"):
        done = command(
            "train", *arguments, f"trainer={trainer}", "trainer.accelerator=cpu", f"hydra.sweep.dir={trainer}"
        )
        assert done.code == 0, done.message
        assert "Reusing the stage" not in done.err
        folders += (tmp_path / trainer).glob("0-*")
    for key in (f"{stage}/{curve}" for stage in STAGES for curve in ("loss", "tokens")):
        one, two = ([float(row[key]) for row in rows_of(f / "logs" / "metrics.csv") if row[key]] for f in folders)
        assert len(one) == 4
        assert two == pytest.approx(one, abs=1e-5), key
    one, two = (load_file(folder / "classifier" / "model.safetensors") for folder in folders)
    assert torch.cat([(one[name] - two[name]).flatten() for name in one]).abs().mean() < 1e-5
    curves = ([row["metric"] for row in rows_of(folder / "curves.csv")] for folder in folders)
    assert [curve.count("starter/perplexity/value") for curve in curves] == [4, 4]


# A metric that kills its process outright, as a lack of memory does.
FATAL = """
import os, signal
from dataclasses import replace
from whatchanged import Analysis, perplexity

@Analysis.declare("perplexity", version=1, title="Perplexity", needs="tokens", uses=["data"])
def metric(model, *, path=None, column="text", windows=1, batch_size=1, data="auto"):
    inputs = perplexity.prepare(model, windows=windows, data=data)
    return replace(inputs, run=lambda _: os.kill(os.getpid(), signal.SIGKILL)) if windows == 3 else inputs
"""


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_gives_the_sequential_results_and_outlives_a_killed_job(
    command, tiny_folders, tmp_path, monkeypatch, launcher
):
    (tmp_path / "fatal.py").write_text(FATAL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONWARNINGS", "error::UserWarning:multiprocessing.process")  # Hydra's, in a worker
    metric = ("metric=perplexity", "metric.perplexity._target_=fatal.metric")
    arguments = ("-m", f"model.path={tiny_folders['gpt2']}", *QUICK, "pretrain.steps=3", *metric)
    command("train", *arguments, "metric.perplexity.windows=1,2", "hydra.sweep.dir=plain", "paths.stages=other")
    done = command(
        "train", *arguments, "metric.perplexity.windows=3,1,2", f"hydra/launcher={launcher}", "hydra.sweep.dir=sweep"
    )
    assert "1 of 3 jobs failed" in done.message
    assert "untouched" in done.out
    plain, launched = (
        [float(row["value"]) for row in rows_of(tmp_path / n / "results.csv")] for n in ("plain", "sweep")
    )
    assert len(plain) == 4
    assert launched == pytest.approx(plain, rel=1e-5)
    logs = "".join(file.read_text() for file in (tmp_path / "sweep").glob("*/run.log"))
    assert logs.count("Reusing the stage") == 1  # the two jobs need one stage, and one of them trains it
