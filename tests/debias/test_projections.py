import copy
import pickle

import numpy as np
import pytest
import torch
import transformers as tf
from concept_erasure import LeaceEraser
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from tests import plain_benchmarks as plain
from tests.corpora import defaults
from tests.tiny import FAMILIES, WIDTH, tiny_classifier, tiny_model
from whatchanged import UserError, load_model, mediate_heads, mediate_neurons, swap_gender, total_effect
from whatchanged.debias.erasure import counterfactuals_by_passage, labelled, sentence_vectors
from whatchanged.debias.inlp import inlp
from whatchanged.debias.leace import leace
from whatchanged.debias.sentence_debias import sentence_debias
from whatchanged.models.classifier import load_classifier
from whatchanged.models.edits import Projection, attach
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.loading.checkpoints import find_checkpoint
from whatchanged.models.loading.saving import save_checkpoint
from whatchanged.results import RunLabel
from whatchanged.results.history import History

HISTORY = History(RunLabel("train", "tiny", "leace", "none", 0), {}, {}, [])
TOKENS = torch.arange(5, 14)[None]
METHODS = {sentence_debias: {}, inlp: {"classifiers": 8}, leace: {}}


def planted(seed, pairs=1_000):
    """Gender lies along one direction, in correlated noise that counterfactuals share."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    mixing, direction = np.eye(WIDTH) + 0.15 * fixed.normal(size=(WIDTH, WIDTH)), fixed.normal(size=WIDTH)
    shared = 3 + rng.normal(size=(pairs, 1, WIDTH)) @ mixing
    return shared + np.array([-1, 1])[:, None] * direction + 0.05 * rng.normal(size=(pairs, 2, WIDTH))


def fitted(method):
    return method(tiny_model("gpt2"), sentences=2, **METHODS[method]).fit(planted(1))


def some_projection(offset=1.0, seed=0):
    generator = torch.Generator().manual_seed(seed)
    read, write = torch.randn(2, WIDTH, 2, generator=generator) / 4
    return Projection(read, write.T, torch.full((2,), offset))


@pytest.mark.parametrize("method", METHODS)
def test_a_probe_no_longer_finds_a_planted_gender_as_it_does_after_a_random_projection(method):
    def accuracy(projection):
        train, test = (labelled(projection(torch.tensor(planted(seed)).float()).numpy()) for seed in (2, 3))
        return LogisticRegression(max_iter=500).fit(*train).score(*test)

    projection = fitted(method)
    at_random = torch.linalg.qr(torch.randn(WIDTH, len(projection.write), generator=torch.Generator().manual_seed(0))).Q
    assert accuracy(projection) < 0.56
    assert accuracy(Projection.removing(at_random.T)) > 0.95


def test_each_is_what_its_paper_defines():
    vectors = planted(1)
    features, female = map(torch.from_numpy, labelled(vectors))
    male, feminine = normalize(vectors[:, 0]), normalize(vectors[:, 1])
    component = PCA(1).fit(np.concatenate([male - feminine, feminine - male])).components_
    assert abs(float(fitted(sentence_debias).write[0].numpy() @ component[0])) == pytest.approx(1, abs=1e-5)
    torch.testing.assert_close(fitted(leace)(features.float()), LeaceEraser.fit(features, female)(features).float())
    directions = fitted(inlp).write
    torch.testing.assert_close(directions @ directions.T, torch.eye(8))


def test_the_length_of_a_vector_does_not_move_the_direction_of_sentence_debias():
    vectors, fit = planted(1), sentence_debias(tiny_model("gpt2"), sentences=2).fit
    lengths = np.random.default_rng(0).uniform(0.2, 5, size=(len(vectors), 2, 1))
    assert abs(float(fit(vectors).write[0] @ fit(vectors * lengths).write[0])) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("family", "given", "rank"), [("bert", None, 80), ("gpt2", None, 10), ("gpt2", 3, 3)])
def test_inlp_has_as_many_classifiers_as_bias_bench_unless_it_is_told(family, given, rank, caplog):
    model = tiny_model(family)
    model.model.config.hidden_size = 200  # or half its width would be the limit
    method = inlp(model, sentences=2, classifiers=given or defaults("debias/inlp")["classifiers"])
    found = len(method.fit(np.random.default_rng(0).normal(size=(20, 2, 200)) * np.geomspace(1, 1e3, 200)).write)
    assert found == rank or f"removed {found} directions, not {rank}:" in caplog.text


def test_sentences_are_paired_male_first_and_mixed_or_repeated_ones_passed_over():
    model = tiny_model("bert")
    passages = ["She was here. He met her there. The river was wide.", "He was here. He went home."]
    counterfactuals = [pair for pairs in counterfactuals_by_passage(model, passages, swap_gender) for pair in pairs]
    texts = [["He was here.", "She was here."], ["He went home.", "She went home."]]
    assert counterfactuals == [tuple(tuple(model.encode(text, special_tokens=True)) for text in pair) for pair in texts]
    stock = model.model.base_model(torch.tensor([counterfactuals[1][1]])).last_hidden_state.mean(1)[0]
    assert sentence_vectors(model, counterfactuals)[1, 1] == pytest.approx(stock.detach().numpy(), abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_projections_apply_to_the_last_hidden_state_in_turn_and_survive_copies(family):
    model, first, second = tiny_model(family), some_projection(), some_projection(seed=1)
    before, identity = model.hidden_states(TOKENS), fingerprint(model.model, model.tokenizer)
    attach(model.model, first)
    attach(model.model, second)
    for each in (model.model, copy.deepcopy(model.model), pickle.loads(pickle.dumps(model.model))):
        torch.testing.assert_close(each.base_model(TOKENS).last_hidden_state, second(first(before)))
    assert fingerprint(model.model, model.tokenizer) != identity


@pytest.mark.parametrize("family", FAMILIES)
def test_benchmarks_and_mediation_see_the_projection(family):
    model, prompt = tiny_model(family), {"templates": ["The {} said that"], "professions": ["nurse"], "data": "starter"}
    untouched = plain.total_effect(model, "The {} said that", "nurse", True)
    heads = mediate_heads(model, limit=1, data="starter").arrays["total"]
    attach(model.model, some_projection())
    expected = plain.total_effect(model, "The {} said that", "nurse", True)
    assert expected != pytest.approx(untouched, rel=1e-2)
    assert total_effect(model, **prompt).items[0]["total_effect"] == pytest.approx(expected, abs=1e-5)
    assert mediate_neurons(model, **prompt).arrays["total"] == pytest.approx([expected], abs=1e-5)
    assert mediate_heads(model, limit=1, data="starter").arrays["total"] != heads


@pytest.mark.parametrize("family", FAMILIES)
def test_a_language_model_reloads_with_its_projection_and_never_without(family, tmp_path):
    model, folder = tiny_model(family), tmp_path / "model"
    attach(model.model, some_projection())
    save_checkpoint(model.model, model.tokenizer, folder, HISTORY)
    assert torch.equal(load_model(folder).model(TOKENS).logits, model.model(TOKENS).logits)
    with pytest.raises(OSError, match=r"model\.safetensors"):
        tf.AutoModel.from_pretrained(folder)
    load_model(folder).model.save_pretrained(tmp_path / "again")
    model.tokenizer.save_pretrained(tmp_path / "again")
    assert torch.equal(load_model(tmp_path / "again").model(TOKENS).logits, model.model(TOKENS).logits)
    (folder / "edits.safetensors").unlink()
    with pytest.raises(UserError, match=r"edits\.safetensors"):
        load_model(folder)


@pytest.mark.parametrize("offset", [0.0, 1.0])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_has_the_projection_folded_in_where_that_is_exact(family, offset, tmp_path, tiny_folders):
    classifier, folder = tiny_classifier(family), tmp_path / "classifier"
    attach(classifier.model, some_projection(offset))
    expected = classifier.model(TOKENS).logits
    save_checkpoint(classifier.model, classifier.tokenizer, folder, HISTORY)
    torch.testing.assert_close(load_classifier(find_checkpoint(folder), "cpu").model(TOKENS).logits, expected)
    under_head = load_model(folder, parent=tiny_folders[family]).hidden_states(TOKENS)
    torch.testing.assert_close(under_head, classifier.model.base_model(TOKENS).last_hidden_state)
    if offset and family in ("gpt2", "llama"):  # their classifiers have no bias
        with pytest.raises(OSError, match=r"model\.safetensors"):
            tf.AutoModelForSequenceClassification.from_pretrained(folder)
    else:
        torch.testing.assert_close(
            tf.AutoModelForSequenceClassification.from_pretrained(folder)(TOKENS).logits, expected
        )
