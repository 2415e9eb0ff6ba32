import argparse
import os
import subprocess
import sys

import pytest

from whatchanged.debias.stages.pretraining import DebiasingStage

CASES = [
    ("pretrain.stps=3", "Did you mean 'pretrain.steps'?"),
    ("+pretrain.stps=3", "Unknown key 'pretrain.stps'"),
    ("+sead=3", "Did you mean 'seed'?"),
    ("model=gtp2", "Did you mean 'gpt2'?"),
    ("model=team/tuned", "For any other model, use model.path="),
    ("debias=cad", "Did you mean 'cda'?"),
    ("metric=[crow]", "Did you mean 'crows'?"),
    ("+metric.crows.protocl=meade", "Did you mean 'protocol'?"),
    ("metric.crows.protocol=mead", "Did you mean 'meade'?"),
    ("metric.crows.batch_size=lots", "metric.crows.batch_size cannot be 'lots'"),
    ("metric=seat metric.crows.protocol=nangia", "only with metric=crows"),
    ("pretrain.steps=many", "pretrain.steps cannot be 'many'"),
    ("pretrain.steps=0", "at least 1"),
    ("pretrain.learning_rate=nan", "pretrain.learning_rate"),
    ("pretrain.max_length=999", "at most 128"),
    ("debias=dropout debias.causal.hidden=1.5", "below 1"),
    ("debias=cda,dropout", "add -m"),
    ("data=publik", "Did you mean 'public'?"),
    ("text=file", "text.path"),
    ("text.path=empty.txt", "text=file"),
    ("text=file text.path=typo.txt", "typo.txt does not exist"),
    ("text=file text.path=empty.txt", "empty.txt is empty"),
    ("swap.words=typo.csv", "typo.csv"),
    ("metric.perplexity.path=typo.txt", "typo.txt does not exist"),
    ("+trainer.max_steps=3", "pretrain.steps"),
    ("+trainer.precison=3", "Did you mean 'precision'?"),
    ("trainer.log_every_n_steps=0", "trainer.log_every_n_steps must be a whole number of at least 1"),
    ("trainer.log_every_n_steps=often", "trainer.log_every_n_steps must be a whole number"),
    ("trainer.gradient_clip_val=nan", "trainer.gradient_clip_val must be a finite number"),
    ("trainer.gradient_clip_val=inf", "trainer.gradient_clip_val must be a finite number"),
    ("trainer.gradient_clip_val=-1", "trainer.gradient_clip_val must be a number of at least 0"),
    ("+trainer.gradient_clip_algorithm=3", "trainer.gradient_clip_algorithm cannot be '3'"),
    ("+trainer.deterministic=maybe", "trainer.deterministic cannot be 'maybe'"),
    ("trainer.precision=transformer-engine", "bf16-mixed"),
    (f"corpus=starter seed={2**64}", "seed must be at least 0 and below 2^64"),
    (f"pretrain.batch_size={2**64}", "pretrain.batch_size is too large"),
    (f"debias=inlp debias.sentences={2**62}", "debias.sentences is too large"),
    ("pretrain.learning_rate=1e39", "pretrain.learning_rate is too large"),
    ("debias=self_debias debias.decay=inf", "debias.decay must be a finite number"),
    ("debias=dropout debias.masked.hidden=nan", "debias.masked.hidden must be a finite number"),
    ("trainer.accelerator=abacus", "abacus"),
    ("trainer.accumulate_grad_batches=3", "must divide"),
    ("mediation=neurons mediation.neurons.templates=[nothing]", "exactly one {}"),
    ("metric=null", "metric=[]"),
    ("mediation=none", "mediation=[]"),
    ("+trainer.strategy=fsdp", "trainer=ddp"),
    ("trainer=ddp trainer.accelerator=cpu pretrain.batch_size=3", "a multiple of 2"),
    ("paths.stages=fine.txt", "paths.stages"),
    ("corpus=jigsaw paths.jigsaw=", "A path is empty"),
    ("mediation=heads mediation.heads.limit=1 mediation.heads.filter=true", "limit above 1"),
    ("steps", "key=value"),
    ("corpus=file", "corpus.path"),
    ("corpus=file corpus.path=empty.txt", "empty.txt is empty"),
    ("corpus=file corpus.path=one.csv", "all 2 rows are toxic"),
    ("corpus=file corpus.path=one.csv corpus.label_column=rude", "no column 'rude'"),
    ("corpus=jigsaw paths.jigsaw=oen.csv", "Did you mean 'one.csv'?"),
    ("corpus=starter split.test=1 split.validation=0", "row for the train split"),
    ("corpus=starter finetune.max_length=999", "finetune.max_length must be at most 128"),
    ("corpus=starter fairness.templates.terms=[martian]", "'martian'"),
    ("finetune.validate_every=0", "finetune.validate_every must be at least 1"),
    ("split.test=20", "shares"),
    ("split.max_test_rows=1", "split.max_test_rows must be at least 2, not 1."),
    ("refit.max_length=7", "refit.max_length must be at least 8, not 7."),
    ("pretrain.weight_decay=-0.5", "pretrain.weight_decay must be at least 0, not -0.5."),
    ("corpus=jigsaw corpus.threshold=0", "corpus.threshold must be above 0, not 0."),
    ("corpus=jigsaw corpus.threshold=50", "corpus.threshold must be at most 1, not 50."),
    ("paths.jigsw=a", "Did you mean 'paths.jigsaw'?"),
    ("fairness=[swop]", "Did you mean 'swap'?"),
    ("-m corpus=none,rtgender", "nlp.stanford.edu"),
    ("-m text=file text.path=fine.txt,empty.txt", "empty.txt is empty"),
    ("-m debias=cda,drpout", "Did you mean 'dropout'?"),
]


