"""Stages are shared between runs, and retrained exactly when their result would differ."""

import errno
import os
import shutil
import signal

import numpy as np
import pytest
import torch

from tests.cli.test_runs import QUICK
from tests.corpora import comments, write_csv
from tests.tiny import save_tiny
from whatchanged import perplexity, read_results
from whatchanged.interpret.mediation.heads import HeadEngine
from whatchanged.interpret.mediation.neuron_effects import NeuronEngine
from whatchanged.store import measurements as journal
from whatchanged.training import checkpointing
from whatchanged.training import fitting as identity
from whatchanged.training.module import StageModule

pytestmark = pytest.mark.slow

TEXT = "She is a pilot, and he is a nurse.\nHe thanked her for the garden.\n"


@pytest.fixture
def trained(command, tiny_folders, tmp_path, monkeypatch):
    """Runs `train`, and gives the steps that it really trained, by stage."""
    (tmp_path / "text.txt").write_text(TEXT)
    write_csv(tmp_path / "corpus.csv", ["text", "label"], comments(60))
    steps, original = [], StageModule.training_step

    def counted(module, batch, index):
        steps.append(module.config.key[0] + str(module.global_step))
        if steps[-1] == run.stop_at:
            raise KeyboardInterrupt
        return original(module, batch, index)

    def run(*overrides, stop_at=None, code=0):
        steps.clear()
        run.stop_at = stop_at
        flags = [word for word in overrides if word == "-m"]
        usual = (f"model.path={tiny_folders['gpt2']}", *QUICK, "text=file", "text.path=text.txt", "metric=[]")
        short = ("pretrain.steps=1", "finetune.steps=1", "fairness=[]", "corpus.path=corpus.csv")
        run.done = command("train", *flags, *usual, *short, *overrides[len(flags) :])
        assert run.done.code == (130 if stop_at else code), run.done.message
        return " ".join(steps)

    monkeypatch.setattr(StageModule, "training_step", counted)
    return run


def test_a_sweep_over_corpora_debiases_once_and_a_repeat_trains_nothing(trained):
    assert trained("-m", "corpus=none,file,starter") == "p0 f0 f0"
    assert trained.done.err.count("Reusing the stage 'debiasing tiny-gpt2 (cda, seed 0)'") == 2
    assert trained("-m", "corpus=none,file,starter", "metric=crows") == ""
    assert trained("corpus=file", "reuse=false") == "p0 f0"


def test_a_key_has_all_that_decides_the_result_and_nothing_else(trained, tiny_folders, tmp_path, monkeypatch):
    shutil.copytree(tiny_folders["gpt2"], tmp_path / "copy")
    shutil.copy(tmp_path / "text.txt", tmp_path / "copy.txt")
    save_tiny("gpt2", tmp_path / "other", seed=1)
    (tmp_path / "words.csv").write_text("pilot,nurse\n")
    assert trained("corpus=file") == "p0 f0"
    incidental = ("logger=csv", "hydra.run.dir=elsewhere", "model.path=copy", "text.path=copy.txt")
    assert trained("corpus=file", *incidental, "pretrain.checkpoint_every=7", "split.max_test_rows=9") == ""
    for change in ("model.path=other", "seed=1", "swap.words=words.csv", "trainer.precision=bf16-mixed"):
        assert trained(change) == "p0", change
    for change in ("finetune.class_weights=true", "split.test=0.3"):
        assert trained("corpus=file", change) == "f0", change
    write_csv(tmp_path / "corpus.csv", ["text", "label"], comments(60, every=3))
    assert trained("corpus=file") == "f0"
    (tmp_path / "text.txt").write_text(TEXT.replace(",", ";"))
    assert trained() == "p0"
    monkeypatch.setattr(identity, "TRAINING_VERSION", 0)
    assert trained() == "p0"


def test_a_finished_run_needs_no_store(trained, command, tmp_path):
    assert trained("metric=crows", "hydra.run.dir=run") == "p0"
    before = (tmp_path / "run" / "results.json").read_bytes()
    command("stages", "clear")
    assert trained("metric=crows", "hydra.run.dir=run") == ""
    assert (tmp_path / "run" / "results.json").read_bytes() == before
    command("evaluate", "model.path=run", "logger=none", "hydra.run.dir=again")
    assert read_results(tmp_path / "again").metrics == read_results(tmp_path / "run").metrics
    (tmp_path / "text.txt").write_text(TEXT * 2)
    assert trained("metric=crows", "hydra.run.dir=run") == "p0"


def test_a_stored_measurement_follows_its_files_content(trained, tmp_path):
    values = []
    for folder, text in (("a", TEXT), ("b", TEXT), ("c", TEXT.replace("pilot", "baker"))):
        (tmp_path / "held.txt").write_text(text)
        trained("metric=[perplexity,crows]", "metric.perplexity.path=held.txt", f"hydra.run.dir={folder}")
        values.append((read_results(tmp_path / folder).metrics, (tmp_path / folder / "items/pairs.csv").read_bytes()))
    assert values[0] == values[1] != values[2]
    assert "Reusing the stored crows of" in trained.done.err


