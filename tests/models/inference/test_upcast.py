"""Weights that are kept in bfloat16 give the figures of their float32 copy, unless bfloat16 products are asked for."""

import json
from dataclasses import replace

import numpy as np
import peft
import pytest
import torch
import transformers as tf

from tests.architectures import architecture
from tests.models.inference.test_devices import ANALYSES, assert_alike
from tests.tiny import BOTH_KINDS, FAMILIES, tiny_model
from whatchanged import UserError, compare, load_model, perplexity, read_results
from whatchanged.models.inference import upcast
from whatchanged.models.model import Prompt


def save(model, folder):
    model.model.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return folder


def saved_in_bfloat16(family, folder, seed=0):
    model = tiny_model(family, seed)
    model.model.bfloat16()
    return save(model, folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_and_effects_are_those_of_the_same_weights_in_float32(family, tmp_path):
    folder = saved_in_bfloat16(family, tmp_path / "model")
    narrow, wide = (load_model(folder, device="cpu", dtype=dtype) for dtype in ("auto", "float32"))
    for analysis in ANALYSES.values():
        assert_alike(analysis(narrow, data="starter"), analysis(wide, data="starter"))
    assert {weight.dtype for weight in narrow.model.parameters()} == {torch.bfloat16}
    assert not any("rounded" in note for note in narrow.notes)
    assert narrow.identity() == wide.identity()  # so their runs are pooled


def token_scores(model):
    prompts = [Prompt(f"The {word} said that", (" he", " she ran"), " home.") for word in ("nurse", "pilot", "man")]
    return np.concatenate([each for scores in model.log_probabilities(prompts) for each in scores])


@pytest.mark.parametrize("family", FAMILIES)
def test_bfloat16_products_are_near_float32s_and_are_never_taken_for_them(family, tmp_path):
    folder = saved_in_bfloat16(family, tmp_path / "model")
    narrow, wide = (load_model(folder, device="cpu", dtype=dtype) for dtype in ("bfloat16", "float32"))
    assert 1e-5 < np.abs(token_scores(narrow) - token_scores(wide)).max() < 0.05
    assert narrow.identity() != wide.identity()
    for name in ("exact neurons", "screened neurons", "heads"):
        assert_alike(ANALYSES[name](narrow, data="starter"), ANALYSES[name](wide, data="starter"))


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_the_residual_stream_and_the_head_stay_in_float32(family, tmp_path):
    model, seen = load_model(saved_in_bfloat16(family, tmp_path / "model"), device="cpu", dtype="bfloat16"), {}
    block = model.model.base_model.get_submodule(model.family.blocks)[-1]
    parts = {"product": block.get_submodule(model.family.block.mlp_input), "block": block}
    for name, part in (parts | {"head": model.model.get_output_embeddings()}).items():
        part.register_forward_hook(lambda _, __, output, name=name: seen.update({name: output.dtype}))
    with model.scoring(), model.products():
        model.model(torch.tensor([[5, 6, 7]]))
    assert seen == {"product": torch.bfloat16, "block": torch.float32, "head": torch.float32}


@pytest.mark.parametrize("name", ["bloom", "gpt_neo", "granite", "mamba2", "gpt_neox", "opt", "olmo2", "gemma2"])
def test_other_architectures_take_bfloat16_products(name):
    model = architecture(name)
    model.model.bfloat16()
    errors = token_scores(replace(model, precision="bfloat16")) - token_scores(model)
    assert 0 < np.abs(errors).max() < 0.1


def test_a_large_matrix_is_converted_in_slices(tmp_path, monkeypatch):
    model, tokens = load_model(saved_in_bfloat16("bert", tmp_path / "model"), dtype="auto"), torch.tensor([[5, 6, 7]])
    with model.scoring():
        expected = model.model(tokens).logits
        monkeypatch.setattr(upcast, "_MOST_WIDENED", 100)
        monkeypatch.setattr(upcast, "_SLICE", 100)
        torch.testing.assert_close(model.model(tokens).logits, expected)


def test_a_config_that_names_a_narrower_type_than_the_weights_have_rounds_nothing(tmp_path):
    file = save(tiny_model("llama"), tmp_path / "model") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"dtype": "bfloat16"}))
    np.testing.assert_array_equal(
        token_scores(load_model(file.parent, dtype="auto")), token_scores(tiny_model("llama"))
    )