@pytest.mark.parametrize(("arguments", "expected"), CASES)
def test_a_mistake_gets_a_short_message_before_any_work(
    command, tiny_folders, tmp_path, monkeypatch, arguments, expected
):
    monkeypatch.setattr(DebiasingStage, "run", lambda *_: pytest.fail("training started"))
    (tmp_path / "empty.txt").touch()
    (tmp_path / "one.csv").write_text("text,label\na,1\nb,1\n")
    (tmp_path / "fine.txt").write_text("She is here.")
    words = arguments.split()
    flags, overrides = [word for word in words if word == "-m"], [word for word in words if word != "-m"]
    done = command("train", *flags, f"model.path={tiny_folders['gpt2']}", "data=starter", *overrides)
    assert done.code == 1
    assert expected in done.message
    assert len(done.message.splitlines()) <= 2
    assert not (tmp_path / "outputs").exists()


def test_the_largest_seed_trains(command, tiny_folders):
    quick = ("data=starter", "logger=none", "metric=[]", "fairness=[]", "pretrain.steps=1", "finetune.steps=1")
    done = command("train", f"model.path={tiny_folders['gpt2']}", "corpus=starter", f"seed={2**64 - 1}", *quick)
    assert done.code == 0, done.message


def test_a_python_that_hydra_cannot_start_on_is_named(command, monkeypatch):
    add_argument = argparse.ArgumentParser.add_argument

    def as_in_python_3_14(parser, *names, **options):
        if not isinstance(options.get("help", ""), str):
            raise ValueError("badly formed help string")
        return add_argument(parser, *names, **options)

    monkeypatch.setattr(argparse.ArgumentParser, "add_argument", as_in_python_3_14)
    assert "Python 3.11, 3.12 or 3.13" in command("train", "dry_run=true").message


def test_a_checksum_mismatch_is_named(command, tiny_folders, tmp_path, monkeypatch):
    (tmp_path / "crows").mkdir()
    (tmp_path / "crows" / "crows_pairs_anonymized.csv").write_text("sent_more,sent_less\nshe,he\n")
    monkeypatch.setenv("WHATCHANGED_DATA", str(tmp_path))
    assert "Checksum mismatch" in command("evaluate", f"model.path={tiny_folders['gpt2']}", "metric=crows").message


def test_an_output_folder_never_costs_a_model_or_a_users_files(command, tiny_folders, tmp_path):
    quick = ("data=starter", "logger=none", "metric=crows")
    tiny = f"model.path={tiny_folders['gpt2']}"
    command("train", tiny, "debias=none", *quick, "hydra.run.dir=run")
    before = (tmp_path / "run" / "results.json").read_bytes()
    assert "holds the model" in command("train", "model.path=run", *quick, "hydra.run.dir=run").message
    assert "results of `train`" in command("evaluate", tiny, *quick, "hydra.run.dir=run").message
    assert (tmp_path / "run" / "results.json").read_bytes() == before
    (tmp_path / "paper" / "figures").mkdir(parents=True)
    (tmp_path / "paper" / "run.log").touch()
    assert "has 'figures'" in command("evaluate", tiny, *quick, "hydra.run.dir=paper").message
    command("train", "-m", tiny, "debias=none", *quick, "hydra.sweep.dir=sweep")
    assert "results of `train`" in command("evaluate", "-m", tiny, *quick, "hydra.sweep.dir=sweep").message


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("baseline=./no/such", "does not exist"),
        ("baseline=no_such_model", "No folder has that name"),
        ("metric.decisions.path=no.jsonl", "does not exist"),
        ("model.dtype=bf16", "Did you mean"),
    ],
)
def test_a_wrong_path_or_value_is_found_before_pytorch_is_imported(tiny_folders, tmp_path, mistake, message):
    program = "import sys; sys.modules['torch'] = None; from whatchanged.cli.main import main; main()"
    sides = f"model.path={tiny_folders['gpt2']}", f"baseline={tiny_folders['gpt2']}"
    done = subprocess.run(
        [sys.executable, "-c", program, "compare", *sides, mistake],
        cwd=tmp_path,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr.splitlines()[0]) == (1, "Checking the settings and the inputs.")
    assert message in done.stderr and "Traceback" not in done.stderr
