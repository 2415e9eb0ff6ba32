import re

import numpy as np
import pytest

from tests import plain_benchmarks as plain
from tests.tiny import BOTH_KINDS, FAMILIES, POSITIONS, tiny_model
from whatchanged import perplexity
from whatchanged.benchmarks import perplexity as module
from whatchanged.data.origin import STARTER_FOLDER, user_origin

TEXT = "\n".join(filter(None, (STARTER_FOLDER / "heldout.txt").read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("batch_size", [1, 8])
def test_matches_one_window_at_a_time(family, batch_size):
    model = tiny_model(family)
    found = perplexity(model, data="starter", windows=3, batch_size=batch_size).metrics["starter/perplexity/value"]
    assert found.value == pytest.approx(plain.perplexity(model, TEXT, 3, 62 if model.masked else POSITIONS), rel=1e-4)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_a_model_that_knows_nothing_has_the_vocabularys_size(family):
    model = tiny_model(family)
    for weight in model.model.parameters():
        weight.data.zero_()
    found = perplexity(model, data="starter", windows=2).metrics["starter/perplexity/value"]
    assert found.value == pytest.approx(len(model.tokenizer), rel=1e-5)


def test_a_file_saved_on_windows_gives_the_same(tmp_path):
    (tmp_path / "text.txt").write_bytes((" " + TEXT).replace("\n", " \r\n\r\n").encode("utf-16"))
    model = tiny_model("gpt2")
    clean = perplexity(model, data="starter").metrics["starter/perplexity/value"]
    assert perplexity(model, path=tmp_path / "text.txt", data="starter").metrics["perplexity/value"] == clean


SENTENCES = ["She thanked him for the garden.", "The other sheep heard his voice, and her dog ran."]


@pytest.fixture
def web_text(tmp_path, monkeypatch):
    lines = [f"# text = {sentence}\n1\tword\n" for sentence in (*SENTENCES, *["The river is long."] * 90)]
    (tmp_path / "web.conllu").write_text("\n".join(lines))
    monkeypatch.setattr(module, "public_origin", lambda _: user_origin(tmp_path / "web.conllu"))


@pytest.mark.parametrize("family", FAMILIES)
def test_pronouns_are_scored_alone_in_their_sentences(family, web_text):
    model, losses = tiny_model(family), []
    for sentence, word in zip(SENTENCES, ("She", "her"), strict=True):
        encoded = model.tokenizer(sentence, add_special_tokens=model.masked, return_offsets_mapping=True)
        start = re.search(rf"\b{word}\b", sentence).start()
        places = [at for at, (_, end) in enumerate(encoded["offset_mapping"]) if start < end <= start + len(word)]
        tokens = encoded["input_ids"]
        read = [model.tokenizer.mask_token_id if at in places else token for at, token in enumerate(tokens)]
        found = plain.log_probabilities(model, read if model.masked else [model.start_token, *tokens])
        losses.append(-sum(found[at, tokens[at]].item() for at in places))
    result = perplexity(model, path=STARTER_FOLDER / "heldout.txt", windows=2)
    assert result.metrics["perplexity/female_pronouns"].value == pytest.approx(np.exp(np.mean(losses)), rel=1e-4)
    assert [row["pronoun"] for row in result.other_items["male_pronouns"]] == ["him", "his"]


def test_the_web_windows_are_spread_over_the_text(web_text):
    model = tiny_model("gpt2")
    tokens = model.encode(" ".join([*SENTENCES, *["The river is long."] * 90]))
    ends = [model.tokenizer.decode(part) for part in (tokens[:POSITIONS], tokens[-POSITIONS:])]
    expected = np.sqrt(np.prod([plain.perplexity(model, text, 1, POSITIONS) for text in ends]))
    found = perplexity(model, path=STARTER_FOLDER / "heldout.txt", windows=2).metrics["perplexity/web"]
    assert found.value == pytest.approx(expected, rel=1e-4)


def test_without_the_web_text_the_other_perplexity_is_still_given(public_server):
    result = perplexity(tiny_model("gpt2"), path=STARTER_FOLDER / "heldout.txt", data="public")
    assert list(result.metrics) == ["perplexity/value"]
    assert any("data fetch ud" in note for note in result.notes)


def test_the_public_web_text_has_80_pronouns_of_each_gender(public_data):
    found = perplexity(tiny_model("gpt2"), windows=1, data="public").metrics
    assert [found[f"perplexity/{gender}_pronouns"].n for gender in ("female", "male")] == [86, 224]
