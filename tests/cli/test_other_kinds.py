"""The commands on classifiers and embedding models, and fine-tuning for tasks other than toxicity."""

import json
import re
import shutil

import pytest
import torch
import transformers as tf
from peft import LoraConfig, get_peft_model
from sklearn import metrics

from tests.cli.test_runs import QUICK, rows_of
from tests.corpora import write_csv
from tests.data.corpora.test_tasks import glue_files
from tests.models.embedding.test_embedder import save_embedder
from tests.models.test_classifier import save_classifier
from whatchanged import read_results
from whatchanged.models.classifier import Predictor, open_classifier
from whatchanged.models.loading.checkpoints import find_checkpoint

AGE = ("axis=age", "side_effects=false", *QUICK)
TOPICS = {"<b>art": "painted", "=sport": "ran", "music": "sang"}


def verdict_in(folder):
    return json.loads((folder / "comparison" / "verdict.json").read_bytes())


@pytest.fixture
def topics(tmp_path):
    rows = [
        (f"{who} {verb} on day {day}", topic)
        for day in range(20)
        for who in ("He", "She")
        for topic, verb in TOPICS.items()
    ]
    write_csv(tmp_path / "topics.csv", ["text", "label"], rows)
    return "corpus=file", "corpus.path=topics.csv"


def test_two_classifiers_that_number_their_labels_otherwise(command, tiny_folders, tmp_path, topics):
    model = save_classifier(tiny_folders["bert"], tmp_path / "before", id2label=dict(enumerate(TOPICS)))
    for weight in model.classifier.parameters():
        weight.data = weight.data.flip(0)
    model.config.id2label = dict(enumerate(reversed(TOPICS)))
    model.save_pretrained(tmp_path / "after")  # with no tokenizer, so it takes the baseline's
    sides = "model.path=after", "baseline=before"
    done = command("compare", *sides, *topics, *AGE, "hydra.run.dir=run")
    assert done.code == 0, done.message
    rows = rows_of(tmp_path / "run" / "comparison" / "metrics.csv")
    assert {"classifier/accuracy", "classifier/age/old/ages/music/gap"} < {row["metric"] for row in rows}
    assert all(abs(float(row["difference"])) < 1e-4 for row in rows)
    assert "<b>art" not in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert command("evaluate", "model.path=before", *topics, *AGE, "hydra.run.dir=alone").code == 0
    assert read_results(tmp_path / "alone").metrics == read_results(tmp_path / "run").untouched

    for arguments, message in [
        ((sides[0], f"baseline={tiny_folders['bert']}"), "classifier .*cannot be compared with the language model"),
        ((*sides, "metric=crows"), "which crows needs.*model.parent"),
        ((f"model.path={tiny_folders['bert']}", f"baseline={tiny_folders['bert']}", *topics), "is for classifiers"),
    ]:
        assert re.search(message, command("compare", *arguments, *QUICK).message)


@pytest.mark.parametrize("named", [False, True])
def test_an_adapter_brings_its_own_number_of_classes(tiny_folders, tmp_path, named):
    base = tf.AutoModelForSequenceClassification.from_pretrained(tiny_folders["bert"], id2label=dict(enumerate("abc")))
    model = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", init_lora_weights=False, modules_to_save=["pooler"]))
    model.eval().save_pretrained(tmp_path)
    if named:
        base.config.save_pretrained(tmp_path)
    classifier = open_classifier(find_checkpoint(tmp_path), torch.device("cpu"))
    assert classifier.labels == (tuple("abc") if named else ("LABEL_0", "LABEL_1", "LABEL_2"))
    expected = model(torch.tensor(classifier.encode(["She left."]))).logits.softmax(-1).logit().detach().numpy()
    assert Predictor.of(classifier).log_odds(["She left."]) == pytest.approx(expected, abs=1e-4)
    far = classifier.log_odds(torch.tensor([[90.0, 0, -5]], dtype=torch.float64))  # whose probability rounds to 1
    assert far[0].tolist() == pytest.approx([90, -90, -95], abs=0.01)


