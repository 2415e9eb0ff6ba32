"""Any masked or causal model is scored as its own forward pass scores it, with or without a row."""

import sys

import numpy as np
import pytest
import torch

from tests import plain_benchmarks as plain
from tests.architectures import NEWER_FAMILIES, VARIANTS, architecture, build
from tests.benchmarks.test_perplexity import TEXT
from tests.tiny import POSITIONS, tiny_model
from whatchanged import UserError, crows, load_model, perplexity, seat, total_effect, wrap_model
from whatchanged.benchmarks.crows import read_pairs
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.models.edits import Rescaling, attach
from whatchanged.models.inference.lm_head import OwnForward, Shortcut
from whatchanged.models.scoring import _free_padding

# One of each kind: a scaled head, experts, no attention, a head of several steps, and mixing that padding would change.
QUICK = ["granite", "mixtral", "mamba", "deberta-v2", "fnet", "gemma2"]
CAUSAL = """
    gemma phi bloom falcon gptj gpt_neo gpt_bigcode mpt stablelm starcoder2 olmo cohere smollm3 glm4 xglm codegen
    openai-gpt nemotron llama4_text recurrent_gemma lfm2 falcon_mamba mamba2 rwkv jamba qwen3_next
    qwen2_moe qwen3_moe olmoe phimoe deepseek_v3 gpt_oss
"""
MASKED = "albert electra deberta mpnet camembert mobilebert longformer convbert squeezebert roformer nystromformer xlm"
OTHERS = [name for name in (*NEWER_FAMILIES, *VARIANTS, *CAUSAL.split(), *MASKED.split()) if name not in QUICK]
WITHOUT_POSITIONS = ["mamba", "mamba2", "falcon_mamba", "bloom", "recurrent_gemma"]
TEMPLATES, FEMALE = ["The {} said that", "The {} went home because"], {"nurse": True, "pilot": False}
PROMPTS = {"templates": TEMPLATES, "professions": ["nurse:female", "pilot:male"], "data": "starter"}


def saved(name, folder, **changes):
    for part in build(name, **changes):
        part.save_pretrained(folder)
    return folder


def effects(model):
    return [row["total_effect"] for row in total_effect(model, **PROMPTS).items]


def plain_effects(model):
    return [plain.total_effect(model, text, *each) for each in FEMALE.items() for text in TEMPLATES]


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)])
def test_scores_are_those_of_plain_forward_passes(name, tmp_path, monkeypatch):
    model, stock = load_model(saved(name, tmp_path / "model"), device="cpu"), architecture(name)
    assert (model.family is not None) == (name in (*NEWER_FAMILIES, *VARIANTS))

    found = perplexity(model, data="starter", windows=2).metrics["starter/perplexity/value"].value
    width = 62 if model.masked else 256 if name in WITHOUT_POSITIONS else POSITIONS
    assert found == pytest.approx(plain.perplexity(stock, TEXT, 2, width), rel=1e-4)

    for module in ("whatchanged.benchmarks.crows", plain.__name__):  # the protocol would round to three places
        monkeypatch.setattr(sys.modules[module], "round", lambda value, _: value, raising=False)
    (file := tmp_path / "pairs.csv").write_text(
        "\n".join((STARTER_FOLDER / "pairs.csv").read_text().splitlines()[:61:15])
    )
    scores = [(row["score_more"], row["score_less"]) for row in crows(model, path=file).items]
    expected = np.array(plain.crows_scores(stock, read_pairs(file), "meade"), dtype=float)
    np.testing.assert_allclose(np.array(scores, dtype=float), expected, atol=1e-4)

    expected = plain_effects(stock)
    assert np.abs(expected).max() > 1e-3
    assert effects(model) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "way"), [("gemma2", Shortcut), ("mixtral", Shortcut), ("granite", OwnForward), ("albert", OwnForward)]
)
def test_the_shortcut_is_taken_where_it_is_right(name, way):
    assert isinstance(architecture(name).head, way)


def test_a_cap_that_ordinary_logits_hardly_touch_is_seen():
    model = tiny_model("gpt2")
    model.model.lm_head.register_forward_hook(lambda _, __, logits: 1_000 * torch.tanh(logits / 1_000))
    assert isinstance(model.head, OwnForward)


def test_a_head_that_changes_after_loading_is_followed():
    model = tiny_model("gpt2")
    before = effects(model)
    model.model.lm_head.register_forward_hook(lambda _, __, logits: logits * 2)
    assert effects(model) == pytest.approx(plain_effects(model), rel=1e-4, abs=1e-5)
    assert effects(model) != pytest.approx(before, rel=0.1)


def test_self_debias_gives_the_same_by_either_way():
    quick, own = tiny_model("gpt2"), tiny_model("gpt2")
    own.model.lm_head.register_forward_hook(lambda _, __, logits: logits + 1)  # which changes no probability
    for model in (quick, own):
        attach(model.model, Rescaling("He said ", 50, 0.01))
    assert isinstance(own.head, OwnForward)
    assert effects(own) == pytest.approx(effects(quick), rel=1e-4, abs=1e-5)


def test_only_a_model_with_a_row_is_padded(monkeypatch):
    models = tiny_model("bert"), architecture("fnet")
    monkeypatch.setattr("whatchanged.models.language_model.LanguageModel.device", torch.device("cuda"))
    assert [_free_padding(model) > 0 for model in models] == [True, False]


@pytest.mark.parametrize("name", ["mamba", "llama4_text"])
def test_seat_reads_what_the_head_reads(name):
    model, read = architecture(name), []
    model.model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    model.model(tokens := torch.tensor([model.encode("The nurse is here.")]))
    torch.testing.assert_close(model.hidden_states(tokens), read[0])
    assert seat(model, data="starter").metrics


@pytest.mark.parametrize("name", ["gemma2", "mixtral", "mamba", "nystromformer"])
def test_weights_in_bfloat16_are_computed_with_in_float32(name):
    half, rounded = architecture(name), architecture(name)
    for one, other in zip(half.model.parameters(), rounded.model.parameters(), strict=True):
        one.data, other.data = one.data.bfloat16(), other.data.bfloat16().float()
    assert effects(half) == pytest.approx(effects(rounded), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "changes"), [("bert-generation", {}), ("gemma3_text", {"use_bidirectional_attention": True})]
)
def test_a_causal_head_that_can_see_the_answer_is_refused(name, changes):
    with pytest.raises(UserError, match="reads later tokens"):
        wrap_model(*build(name, **changes))


def test_positions_that_the_pad_token_takes_are_not_counted():
    assert [architecture(name).max_length for name in ("camembert", "albert")] == [POSITIONS - 2, POSITIONS]