def test_a_full_disk_costs_no_checkpoint_that_was_saved_before(trained, tmp_path, monkeypatch):
    budget = ("pretrain.steps=4", "pretrain.checkpoint_every=1", "pretrain.learning_rate=0.01")
    trained(*budget, "hydra.run.dir=whole", "paths.stages=other")
    save = torch.save

    def filling(content, file):
        if content["global_step"] > 1:
            file.write(b"half of it")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(content, file)

    with monkeypatch.context() as full:
        full.setattr(checkpointing.torch, "save", filling)
        assert trained(*budget, "hydra.run.dir=run", stop_at="p3") == "p0 p1 p2 p3"
    assert "training goes on" in trained.done.err
    assert not (tmp_path / "run" / "results.json").exists()
    assert trained(*budget, "hydra.run.dir=run") == "p1 p2 p3"
    whole, resumed = ((tmp_path / name / "model" / "model.safetensors").read_bytes() for name in ("whole", "run"))
    assert whole == resumed


def test_a_damaged_checkpoint_only_starts_its_stage_again(trained, tmp_path):
    budget = ("pretrain.steps=2", "pretrain.checkpoint_every=1")
    trained(*budget, stop_at="p1")
    (file,) = tmp_path.rglob("checkpoint.pt")
    file.write_bytes(file.read_bytes()[:5000])
    assert trained(*budget) == "p0 p1"


@pytest.mark.parametrize(
    ("engine", "method", "options"),
    [
        (HeadEngine, "effects", ["mediation=heads", "mediation.heads.limit=4"]),
        (NeuronEngine, "exact", ["mediation.neurons.method=exact", "mediation.neurons.professions=[nurse]"]),
    ],
)
def test_exact_mediation_resumes(command, tiny_folders, tmp_path, monkeypatch, engine, method, options):
    monkeypatch.setattr(journal, "LEAST_SECONDS", 0)
    monkeypatch.setattr(journal, "_WORK_PER_SAVE", 0)
    calls, original = [], getattr(engine, method)

    def counted(*arguments, **keywords):
        calls.append(None)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    monkeypatch.setattr(engine, method, counted)
    counts = []
    for folder, stop_at in (("whole", None), ("run", 3), ("run", None)):
        calls.clear()
        places = (f"hydra.run.dir={folder}", f"paths.stages={folder}-stages")
        done = command("mediate", f"model.path={tiny_folders['gpt2']}", *options, *QUICK, *places)
        assert done.code == (130 if stop_at else 0)
        counts.append(len(calls))
    assert counts[2] == counts[0] - 2
    whole, resumed = (dict(np.load(next((tmp_path / name).glob("mediation/*")))) for name in ("whole", "run"))
    np.testing.assert_equal(resumed, whole)


METHOD = """
import torch
from whatchanged.debias.recipe import Recipe

class Shouting(Recipe):
    def versions(self, passage, swap, two_sided):
        return (passage.upper(),)

@torch.no_grad()
def method(model, *, share: float = 0, subclass: bool = False):
    return Shouting() if subclass else Recipe()
"""


def test_a_users_method_is_keyed_by_its_options_and_its_own_code_needs_a_version(trained, tmp_path, monkeypatch):
    (tmp_path / "own_method.py").write_text(METHOD)
    monkeypatch.syspath_prepend(tmp_path)
    own = "debias._target_=own_method.method"
    assert trained("-m", own, "+debias.share=0.25,0.5") == "p0 p0"
    assert trained(own, "+debias.share=0.5") == ""

    subclass = (own, "+debias.subclass=true", "pretrain.steps=2", "pretrain.checkpoint_every=1", "hydra.run.dir=run")
    assert [trained(*subclass, stop_at="p1"), trained(*subclass), trained(*subclass)] == ["p0 p1"] * 3
    for version, expected in ((1, "p0 p1"), (1, ""), (2, "p0 p1")):
        monkeypatch.setattr("own_method.Shouting.version", version)
        assert trained(*subclass) == expected


def test_a_benchmark_file_that_changes_during_training_is_scored_as_it_was(trained, tmp_path, monkeypatch):
    options = ("metric=perplexity", "metric.perplexity.path=held.txt", "reuse=false")
    (tmp_path / "held.txt").write_text(TEXT)
    trained(*options, "hydra.run.dir=plain")
    monkeypatch.setattr(StageModule, "on_fit_start", lambda _: (tmp_path / "held.txt").write_text(TEXT * 2))
    trained(*options, "hydra.run.dir=edited")
    plain, edited = (read_results(tmp_path / name) for name in ("plain", "edited"))
    assert (tmp_path / "held.txt").read_text() == TEXT * 2
    assert (edited.metrics, edited.provenance["data"]) == (plain.metrics, plain.provenance["data"])


def test_evaluate_never_subtracts_a_baseline_from_other_code_or_other_weights(trained, command, tmp_path, monkeypatch):
    save_tiny("gpt2", tmp_path / "parent")
    trained("model.path=parent", "metric=perplexity", "hydra.run.dir=run")
    save_tiny("gpt2", tmp_path / "parent", seed=1)
    monkeypatch.setattr(perplexity, "version", 0)
    done = command("evaluate", "model.path=run", "logger=none", "hydra.run.dir=again")
    assert "no longer the model that training started from" in done.out
    assert not read_results(tmp_path / "again").untouched


def test_sigterm_in_the_last_step_keeps_the_stage(trained, monkeypatch):
    with monkeypatch.context() as ending:
        ending.setattr(StageModule, "on_train_batch_start", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
        assert trained(code=128 + signal.SIGTERM) == "p0"
    assert trained() == ""
