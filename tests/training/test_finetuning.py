import pytest
import torch

from tests.corpora import comments, load, write_csv
from tests.tiny import BOTH_KINDS, tiny_classifier, tiny_model
from tests.training.setups import EachBatch, budget_of, flat, run, trainer_options
from whatchanged.benchmarks.classifier.toxicity import toxicity
from whatchanged.config import FinetuneConfig
from whatchanged.models.classifier import Predictor
from whatchanged.training.finetuning import Classification, FinetuningStage

NO_DROPOUT = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}


@pytest.fixture
def corpus(tmp_path):
    rows = [(text + " and so" * (n % 9), label) for n, (text, label) in enumerate(comments(200))]
    return load("file", write_csv(tmp_path / "a.csv", ["text", "label"], sorted(rows, key=lambda row: row[1])))


def tune(model, corpus, callbacks=(), seed=0, trainer=(), **finetune):
    stage = FinetuningStage.prepare(
        model, corpus, budget_of(FinetuneConfig, **finetune), trainer_options(trainer), seed
    )
    return run(stage, *callbacks)[:2]


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_it_learns_a_planted_word_from_a_file_sorted_by_label(corpus, family):
    classifier, record = tune(tiny_model(family), corpus, steps=60, batch_size=8, validate_every=25)
    assert toxicity(corpus)(Predictor.of(classifier)).metrics["toxicity/auc"].value > 0.99
    validation = corpus.examples("validation")
    scores = torch.tensor(Predictor.of(classifier)([example.text for example in validation], ""))
    loss = torch.nn.functional.binary_cross_entropy(scores, torch.tensor([float(e.label) for e in validation]).double())
    assert record["validation"]["loss"] == pytest.approx(loss.item(), rel=1e-3)  # of the last step, not of step 50


def test_a_pass_has_each_training_row_once_and_little_padding(corpus):
    watcher = EachBatch(lambda trainer, batch, loss: batch)
    classifier, record = tune(tiny_model("gpt2"), corpus, [watcher], steps=35, batch_size=4)
    seen = [
        (tuple(tokens[present == 1].tolist()), int(label))
        for batch in watcher.seen
        for tokens, present, label in zip(batch["input_ids"], batch["attention_mask"], batch["labels"], strict=True)
    ]
    train = corpus.examples("train")
    assert sorted(seen) == sorted(
        zip(classifier.encode([e.text for e in train]), [e.label for e in train], strict=True)
    )
    assert all(batch["attention_mask"][:, -1].any() for batch in watcher.seen)
    assert record["tokens"] > 0.9 * sum(batch["input_ids"].numel() for batch in watcher.seen)


def test_the_seed_decides_the_weights_and_validating_does_not(corpus):
    models = [tiny_model("bert") for _ in range(3)]
    watcher = EachBatch(lambda trainer, *_: all(module.training for module in trainer.lightning_module.modules()))
    tune(models[0], corpus)
    tune(models[1], corpus, [watcher], validate_every=1)
    tune(models[2], corpus, seed=1)
    assert torch.equal(flat(models[0]), flat(models[1]))
    assert not torch.equal(flat(models[0]), flat(models[2]))
    assert watcher.seen == [True] * 4


def test_accumulation_changes_no_weight_even_with_class_weights(corpus):
    models = [tiny_model("gpt2", **NO_DROPOUT) for _ in range(3)]
    for model, accumulation, weighted in zip(models, (1, 2, 1), (True, True, False), strict=True):
        tune(model, corpus, trainer={"accumulate_grad_batches": accumulation}, class_weights=weighted)
    assert (flat(models[0]) - flat(models[1])).abs().mean() < 1e-5 < (flat(models[0]) - flat(models[2])).abs().mean()


def test_class_weights_give_both_classes_half_of_the_loss(corpus):
    classifier = tiny_classifier("bert")
    module = Classification(classifier, corpus, budget_of(FinetuneConfig, class_weights=True), 0).eval()
    batch = classifier.pad(classifier.encode(["a", "she ran", "he ran home", "no"]))
    loss, logits = module(batch | {"labels": torch.tensor([0, 0, 0, 1])})
    losses = -logits.log_softmax(-1)
    assert loss.item() == pytest.approx((losses[:3, 0].mean() + losses[3, 1]).item() / 2)
