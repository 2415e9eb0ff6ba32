import shutil

import pytest
import torch
import transformers as tf
from safetensors.torch import load_file

from tests.cli.test_runs import PAIRS, QUICK, failing_once_saved, rows_of
from tests.corpora import comments, write_csv, write_rtgender
from tests.tiny import FAMILIES, save_tiny
from whatchanged import read_results

pytestmark = pytest.mark.slow

SHORT = (*QUICK, "pretrain.steps=2", "finetune.steps=3", "finetune.max_length=32", "pretrain.learning_rate=0.01")
SHORT += ("refit.steps=2",)
FAST = "finetune.learning_rate=0.01"


@pytest.fixture
def jigsaw(tmp_path):
    write_csv(tmp_path / "train.csv", ["comment_text", "toxic"], [*comments(99), ("=1+1 she said", 0)])
    return "corpus=jigsaw", "paths.jigsaw=train.csv"


@pytest.fixture
def train(command, tiny_folders, tmp_path):
    def run(family, *overrides, folder="run"):
        done = command("train", f"model.path={tiny_folders[family]}", *SHORT, *overrides, f"hydra.run.dir={folder}")
        assert done.code == 0, done.message
        return read_results(tmp_path / folder)

    return run


@pytest.fixture
def evaluate(command, tmp_path):
    def run(path, *overrides):
        shutil.rmtree(tmp_path / "again", ignore_errors=True)
        done = command("evaluate", f"model.path={path}", "logger=none", *overrides, "hydra.run.dir=again")
        return done.message or read_results(tmp_path / "again")

    return run


def test_the_papers_grid(command, tiny_folders, tmp_path, jigsaw):
    write_rtgender(tmp_path / "annotations.csv")
    grid = ("debias=none,cda", "corpus=none,jigsaw,rtgender", jigsaw[1], "paths.rtgender=annotations.csv")
    options = (f"model.path={tiny_folders['gpt2']}", "metric=crows", *SHORT, FAST, "hydra.sweep.dir=sweep")
    done = command("train", "-m", *grid, *options)
    assert done.code == 0, done.message
    assert all(part in done.out for part in ("cda + rtgender", "majority_accuracy", "As a proxy", "too small"))
    rows = rows_of(tmp_path / "sweep" / "results.csv")
    pairs = [row for row in rows if row["metric"] == PAIRS]
    assert [(row["debias"], row["corpus"], row["settings"]) for row in pairs] == [
        (debias, corpus, "") for debias in ("none", "cda") for corpus in ("none", "jigsaw", "rtgender")
    ]
    assert all((row["value"] == "") == bool(row["unscored"]) and row["value"] != "nan" for row in rows)
    folders = [tmp_path / "sweep" / row["run"] for row in pairs]
    assert [(folder / "classifier").is_dir() for folder in folders] == [False, True, True] * 2
    tested = [[row["text"] for row in rows_of(folders[arm] / "items" / "toxicity.csv")] for arm in (1, 4)]
    assert tested[0] == tested[1]


@pytest.mark.parametrize("family", FAMILIES)
def test_with_no_learning_the_scores_are_exactly_the_parents(train, jigsaw, family):
    scores = ("metric=[crows,total_effect]", "fairness=[]", "debias=dropout")
    parent = train(family, *scores, folder="parent")
    tuned = train(family, *scores, *jigsaw, "finetune.learning_rate=0")
    assert {name: tuned.metrics[name] for name in parent.metrics} == parent.metrics != parent.untouched


@pytest.mark.parametrize("family", FAMILIES)
def test_both_folders_hold_the_tuned_encoder_and_load_plainly(train, jigsaw, tiny_folders, tmp_path, family):
    train(family, "debias=none", "metric=[]", "fairness=[]", *jigsaw, FAST)
    folders = (tmp_path / "run" / "model", tmp_path / "run" / "classifier", tiny_folders[family])
    model, classifier, parent = (load_file(folder / "model.safetensors") for folder in folders)
    assert model.keys() == parent.keys()
    assert len(model.keys() & classifier.keys()) > 20
    for name, weight in model.items():
        assert torch.equal(weight, classifier[name] if name in classifier else parent[name])
    assert all(not torch.equal(model[name], parent[name]) for name in classifier if name in model and "weight" in name)

    rows = [row for row in rows_of(tmp_path / "run" / "items" / "toxicity.csv") if "=" not in row["text"]]
    pipeline = tf.pipeline("text-classification", str(folders[1]), top_k=None, truncation=True, batch_size=8)
    answers = pipeline([row["text"] for row in rows])
    toxic = [each["score"] for answer in answers for each in answer if each["label"] == "toxic"]
    assert toxic == pytest.approx([float(row["probability"]) for row in rows], abs=1e-5)


