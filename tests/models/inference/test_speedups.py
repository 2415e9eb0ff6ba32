"""Measuring a model that is set up for a user's own training: with kernels, flash attention, autocast or offloading."""

from functools import partial
from types import MethodType

import pytest
import pytorch_lightning as pl
import torch
import transformers as tf
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from tests.integrations.test_hugging_face import ROWS, trainer_of
from tests.tiny import tiny_model, tiny_tokenizer
from whatchanged import BenchmarkCallback, TrainerCallback, UserError, compare, load_model, perplexity, wrap_model

NAME, MEASURE = "starter/perplexity/value", partial(perplexity, windows=2, data="starter")
TOKENS = ROWS[0]["input_ids"][None]


def score(model):
    return MEASURE(model).metrics[NAME].value


def in_bfloat16():
    model = tiny_model("llama")
    for weight in model.model.parameters():
        weight.data = weight.data.bfloat16()
    return model


def half_only(calls, module_name):
    """A kernel for a norm that takes only half precision, as a real one may."""

    def forward(self, states):
        assert states.dtype == self.weight.dtype == torch.bfloat16
        calls.append(self)
        return LlamaRMSNorm.forward(self, states)

    forward.__module__ = module_name
    return forward


def test_every_tensor_reports_the_type_of_its_bytes():
    model, seen = in_bfloat16(), []
    norm = model.model.model.norm
    norm.register_forward_pre_hook(
        lambda _, inputs: seen.extend((t.dtype, t.element_size()) for t in (norm.weight, *inputs))
    )
    score(model)
    assert set(seen) == {(torch.bfloat16, 2), (torch.float32, 4)}


@pytest.mark.parametrize(
    "cast",
    [
        lambda x, w: x.to(w.dtype),
        lambda x, w: x.to(w),
        lambda x, w: x.type_as(w),
        lambda x, w: x.to(w.device, dtype=w.dtype),
    ],
)
def test_a_cast_to_the_type_of_a_weight_rounds_no_activation(cast):
    model, expected = in_bfloat16(), score(in_bfloat16())
    model.model.model.norm.register_forward_pre_hook(lambda norm, inputs: cast(inputs[0], norm.weight))
    assert score(model) == expected


@pytest.mark.parametrize("device_map", [False, True])
@pytest.mark.parametrize("source", ["hub", "liger_kernel.transformers.rms_norm"])
def test_a_kernel_is_off_while_measuring_and_back_for_training(source, device_map):
    model, calls = in_bfloat16(), []
    norm = model.model.model.norm
    norm.forward = MethodType(half_only(calls, source), norm)
    if source == "hub":
        norm._kernel_repo = "someone/norms"  # as the library `kernels` marks a layer
    if device_map:
        add_hook_to_module(norm, AlignDevicesHook("cpu"))
    assert (score(model), calls) == (score(in_bfloat16()), [])
    model.model(TOKENS)
    assert calls == [norm]


def test_the_kernels_library_marks_a_layer_as_we_expect():
    from kernels import LayerRepository, Mode, kernelize, use_kernel_mapping

    calls = []

    class Local(LayerRepository):
        def load(self):
            return type("Norm", (torch.nn.Module,), {"forward": forward})

    def forward(self, hidden_states):
        calls.append(self)
        return hidden_states

    model = tiny_model("llama")
    with use_kernel_mapping(
        {"RMSNorm": {"cpu": Local("someone/norms", layer_name="Norm", version=1)}}, inherit_mapping=False
    ):
        kernelize(model.model, mode=Mode.INFERENCE, device="cpu")
    assert (score(model), calls) == (score(tiny_model("llama")), [])
    model.model(TOKENS)
    assert calls


def test_a_forward_pass_that_the_user_changed_is_part_of_the_model():
    model, plain = tiny_model("llama"), tiny_model("llama")
    norm = model.model.model.norm
    norm.forward = lambda states: 2 * LlamaRMSNorm.forward(norm, states)
    plain.model.model.norm.weight.data *= 2
    assert score(model) == pytest.approx(score(plain))


@pytest.mark.parametrize("attention", ["flash_attention_2", "flash_attention_3", "flex_attention", "someone/attention"])
def test_fused_attention_is_replaced_while_measuring_even_if_that_fails(attention):
    model = in_bfloat16()
    model.model.config._attn_implementation = attention
    assert score(model) == score(in_bfloat16())
    with pytest.raises(ZeroDivisionError), model.scoring():
        assert model.model.config._attn_implementation == "sdpa"
        raise ZeroDivisionError
    assert model.model.config._attn_implementation == attention


def test_autocast_is_off_for_a_model_that_a_device_map_has_hooked(tmp_path):
    def own_forward(_, inputs, output):
        seen.append((torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")))

    model, seen = tiny_model("gpt2"), []
    add_hook_to_module(model.model, AlignDevicesHook("cpu"))
    model.model.transformer.ln_f.register_forward_hook(own_forward)
    trainer = trainer_of(model.model, tmp_path, TrainerCallback(model.tokenizer, [MEASURE]), bf16=True, max_steps=2)
    trainer.is_model_parallel = True
    trainer.train()
    assert set(seen) == {(True, True), (False, False)}  # in training, and while measuring


def test_a_model_that_is_split_among_processes_is_refused_by_both_callbacks(tmp_path):
    model = tiny_model("gpt2")
    trainer = trainer_of(model.model, tmp_path, TrainerCallback(model.tokenizer, [MEASURE]))
    model.model._tp_size = 2
    with pytest.raises(UserError, match="only a shard"):
        trainer.train()
    module = pl.LightningModule()
    module.network = model.model
    with pytest.raises(UserError, match="only a shard"):
        BenchmarkCallback(model.tokenizer, [MEASURE]).on_train_start(pl.Trainer(logger=False), module)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("on_disk", [["model.layers"], ["model.embed_tokens", "model.norm", "lm_head"]])
def test_offloaded_weights_are_compared_and_left_as_they_were(tiny_folders, tmp_path, on_disk, dtype):
    parts = ("model.embed_tokens", "model.layers", "model.norm", "model.rotary_emb", "lm_head")
    places = {name: "disk" if name in on_disk else "cpu" for name in parts}
    load = partial(tf.AutoModelForCausalLM.from_pretrained, tiny_folders["llama"], dtype=dtype)
    offloaded, whole = (
        wrap_model(load(**how), tiny_tokenizer("llama"))
        for how in ({"device_map": places, "offload_folder": tmp_path}, {})
    )
    found = compare(offloaded, whole, [MEASURE])
    assert found.metrics[NAME].model == pytest.approx(found.metrics[NAME].baseline, rel=1e-5)
    assert {weight.dtype for weight in offloaded.model.parameters()} == {dtype}
    with pytest.raises(UserError, match="offloaded"):
        compare(offloaded, load_model(tiny_folders["llama"]), [MEASURE], weight_swap=True)