def test_both_sides_get_float32_products_unless_both_have_bfloat16s(tmp_path):
    folder = saved_in_bfloat16("gpt2", tmp_path / "model")
    narrow, wide = (load_model(folder, device="cpu", dtype=dtype) for dtype in ("bfloat16", "float32"))
    for sides in ((narrow, wide), (wide, narrow)):
        changes = compare(*sides, [perplexity], data="starter").metrics
        assert changes["starter/perplexity/value"].model == changes["starter/perplexity/value"].baseline


def test_the_fast_hash_sees_one_changed_bit_and_two_swapped_weights(tmp_path):
    model = load_model(saved_in_bfloat16("llama", tmp_path / "model"), device="cpu", dtype="bfloat16")
    found, mlp = [model.identity(), model.identity()], model.model.model.layers[-1].mlp
    mlp.up_proj.weight.data.view(torch.int16)[-1, -1] ^= 1
    found.append(model.identity())
    mlp.up_proj.weight, mlp.gate_proj.weight = mlp.gate_proj.weight, mlp.up_proj.weight
    assert (found[0], len({*found, model.identity()})) == (found[1], 3)


def test_a_backward_pass_keeps_no_float32_copy_of_the_weights(tmp_path):
    model = load_model(saved_in_bfloat16("llama", tmp_path / "model"), device="cpu", dtype="bfloat16")
    layer, inputs = model.model.model.layers[0].mlp.up_proj, torch.randn(3, 16, requires_grad=True)
    with model.scoring(), torch.enable_grad():
        output = layer(inputs).sum()
    layer.weight.data *= 2  # which a copy would not follow
    torch.testing.assert_close(torch.autograd.grad(output, inputs)[0][0], layer.weight.float().sum(0))


def test_rounding_a_float32_checkpoint_is_noted_and_makes_another_model(tiny_folders):
    rounded, whole = (load_model(tiny_folders["gpt2"], device="cpu", dtype=dtype) for dtype in ("bfloat16", "auto"))
    assert (rounded.model.dtype, whole.model.dtype) == (torch.bfloat16, torch.float32)
    assert any("rounded to bfloat16" in note for note in rounded.notes)
    assert rounded.identity() != whole.identity()


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_adapter_is_never_merged_in_bfloat16(tmp_path):
    base = tf.AutoModelForCausalLM.from_pretrained(saved_in_bfloat16("llama", tmp_path / "base"))
    peft.get_peft_model(base, peft.LoraConfig(r=2)).save_pretrained(tmp_path / "adapter")
    assert load_model(tmp_path / "adapter", device="cpu", dtype="auto").model.dtype == torch.float32
    base = tf.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    peft.get_peft_model(base, peft.LoraConfig(r=2, use_dora=True)).save_pretrained(tmp_path / "dora")
    with pytest.raises(UserError, match=r"model\.dtype=auto"):
        load_model(tmp_path / "dora", dtype="bfloat16")


def test_a_baseline_is_rounded_like_its_model(command, tiny_folders, tmp_path):
    both = f"model.path={tiny_folders['gpt2']}", f"baseline={save(tiny_model('gpt2'), tmp_path / 'copy')}"
    options = "model.dtype=bfloat16", "metric=[total_effect]", "mediation=[]", "data=starter", "logger=none"
    done = command("mediate", *both, *options, "hydra.run.dir=run")
    assert done.code == 0, done.message
    assert read_results(tmp_path / "run").metrics["starter/weight_swap/gap_change"].value == 0


@pytest.mark.parametrize(
    ("name", "dtype", "message"),
    [("train", "bfloat16", "trainer.precision=bf16-mixed"), ("evaluate", "bf16", "Did you mean")],
)
def test_a_dtype_that_cannot_be_used_is_refused(command, tiny_folders, name, dtype, message):
    done = command(name, f"model.path={tiny_folders['gpt2']}", f"model.dtype={dtype}", "data=starter", "logger=none")
    assert done.code == 1
    assert message in done.message
