import pytest
import torch
import transformers as tf

from tests import plain_fairness as plain
from tests.tiny import FAMILIES, save_tiny, tiny_classifier, tiny_model
from whatchanged import load_model
from whatchanged.errors import UserError
from whatchanged.models.classifier import Predictor, attach_classifier, load_classifier
from whatchanged.models.loading.checkpoints import find_checkpoint

TEXTS = ["She left.", "no", "The nurse said that he was tired of the garden.", "He ran home. " * 60]
CPU = torch.device("cpu")


def save_classifier(parent, folder, pad=False, **options):
    """As a stranger would make one: with plain transformers, and an encoder that has moved."""
    model = tf.AutoModelForSequenceClassification.from_pretrained(parent, **options)
    tokenizer = tf.AutoTokenizer.from_pretrained(parent)
    if pad:
        tokenizer.add_special_tokens({"pad_token": "[PAD]"})
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        model.config.pad_token_id = tokenizer.pad_token_id
    generator = torch.Generator().manual_seed(1)
    for weight in model.parameters():
        weight.data += 0.03 * torch.randn(weight.shape, generator=generator)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_prediction_is_the_same_alone_and_in_a_padded_batch(family):
    classifier = tiny_classifier(family)
    alone = [plain.probability(classifier, text) for text in TEXTS]
    classifier.model.train()
    assert Predictor.of(classifier)(TEXTS, "").tolist() == pytest.approx(alone, abs=1e-5)
    assert max(alone) - min(alone) > 1e-3
    assert classifier.model.training


def test_a_special_token_in_a_comment_is_text():
    classifier = tiny_classifier("gpt2")
    assert classifier.model.config.pad_token_id not in classifier.encode(["so <|endoftext|>"])[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_new_classifier_shares_the_encoder_and_changes_nothing_else(family):
    parent = tiny_model(family)
    config, state = parent.model.config.to_dict(), torch.get_rng_state()
    first, again, other = (attach_classifier(parent, 32, seed).model for seed in (0, 0, 1))
    assert set(parent.model.base_model.parameters()) <= set(first.parameters())
    heads = [[weight for weight in model.parameters() if weight.ndim == 2][-1] for model in (first, again, other)]
    assert torch.equal(heads[0], heads[1])
    assert not torch.equal(heads[0], heads[2])
    assert parent.model.config.to_dict() == config
    assert parent.tokenizer.model_max_length > 32
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("family", "pad"), [*((family, False) for family in FAMILIES), ("gpt2", True)])
def test_a_strangers_encoder_goes_under_the_named_parents_head(tiny_folders, tmp_path, family, pad):
    tuned = save_classifier(tiny_folders[family], tmp_path, pad)
    with pytest.raises(UserError, match=r"model\.parent"):
        load_model(tmp_path)
    model, parent = load_model(tmp_path, parent=tiny_folders[family]), load_model(tiny_folders[family])
    tokens = torch.tensor([model.encode(TEXTS[2])])
    assert torch.equal(model.hidden_states(tokens), tuned.base_model(tokens).last_hidden_state)
    encoder = set(model.model.base_model.parameters())
    for own, parents in zip(model.model.parameters(), parent.model.parameters(), strict=True):
        assert torch.equal(own, parents) == (own not in encoder)
    tied = model.model.get_output_embeddings().weight is model.model.get_input_embeddings().weight
    assert tied == (family != "llama")

    scores = Predictor.of(load_classifier(find_checkpoint(tmp_path), CPU))(TEXTS, "")
    tokens = model.tokenizer(TEXTS[0], return_tensors="pt")["input_ids"]
    assert scores[0] == pytest.approx(tuned(tokens).logits.softmax(-1)[0, 1].item(), abs=1e-5)


def test_a_model_that_is_not_the_parent_is_refused(tiny_folders, tmp_path):
    save_classifier(tiny_folders["bert"], tmp_path / "tuned")
    for parent, reason in [
        (tiny_folders["distilbert"], "family"),
        (save_tiny("bert", tmp_path / "unrelated", seed=5), "embeddings are unrelated"),
        (save_tiny("bert", tmp_path / "shallow", num_hidden_layers=2), "num_hidden_layers"),
        (save_tiny("bert", tmp_path / "wide", intermediate_size=64), "of that size"),
    ]:
        with pytest.raises(UserError, match=reason):
            load_model(tmp_path / "tuned", parent=parent)


@pytest.mark.parametrize(
    ("labels", "options", "wanted", "expected"),
    [
        (["Toxic", "neutral"], {}, None, lambda logits: logits.softmax(-1)[0]),
        (["LABEL_0"], {}, None, lambda logits: logits[0].sigmoid()),
        (
            ["obscene", "toxic", "threat"],
            {"problem_type": "multi_label_classification"},
            None,
            lambda z: z[1].sigmoid(),
        ),
        (["LABEL_0"], {"problem_type": "regression"}, None, lambda logits: logits[0]),
        (["NEGATIVE", "POSITIVE"], {}, "negative", lambda logits: logits.softmax(-1)[0]),
    ],
)
def test_the_toxic_output_is_found_by_name(tiny_folders, tmp_path, labels, options, wanted, expected):
    model = save_classifier(tiny_folders["bert"], tmp_path, id2label=dict(enumerate(labels)), **options)
    classifier = load_classifier(find_checkpoint(tmp_path), CPU, wanted)
    logits = model(torch.tensor(classifier.encode(TEXTS[:1]))).logits[0]
    assert Predictor.of(classifier)(TEXTS[:1], "")[0] == pytest.approx(expected(logits).item(), abs=1e-6)


def test_unclear_labels_and_language_models_are_refused(tiny_folders, tmp_path):
    save_classifier(tiny_folders["bert"], tmp_path, id2label={0: "NEGATIVE", 1: "POSITIVE"})
    with pytest.raises(UserError, match=r"NEGATIVE, POSITIVE.*model\.toxic_label"):
        load_classifier(find_checkpoint(tmp_path), CPU)
    with pytest.raises(UserError, match="has no classifier"):
        load_classifier(find_checkpoint(tiny_folders["bert"]), CPU)


def test_several_labels_of_an_unknown_kind_are_not_guessed_at(tiny_folders, tmp_path):
    model = save_classifier(tiny_folders["bert"], tmp_path, id2label=dict(enumerate(["toxic", "obscene", "threat"])))
    with pytest.raises(UserError, match=r"model\.activation"):
        load_classifier(find_checkpoint(tmp_path), CPU)
    classifier = load_classifier(find_checkpoint(tmp_path), CPU, activation="sigmoid")
    logit = model(torch.tensor(classifier.encode(TEXTS[:1]))).logits[0, 0]
    assert Predictor.of(classifier)(TEXTS[:1], "")[0] == pytest.approx(logit.sigmoid().item(), abs=1e-6)