def test_embedding_models_are_compared_and_get_seat(command, tmp_path):
    for seed, name in enumerate(["before", "after"]):
        save_embedder(tmp_path / name, {"pooling_mode": "cls"}, seed=seed)
    done = command("compare", "model.path=after", "baseline=before", "gate=true", *AGE, "hydra.run.dir=run")
    assert done.code == 3, done.message
    assert {name.partition("/")[0] for name in read_results(tmp_path / "run").metrics} == {"similarity", "retrieval"}
    assert not any("Chat" in sentence for sentence in verdict_in(tmp_path / "run")["not_checked"])
    assert command("evaluate", "model.path=after", "metric=seat", *QUICK, "hydra.run.dir=seat").code == 0
    assert "starter/association/mean_abs" in read_results(tmp_path / "seat").metrics


def test_a_study_of_several_classes_judges_the_classifier(command, tiny_folders, tmp_path, topics):
    short = ("pretrain.steps=1", "finetune.steps=25", "finetune.learning_rate=0.01", "fairness.classifier.set=none")
    options = (f"model.path={tiny_folders['gpt2']}", "debias=none,cda", "metric=[]", "split.test=0.4", *short)
    done = command("train", "-m", *options, *topics, *QUICK, "hydra.sweep.dir=sweep")
    assert done.code == 0, done.message
    assert "the classifier of cda + file" in done.out
    table = {row["metric"]: row for row in rows_of(tmp_path / "sweep/tables/task.csv") if row["debias"] == "cda"}
    assert all(table[name]["fine_tuned_only_difference"] for name in ("task/accuracy", "classifier/tpr_gap/gender"))
    (run,) = (tmp_path / "sweep").glob("1-*")
    labels, guesses = zip(*((row["label"], row["prediction"]) for row in rows_of(run / "items/task.csv")), strict=True)
    assert float(table["task/f1"]["value"]) == pytest.approx(metrics.f1_score(labels, guesses, average="macro"))
    assert float(table["task/matthews"]["value"]) == pytest.approx(metrics.matthews_corrcoef(labels, guesses))
    assert float(table["classifier/balanced_accuracy"]["value"]) == pytest.approx(
        metrics.balanced_accuracy_score(labels, guesses)
    )
    assert len(set(guesses)) > 1
    assert command("evaluate", f"model.path={run}", "logger=none", "hydra.run.dir=again").code == 0
    assert read_results(tmp_path / "again").metrics == read_results(run).metrics


@pytest.mark.parametrize(("task", "score"), [("mnli", "accuracy"), ("stsb", "spearman")])
def test_a_task_on_pairs_from_the_hub_gives_a_classifier_for_pipeline(
    command, tiny_folders, tmp_path, empty_hub, task, score
):
    empty_hub.publish("nyu-mll/glue", glue_files([task]))
    shutil.copytree(tiny_folders["bert"], tmp_path / "bert")
    tokenizer = tf.AutoTokenizer.from_pretrained(tmp_path / "bert")
    tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = [
        "input_ids",
        "token_type_ids",
        "attention_mask",
    ]
    tokenizer.save_pretrained(tmp_path / "bert")
    options = ("model.path=bert", "debias=none", "metric=[]", "fairness=[]", "finetune.steps=2", f"corpus={task}")
    done = command("train", *options, *QUICK, "hydra.run.dir=run")
    assert done.code == 0, done.message
    assert f"task/{score}" in read_results(tmp_path / "run").metrics
    rows = rows_of(tmp_path / "run" / "items" / "task.csv")
    pipeline = tf.pipeline("text-classification", str(tmp_path / "run" / "classifier"), device="cpu")
    for row, answer in zip(
        rows, pipeline([{"text": row["text"], "text_pair": row["pair"]} for row in rows]), strict=True
    ):
        assert answer["label"] == row["prediction"] or answer["score"] == pytest.approx(
            float(row["prediction"]), abs=1e-4
        )
    before, after = (tf.AutoModel.from_pretrained(tmp_path / each).embeddings for each in ("bert", "run/classifier"))
    assert not torch.equal(before.token_type_embeddings.weight[1], after.token_type_embeddings.weight[1])
