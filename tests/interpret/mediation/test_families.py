"""Each newer row of the family table, against plain hooks on the stock model."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from tests import plain_mediation as plain
from tests.architectures import LAYERS, NEWER_FAMILIES, VARIANTS, WIDTH, architecture
from tests.interpret.mediation.test_heads import ITEMS, masks
from tests.interpret.mediation.test_neurons import FEMALE, OPTIONS, TEMPLATES
from tests.models.test_architectures import saved
from whatchanged import UserError, compare, load_model, mediate_heads, mediate_neurons, read_results
from whatchanged.models.anatomy import Anatomy
from whatchanged.models.edits import Projection, attach
from whatchanged.models.families import FAMILIES

QUICK = ["gemma2", "gpt_neox", "modernbert"]
each_family = pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in (*NEWER_FAMILIES, *VARIANTS)],
)
EACH_NEURON = torch.eye((LAYERS + 1) * WIDTH, dtype=torch.bool).view(-1, LAYERS + 1, WIDTH)
NEURONS = partial(mediate_neurons, **OPTIONS, check_prompts=1)


@each_family
def test_neuron_effects_are_those_of_plain_hooks(name):
    model = architecture(name)
    exact, screened = (NEURONS(model, method=method).arrays for method in ("exact", "screened"))
    for row, profession in enumerate(FEMALE.items()):
        expected = np.mean([plain.neuron_effects(model, text, *profession, EACH_NEURON) for text in TEMPLATES], axis=0)
        assert np.abs(expected[0]).max() > 1e-3
        for effect, values in zip(("indirect", "direct"), expected, strict=True):
            assert exact[effect][row].ravel() == pytest.approx(values, rel=1e-4, abs=2e-5)
    assert np.corrcoef(exact["indirect"][:, 1:].ravel(), screened["indirect"][:, 1:].ravel())[0, 1] > 0.8


@each_family
def test_head_effects_are_those_of_overriding_the_stock_models_weights(name):
    model = architecture(name)
    arrays = mediate_heads(model, limit=1, data="starter").arrays
    total, *effects = plain.head_effects(model, ITEMS[0], masks())
    assert arrays["total"][0] == pytest.approx(total[0], abs=2e-5)
    assert np.abs(effects[0]).max() > 3e-4
    for effect, expected in zip(("indirect", "direct"), effects, strict=True):
        found = np.hstack([arrays[effect][0].ravel(), arrays[f"{effect}_layer"][0], arrays[f"{effect}_all"][0]])
        assert found == pytest.approx(expected, abs=2e-5)


def shares(model, baseline):
    rows = compare(model, baseline, [NEURONS], weight_swap=True, data="starter").tables["components"]
    return {row["component"]: row["share"] for row in rows if row["share"]}


@each_family
@pytest.mark.parametrize("part", ["attention", "mlp"])
def test_the_weight_swap_finds_the_sublayer_that_was_altered(name, part):
    """Every weight of block 1 belongs to one of the two, norms included."""
    model, generator = architecture(name), torch.Generator().manual_seed(0)
    of_mlp = r"\.1\.(mlp|fc\d|intermediate|output|final_layer_norm|\w+_feedforward_layernorm"
    of_mlp += ")" if name.startswith(("gemma", "olmo")) else "|post_attention_layernorm)"
    for path, weight in model.model.named_parameters():
        if ".1." in path and bool(re.search(of_mlp, path)) == (part == "mlp"):
            weight.data += 0.2 * torch.randn(weight.shape, generator=generator)
    assert shares(model, architecture(name)) == {f"block.1.{part}": pytest.approx(1)}


@each_family
def test_a_projection_acts_on_the_last_hidden_state_and_is_part_of_the_head(name):
    model, baseline, tokens = architecture(name), architecture(name), torch.arange(20, 26)[None]
    attach(model.model, Projection.removing(torch.eye(baseline.hidden_states(tokens).shape[-1])[:4]))
    assert not model.hidden_states(tokens)[..., :4].any()
    assert shares(model, baseline) == {"head": pytest.approx(1)}


@each_family
def test_a_heads_weights_change_that_heads_attention_and_values_alone(name):
    model, tokens = architecture(name, **({"num_key_value_heads": 4} if name == "phi3" else {})), list(range(20, 26))
    before = plain.attention_weights(model, tokens)[1]
    for path, mask in Anatomy(model).masks([Anatomy(model).head(1, 2)]).items():
        model.model.get_parameter(path).data[mask] += torch.linspace(-1, 1, mask.sum())
    moved = (plain.attention_weights(model, tokens)[1] - before).abs().amax((1, 2)) > 1e-6
    # Heads that share keys move together, and OLMo 2 has one norm over all heads.
    sharing = [2] if getattr(model.config, "num_key_value_heads", 4) == 4 else [2, 3]
    assert moved.nonzero().flatten().tolist() == ([0, 1, 2, 3] if name == "olmo2" else sharing)


@pytest.mark.parametrize(
    "wrong", [{"final_norm": None}, {"blocks": "blocks"}, {"head": ("gelu",)}, {"windows": "none"}]
)
def test_a_wrong_row_is_found_on_load_and_the_model_is_still_scored(wrong, tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "mistral", replace(FAMILIES["mistral"], **wrong))
    model = load_model(saved("mistral", tmp_path))
    assert model.family is None
    with pytest.raises(UserError, match="the row 'mistral' of the family table does not describe it"):
        NEURONS(model)


def test_the_report_says_why_a_family_with_no_row_has_no_mediation(command, tmp_path):
    after, before = (saved("mixtral", tmp_path / name, seed=seed) for seed, name in enumerate(("after", "before")))
    options = ("metric=crows", "mediation=[neurons,heads,attention]", "data=starter", "logger=none")
    done = command("mediate", f"model.path={after}", f"baseline={before}", *options, "hydra.run.dir=run")
    assert done.code == 0, done.message
    assert list(read_results(tmp_path / "run").metrics) == ["starter/pairs/gender"]
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    for title in ("Neuron mediation", "Head mediation", "Weight swap"):
        assert f"{title} is not applicable: the family table has no row for a causal" in page