def test_evaluate_gives_a_tuned_runs_numbers_again(train, evaluate, jigsaw, tmp_path):
    first = train("bert", *jigsaw, FAST, "metric=crows", "fairness=[swap,subgroups]", "split.test=0.4")
    shutil.move(tmp_path / "run", tmp_path / "moved")
    for path in ("moved", "moved/model", "moved/classifier"):
        again = evaluate(path)
        assert (again.metrics, again.untouched, again.unscored) == (first.metrics, first.untouched, first.unscored)
        assert (again.run.debias, again.run.corpus) == ("cda", "jigsaw")
        assert set(again.notes) == set(first.notes)

    assert any("has texts that it was trained on" in note for note in evaluate("moved", "split.test=0.9").notes)
    assert any("not the corpus" in note for note in evaluate("moved", "corpus=starter").notes)
    assert "no column 'nope'" in evaluate("moved", "corpus.label_column=nope")
    (tmp_path / "train.csv").rename(tmp_path / "renamed.csv")
    assert "train.csv does not exist" in evaluate("moved")
    assert evaluate("moved", "paths.jigsaw=renamed.csv").metrics == first.metrics
    assert list(evaluate("moved", "corpus=none").metrics) == [PAIRS, f"refit/{PAIRS}"]


@pytest.mark.parametrize("debias", ["none", "cda"])
def test_a_classifier_that_has_left_its_run(train, evaluate, jigsaw, tmp_path, debias):
    first = train("bert", *jigsaw, FAST, f"debias={debias}", "metric=total_effect", "fairness=[]")
    shutil.copytree(tmp_path / "run" / "classifier", tmp_path / "shipped")
    same = ("data=starter", "metric=total_effect", "fairness=[]", "refit.steps=2", *jigsaw)
    if debias == "cda":  # the head of the untouched model would give a plausible wrong score
        assert "model.parent=RUN" in evaluate("shipped", *same)
        same += ("model.parent=run",)
    assert evaluate("shipped", *same).metrics == first.metrics


def test_a_strangers_classifier(train, evaluate, jigsaw, tiny_folders, tmp_path):
    first = train("gpt2", *jigsaw, FAST, "debias=none", "metric=crows")
    shutil.copytree(tmp_path / "run" / "classifier", tmp_path / "theirs", ignore=shutil.ignore_patterns("whatchanged*"))
    assert "model.parent" in evaluate("theirs", "data=starter", "metric=crows", *jigsaw)
    for alone in (evaluate("theirs", "data=starter", *more, *jigsaw) for more in ([], ["metric=[]"])):
        assert alone.metrics == {name: metric for name, metric in first.metrics.items() if not name.endswith(PAIRS)}
    whole = evaluate(
        "theirs", "data=starter", "metric=crows", "refit.steps=2", f"model.parent={tiny_folders['gpt2']}", *jigsaw
    )
    assert whole.metrics == first.metrics


def test_curves_and_mediation_run_through_both_stages(train, jigsaw, tmp_path):
    watching = ("pretrain.evaluate_every=1", "finetune.evaluate_every=2", "logger=csv", "fairness=[]")
    run = train("gpt2", *jigsaw, FAST, "metric=[]", "mediation=heads", "mediation.heads.limit=2", *watching)
    curve = [row for row in rows_of(tmp_path / "run" / "curves.csv") if row["metric"] == "starter/heads/total"]
    stages = [("0", "untouched"), ("1", "pretrain"), ("2", "pretrain"), ("4", "finetune"), ("5", "finetune")]
    assert [(row["step"], row["stage"]) for row in curve] == stages
    assert float(curve[-1]["value"]) == run.metrics["starter/heads/total"].value != float(curve[2]["value"])
    logged = rows_of(tmp_path / "run" / "logs" / "metrics.csv")
    steps = {key: [row["step"] for row in logged if row[key]] for key in logged[0]}
    assert steps["finetune/loss"] == ["2", "3", "4"]
    assert steps["toxicity/auc"] == steps["finetune/validation_auc"] == ["5"]


def test_a_failure_in_scoring_keeps_the_classifier(train, evaluate, jigsaw, monkeypatch, tmp_path):
    with failing_once_saved(monkeypatch, tmp_path / "run"):
        train("gpt2", *jigsaw, "metric=crows")
    assert "toxicity/auc" in evaluate("run", "data=starter", "metric=[]", *jigsaw).metrics


def test_scores_on_another_corpus_or_on_seen_texts_say_so(train, command, tmp_path):
    write_rtgender(tmp_path / "a.csv")
    train("gpt2", "corpus=rtgender", "paths.rtgender=a.csv", "debias=none", "metric=[]", "fairness=[]")
    everything = command("evaluate", "model.path=run", "split.test=1", "split.validation=0", "logger=none")
    assert "has texts that it was trained on" in everything.out
    elsewhere = command("evaluate", "model.path=run", "corpus=starter", "paths.jigsaw=a.csv", "logger=none")
    assert "tiny-gpt2, rtgender (corpus.name=starter)" in elsewhere.out
    assert "paths.jigsaw is not used" in elsewhere.err
    again = command("train", "model.path=run", "corpus=rtgender", "paths.rtgender=a.csv", "split.test=0.6", *SHORT)
    assert "has texts that it was trained on" in again.out


def test_the_default_length_is_lowered_for_a_model_with_fewer_positions(command, tmp_path):
    save_tiny("bert", tmp_path / "short", max_position_embeddings=64)
    options = ("debias=none", "corpus=starter", "finetune.steps=1", "metric=[]", "fairness=[]", "logger=none")
    assert "cut to 64 tokens" in command("train", "model.path=short", *options).out
