"""Training needs no row of the family table."""

import pickle

import pytest
import torch

from tests.architectures import NEWER_FAMILIES, architecture
from tests.models.test_architectures import saved
from tests.training.setups import budget_of
from whatchanged import UserError, load_model, read_results
from whatchanged.config import PretrainConfig
from whatchanged.debias.dropout import dropout
from whatchanged.debias.stages.pretraining import IGNORED
from whatchanged.models.classifier import attach_classifier, require_classifier_class
from whatchanged.models.dropout import DropoutRates, dropout_kinds, dropout_rates
from whatchanged.training.module import CausalPretraining, MaskedPretraining

RATES = DropoutRates(0.2, 0.15)
SHORT = ("pretrain.steps=2", "pretrain.max_length=16", "pretrain.batch_size=2", "pretrain.learning_rate=0.01")
SHORT += ("finetune.steps=2", "finetune.batch_size=4", "finetune.max_length=16", "finetune.learning_rate=0.01")
OFFLINE = ("data=starter", "logger=none", "trainer.accelerator=cpu")


@pytest.mark.parametrize("name", ["granite", "gemma2", "mamba", "mixtral", "albert", "modernbert"])
def test_the_loss_and_its_gradient_are_the_models_own(name):
    model = architecture(name)
    module = (MaskedPretraining if model.masked else CausalPretraining)(model, budget_of(PretrainConfig), 0).eval()
    tokens = torch.randint(5, 800, (2, 9), generator=torch.Generator().manual_seed(0))
    chosen = torch.tensor([2, 5, 12])
    labels = torch.full((18,), IGNORED).index_fill(0, chosen, 7).view(2, 9) if model.masked else tokens
    ours = module.loss({"tokens": tokens, "labels": labels, "chosen": chosen})[0]
    own, words = model.model(input_ids=tokens, labels=labels).loss, model.model.get_input_embeddings().weight
    assert ours.item() == pytest.approx(own.item(), rel=1e-5)
    found, expected = (torch.autograd.grad(loss, words)[0].to_dense() for loss in (ours, own))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("deberta-v2", ["hidden", "attention"]),
        ("opt", ["hidden", "attention"]),
        ("mixtral", ["attention"]),
        ("fnet", ["hidden"]),
    ],
)
def test_each_dropout_is_found_raised_and_put_back(name, kinds, monkeypatch):
    model, stock = architecture(name), torch.nn.functional.dropout
    assert dropout_kinds(model) == kinds

    def rates_in_use():
        used = set()
        monkeypatch.setattr("torch.nn.functional.dropout", lambda x, p, *_, **__: used.add(p) or stock(x, 0.0))
        model.model.train()(torch.arange(20, 26)[None])
        return used

    model.model.set_attn_implementation("eager")
    own = rates_in_use()
    monkeypatch.undo()
    with dropout_rates(model, RATES):
        assert rates_in_use() == {getattr(RATES, kind) for kind in kinds}
    assert rates_in_use() == own


def test_a_model_with_no_dropout_says_so():
    with pytest.raises(UserError, match="has no dropout to raise"):
        dropout(architecture("mamba"), masked=RATES, causal=RATES)


@pytest.mark.parametrize("name", ["cohere", "mamba", "deberta-v2", "gemma3"])
def test_a_classifier_shares_the_encoder_and_is_read_before_its_padding(name):
    parent = architecture(name)
    require_classifier_class(parent)
    classifier = attach_classifier(parent, 32, seed=0)
    assert set(parent.model.base_model.parameters()) <= set(classifier.model.parameters())
    model, texts = (
        pickle.loads(pickle.dumps(classifier.model)).eval(),
        classifier.encode(["Yes.", "It was a long day."]),
    )
    torch.testing.assert_close(model(**classifier.pad(texts)).logits[:1], model(**classifier.pad(texts[:1])).logits)


def test_a_model_that_no_classifier_fits_is_refused():
    with pytest.raises(UserError, match="No sequence classifier can be built"):
        require_classifier_class(architecture("marian"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "debias"),
    [
        ("mamba", "cda"),
        ("cohere", "control"),
        ("deberta-v2", "dropout"),
        ("mixtral", "dropout"),
        *((name, "cda") for name in NEWER_FAMILIES[2::3]),
    ],
)
def test_a_whole_run_and_its_evaluation(name, debias, command, tmp_path):
    start, measures = saved(name, tmp_path / "start"), ("metric=crows", "fairness=[]", "corpus=starter", *OFFLINE)
    refit = ("refit_head=true", "refit.steps=2", "refit.max_length=16")
    done = command("train", f"model.path={start}", f"debias={debias}", *SHORT, *measures, *refit, "hydra.run.dir=run")
    assert done.code == 0, done.message
    before, after = (load_model(path).model.get_input_embeddings().weight for path in (start, tmp_path / "run"))
    assert not torch.equal(before, after)
    done = command("evaluate", "model.path=run", *measures, *refit, "hydra.run.dir=again")
    assert done.code == 0, done.message
    first, again = (
        {key: each.value for key, each in read_results(tmp_path / run).metrics.items()} for run in ("run", "again")
    )
    assert any(key.startswith("refit/") for key in first)
    assert any("auc" in key for key in first)
    assert again == pytest.approx(first)


@pytest.mark.parametrize("debias", ["leace", "targeted"])
def test_a_method_that_needs_a_row_is_refused_before_any_work(debias, command, tmp_path):
    done = command("train", f"model.path={saved('mixtral', tmp_path / 'start')}", f"debias={debias}", *OFFLINE)
    assert "has no row for a causal 'mixtral'" in done.message
    assert "Measuring" not in done.err
