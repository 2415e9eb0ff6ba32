"""Weights that are kept in bfloat16 give the figures of their float32 copy."""

import peft
import pytest
import torch
import transformers as tf

from tests.models.inference.test_devices import ANALYSES, assert_alike
from tests.tiny import FAMILIES, tiny_model
from whatchanged import UserError, load_model, read_results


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
    with pytest.raises(UserError, match=r"model\.dtype=auto"):
        load_model(tmp_path / "adapter", dtype="bfloat16")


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
