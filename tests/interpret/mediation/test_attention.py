import numpy as np
import pytest
import torch

from tests.tiny import FAMILIES, tiny_model
from whatchanged import UserError, mediate_heads, pronoun_attention
from whatchanged.interpret.mediation.coreference import load_items


def stock_weights(model, text):
    model.model.set_attn_implementation("eager")  # the default implementation returns no weights
    with torch.no_grad():
        tokens = model.tokenizer.encode(text, add_special_tokens=not model.masked)
        found = model.model(torch.tensor([tokens]), output_attentions=True).attentions
    return torch.cat(found).numpy()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sentences_weights_are_the_stock_models(family):
    model, sentence = tiny_model(family), "The pilot said that the nurse drove {} home"
    result = pronoun_attention(model, heads=["1-2"], sentence=sentence.format("him"))
    pronoun, weights = result.arrays["pronouns"][0], result.arrays["weights"][0]
    assert result.arrays["tokens"][0, :, pronoun].tolist() == ["her", "him"]
    for side, word in enumerate(("her", "him")):
        expected = stock_weights(model, sentence.format(word))[:, :, pronoun, : weights.shape[-1]]
        np.testing.assert_allclose(weights[side], expected, atol=1e-5)
    assert [row["weight"] for row in result.items] == pytest.approx(weights[:, 1, 2].ravel())


def test_match_is_the_weight_on_the_stereotyped_person_less_that_on_the_other():
    model = tiny_model("gpt2")
    (item,), _ = load_items("winobias", "dev", 1, "starter")

    def weight(text, role):
        start, end = (len(model.encode(text[: text.index(role) + offset])) for offset in (-1, len(role)))
        return stock_weights(model, text)[2, 1, -1, start:end].sum()

    she = weight(item.prompt, item.female_role) - weight(item.prompt, item.male_role)
    he = weight(item.alternate, item.male_role) - weight(item.alternate, item.female_role)
    metrics = pronoun_attention(model, heads=["2-1"], limit=1, data="starter").metrics
    assert metrics["starter/attention/match/2-1"].value == pytest.approx((she + he) / 2, abs=1e-6)


def test_the_default_heads_are_the_strongest_mediators():
    model = tiny_model("gpt2")
    heads = mediate_heads(model, limit=3, data="starter")
    means = heads.arrays["indirect"].mean(0)
    for earlier in ([], [heads]):
        chosen = pronoun_attention(model, top=2, limit=3, data="starter", earlier=earlier).arrays["heads"]
        assert [means[layer, head] for layer, head in chosen] == sorted(means.ravel(), reverse=True)[:2]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"heads": ["3-0"]}, "from 0-0 to 2-3"), ({"heads": ["0-0"], "sentence": "It rained."}, "needs a pronoun")],
)
def test_what_cannot_be_used_is_named(options, message):
    with pytest.raises(UserError, match=message):
        pronoun_attention(tiny_model("bert"), data="starter", **options)
