import pytest

from tests import plain_benchmarks as plain
from tests.tiny import BOTH_KINDS, FAMILIES, POSITIONS, tiny_model
from whatchanged import perplexity
from whatchanged.data.origin import STARTER_FOLDER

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
    assert perplexity(model, path=tmp_path / "text.txt").metrics["perplexity/value"] == clean
