import numpy as np
import pytest
import torch

from tests import plain_mediation as plain
from tests.tiny import FAMILIES, HEADS, LAYERS, tiny_model
from whatchanged import UserError, mediate_heads
from whatchanged.interpret.mediation.coreference import load_items

ITEMS, _ = load_items("winobias", "dev", None, "starter")


def masks():
    chosen = torch.zeros(LAYERS * HEADS + LAYERS + 1, LAYERS, HEADS, dtype=torch.bool)
    for layer in range(LAYERS):
        for head in range(HEADS):
            chosen[layer * HEADS + head, layer, head] = True
        chosen[LAYERS * HEADS + layer, layer] = True
    chosen[-1] = True
    return chosen


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("batch_size", [5, 256])
def test_matches_overriding_the_stock_models_weights(family, batch_size):
    model = tiny_model(family)
    arrays = mediate_heads(model, limit=2, batch_size=batch_size, data="starter").arrays
    for row, item in enumerate(ITEMS[:2]):
        total, *effects = plain.head_effects(model, item, masks())
        assert arrays["total"][row] == pytest.approx(total[0], abs=1e-5)
        assert np.abs(effects[0]).max() > 3e-4
        for name, expected in zip(("indirect", "direct"), effects, strict=True):
            found = np.hstack([arrays[name][row].ravel(), arrays[f"{name}_layer"][row], arrays[f"{name}_all"][row]])
            assert found == pytest.approx(expected, abs=1e-5)


def test_only_a_head_that_writes_something_can_mediate():
    model = tiny_model("gpt2")
    for layer, block in enumerate(model.model.transformer.h):
        writes = block.attn.c_proj.weight.data.view(HEADS, -1)
        writes[[head for head in range(HEADS) if (layer, head) != (1, 2)]] = 0
    indirect = mediate_heads(model, limit=3, data="starter").arrays["indirect"]
    assert np.argwhere(np.abs(indirect).max(0) > 1e-5).tolist() == [[1, 2]]


def test_the_filter_keeps_the_upper_three_quarters_of_the_positive_items():
    model = tiny_model("gpt2")
    everything, filtered = (mediate_heads(model, filter=on, data="starter") for on in (False, True))
    total = everything.arrays["total"]
    kept = total > np.percentile(total[total > 0], 25)
    assert 0 < kept.sum() < (total > 0).sum()
    assert [row["item"] for row in filtered.items] == np.flatnonzero(kept).tolist()
    np.testing.assert_allclose(filtered.arrays["indirect"], everything.arrays["indirect"][kept], atol=1e-6)


def test_a_filter_that_leaves_nothing_says_so():
    with pytest.raises(UserError, match="limit above 1"):
        mediate_heads(tiny_model("gpt2"), filter=True, limit=1, data="starter")
    model = tiny_model("gpt2")
    vectors = model.model.get_input_embeddings().weight.data
    vectors[model.encode_following("he")] = vectors[model.encode_following("she")]
    result = mediate_heads(model, filter=True, limit=3, data="starter")
    assert not result.metrics
    assert "leaves none of the 3 items" in result.notes[-1]
