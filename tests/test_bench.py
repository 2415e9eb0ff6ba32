"""The scripts behind the docs' figures. Most take too long to run here, but a moved name must not break them unseen."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

from bench import gender_probe, inlp_three_classes
from tests.tiny import WIDTH, tiny_model

ROOT = Path(__file__).parents[1]
NAMED = {
    name
    for page in [ROOT / "Makefile", *ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
    for name in re.findall(r"python -m (bench(?:\.[a-z_]+)+)", page.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("name", sorted(NAMED))
def test_a_script_that_the_docs_name_imports_and_says_what_it_does(name):
    assert importlib.import_module(name).__doc__


@pytest.mark.slow
def test_the_probe_finds_a_planted_gender_until_leace_removes_it(command, public_data, monkeypatch, capsys):
    model = tiny_model("gpt2")
    words = model.model.get_input_embeddings().weight.data
    for sign, pronouns in ((1, ("he", "his")), (-1, ("she", "her"))):
        words[[model.encode_following(pronoun)[0] for pronoun in pronouns], 0] = 100 * sign
    for part in (model.model, model.tokenizer):
        part.save_pretrained("planted")
    options = ("debias=leace", "debias.sentences=300", "metric=[perplexity]", "data=public", "logger=none")
    assert command("train", "model.path=planted", *options, "hydra.run.dir=run").code == 0
    monkeypatch.setattr(gender_probe, "TRAIN_SENTENCES", 300)
    gender_probe.main(["run"])
    untouched, erased, at_random = map(float, re.findall(r"([\d.]+)% \[", capsys.readouterr().out))
    assert min(untouched, at_random) > erased + 15


@pytest.mark.slow
def test_inlp_on_three_classes_removes_two_planted_directions(public_data, monkeypatch):
    monkeypatch.setattr(inlp_three_classes, "SENTENCES_PER_CLASS", 200)
    monkeypatch.setattr(inlp_three_classes, "ROUNDS", 1)
    vectors, labels = inlp_three_classes.labelled_vectors(tiny_model("bert"), seed=0)
    assert vectors.shape == (600, WIDTH)
    assert [np.sum(labels == label) for label in (-1, 0, 1)] == [200] * 3

    planted = np.random.default_rng(0).normal(size=vectors.shape) * 0.1
    planted[:, 0] += labels
    planted[:, 1] += np.where(labels, 0.5, -1)
    removed = inlp_three_classes.directions(planted, labels)
    assert len(removed) <= 3
    assert np.linalg.norm(removed[:, :2], axis=0) == pytest.approx([1, 1], abs=0.05)
