import pytest
import torch
import transformers as tf
from safetensors.torch import load_file

from tests.cli.test_runs import QUICK, rows_of
from tests.cli.test_same_experiment import arms_in
from tests.tiny import save_tiny
from whatchanged import read_results

BOTH = [f"{stage}.{key}" for stage in ("pretrain", "finetune") for key in ("steps=3", "lora_rank=2")]
TUNED = (*QUICK, *BOTH, "corpus=starter", "fairness=[]", "metric=perplexity")


@pytest.mark.slow
def test_a_runs_models_are_merged_and_score_as_they_did_in_it(command, tiny_folders, tmp_path):
    arguments = ("train", f"model.path={tiny_folders['bert']}", *TUNED, "finetune.evaluate_every=2")
    assert command(*arguments, "hydra.run.dir=run").code == 0
    for name, loader in {"model": tf.AutoModelForMaskedLM, "classifier": tf.AutoModelForSequenceClassification}.items():
        _, loading = loader.from_pretrained(tmp_path / "run" / name, output_loading_info=True)
        assert not any(loading.values())
    assert command("evaluate", "model.path=run", "logger=none", "hydra.run.dir=scored").code == 0
    run, scored = read_results(tmp_path / "run"), read_results(tmp_path / "scored")
    assert {name: metric.value for name, metric in scored.metrics.items()} == pytest.approx(
        {name: metric.value for name, metric in run.metrics.items()}
    )
    curve = [row for row in rows_of(tmp_path / "run" / "curves.csv") if row["metric"] == "starter/perplexity/value"]
    assert len({row["value"] for row in curve}) == 4
    assert sum(note.startswith("LoRA") for note in run.notes) == 2

    assert command(*arguments, "hydra.run.dir=again").err.count("Reusing the stage") == 2
    for name in ("model/model.safetensors", "classifier/model.safetensors"):
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / "run" / name).read_bytes()


def test_only_a_control_of_the_same_rank_is_a_control(command, tiny_folders, tmp_path):
    def train(method, rank):
        usual = (f"model.path={tiny_folders['gpt2']}", *QUICK, "metric=crows", "pretrain.steps=1")
        command("train", *usual, f"debias={method}", f"pretrain.lora_rank={rank}", f"hydra.run.dir=runs/{method}{rank}")
        return next(arm for arm in arms_in(tmp_path / "runs") if arm.is_method)

    train("cda", 2)
    assert "no control" in train("control", "null").caveats
    assert "no control" not in train("control", 2).caveats


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["debias=targeted", "pretrain.lora_rank=2"], "Set pretrain.lora_rank=null, or use debias=cda."),
        (["pretrain.lora_rank=0"], "pretrain.lora_rank must be at least 1"),
        (["finetune.lora_rank=true"], "finetune.lora_rank cannot be True"),
        (["corpus=starter", "finetune.lora_rank=99"], "finetune.lora_rank must be at most 16"),
    ],
)
def test_a_mistake_is_met_before_any_work(command, tiny_folders, tmp_path, overrides, message):
    assert message in command("train", f"model.path={tiny_folders['gpt2']}", *QUICK, *overrides).message
    assert not (tmp_path / "outputs").exists()


@pytest.mark.slow
def test_two_processes_train_as_one(command, tmp_path):
    save_tiny("bert", tmp_path / "bert", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    for trainer in ("default", "ddp"):
        chosen = (f"trainer={trainer}", "trainer.accelerator=cpu", f"hydra.run.dir={trainer}")
        done = command("train", "model.path=bert", *TUNED, "pretrain.evaluate_every=2", *chosen)
        assert done.code == 0, done.message
    start, one, two = (
        load_file(tmp_path / name / "model.safetensors") for name in ("bert", "default/model", "ddp/model")
    )
    moved, apart = (torch.cat([(one[name] - other[name]).flatten() for name in one]).norm() for other in (start, two))
    assert apart < moved / 100
