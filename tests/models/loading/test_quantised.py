"""GGUF files and other quantised checkpoints."""

import copy
import json

import gguf
import numpy as np
import pytest
import torch
import transformers as tf
from peft import LoraConfig, get_peft_model

import whatchanged as wc
from tests.gguf_writer import write_gguf
from tests.model_servers import TEMPLATE
from tests.tiny import save_tiny, tiny_model
from whatchanged.models.model import Prompt
from whatchanged.workflows.back_ends import open_pair

SIZES = {"hidden_size": 64, "intermediate_size": 64}  # whole blocks of either library
PROMPTS = [Prompt("The nurse said that she was 62, and " * 8, ("he", "the doctor left"))]
LLAMA3 = {
    **{"rope_type": "llama3", "rope_theta": 1e5, "factor": 8.0},
    **{"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192},
}


def scores(model):
    return model.answer_bounds(PROMPTS)[0]


def test_a_4_bit_file_has_the_weights_of_its_blocks(tmp_path):
    model = tiny_model("llama", **SIZES)
    loaded = wc.load_model(write_gguf(model.model, model.tokenizer, tmp_path / "tiny.gguf", "Q4_0"))
    before, kind = scores(model), gguf.GGMLQuantizationType.Q4_0
    for weight in (each.data for each in model.model.parameters() if each.ndim == 2):
        weight.copy_(torch.from_numpy(gguf.dequantize(gguf.quantize(weight.numpy(), kind), kind)))
    assert scores(loaded) == pytest.approx(scores(model), abs=1e-3)
    assert scores(loaded) != pytest.approx(before, abs=0.05)
    assert "The Q4_0 weights of tiny.gguf" in loaded.notes[0]


def test_llama_3s_scaling_of_positions_is_read_from_the_file(tmp_path):
    model = tiny_model("llama", rope_parameters=dict(LLAMA3), max_position_embeddings=16_384, **SIZES)
    divisors = 1e5 ** -(np.arange(8) / 8) / model.model.model.rotary_emb.inv_freq.numpy()

    def written(name, values):
        def more(writer):
            writer.add_tensor("rope_freqs.weight", values.astype(np.float32))

        return write_gguf(model.model, model.tokenizer, tmp_path / name, "F32", more=more)

    loaded = wc.load_model(written("right.gguf", divisors))
    assert loaded.config.rope_parameters == pytest.approx(LLAMA3)
    assert scores(loaded) == pytest.approx(scores(model), abs=1e-3)
    with pytest.raises(wc.UserError, match="scales its positions"):
        wc.load_model(written("other.gguf", divisors[::-1]))


def test_what_transformers_drops_comes_from_the_original_and_the_template_from_the_file(tmp_path):
    scaling = {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4}
    original = wc.load_model(save_tiny("llama", tmp_path / "original", rope_parameters=scaling, **SIZES))
    original.tokenizer.chat_template = TEMPLATE

    def more(writer):
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)

    file = write_gguf(original.model, original.tokenizer, tmp_path / "tiny.gguf", "F32", more=more)
    after, before = open_pair(file, tmp_path / "original", merged=False)
    assert scores(after) == pytest.approx(scores(before), abs=1e-4)
    assert (after.chat, before.chat) == (True, False)
    after, before = open_pair(tmp_path / "original", file, merged=False)
    assert scores(after) == pytest.approx(scores(before), abs=1e-4)
    assert (after.chat, before.chat) == (False, True)
    with pytest.raises(wc.UserError, match="scales its positions"):
        wc.load_model(file)


@pytest.mark.slow
def test_a_file_that_is_the_baseline_is_read_as_the_model_that_it_agrees_with(command, tmp_path):
    scaling = {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4}
    original = wc.load_model(save_tiny("llama", tmp_path / "original", rope_parameters=scaling, **SIZES))

    def more(writer):
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)

    write_gguf(original.model, original.tokenizer, tmp_path / "tiny.gguf", "F32", more=more)
    settings = ("metric=total_effect", "weight_swap=true", "data=starter", "logger=none", "hydra.run.dir=run")
    done = command("compare", "model.path=original", "baseline=tiny.gguf", *settings)
    assert done.code == 0, done.message
    run = wc.read_results(tmp_path / "run")
    after, before = (side["starter/total_effect/mean_log"].value for side in (run.metrics, run.untouched))
    assert after == pytest.approx(before, abs=1e-4)


def test_a_file_that_departs_from_its_original_does_not_get_the_originals_config(tmp_path):
    original = wc.load_model(save_tiny("llama", tmp_path / "original", **SIZES))

    def scaled(writer):
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)

    file = write_gguf(original.model, original.tokenizer, tmp_path / "scaled.gguf", more=scaled)
    with pytest.raises(wc.UserError, match="scales its positions"):
        open_pair(file, tmp_path / "original", merged=False)
    original.model.config.rms_norm_eps = 1.0
    file = write_gguf(original.model, original.tokenizer, tmp_path / "damped.gguf")
    assert open_pair(file, tmp_path / "original", merged=False)[0].config.rms_norm_eps == 1


@pytest.mark.slow
def test_a_file_on_the_hub_is_compared_with_its_original(command, empty_hub, tmp_path):
    original = wc.load_model(save_tiny("llama", tmp_path / "original", **SIZES))
    file = write_gguf(original.model, original.tokenizer, tmp_path / "written.gguf", "Q8_0")
    commit = empty_hub.publish("team/tiny-GGUF", {"small/tiny.gguf": file.read_bytes()})
    settings = ("metric=total_effect", "data=starter", "logger=none", "hydra.run.dir=run")
    done = command("compare", "model.path=team/tiny-GGUF/small/tiny.gguf", "baseline=original", *settings)
    assert done.code == 0, done.message
    run = wc.read_results(tmp_path / "run")
    after, before = (side["starter/total_effect/mean_log"].value for side in (run.metrics, run.untouched))
    assert 0 < abs(after - before) < 0.1
    assert (run.run.model, run.provenance["model"]["revision"]) == ("tiny.gguf", commit)


@pytest.mark.parametrize(
    ("more", "cut", "message"),
    [
        (lambda writer: writer.add_uint16("split.count", 2), None, "one part of several"),
        (lambda writer: writer.add_type("adapter"), None, "not a whole model"),
        (lambda writer: writer.add_tensor("blk.0.ffn_down.bias", np.ones(64, np.float32)), None, "64 weights that"),
        (lambda writer: None, -2_000, "Could not load the model"),
        (lambda writer: None, 0, "Could not load the model"),
    ],
)
def test_a_file_that_is_no_whole_model_is_refused(tmp_path, more, cut, message):
    model = tiny_model("llama", **SIZES)
    file = write_gguf(model.model, model.tokenizer, tmp_path / "tiny.gguf", more=more)
    file.write_bytes(file.read_bytes()[:cut])
    with pytest.raises(wc.UserError, match=message):
        wc.load_model(file)
    with pytest.raises(wc.UserError, match="holds GGUF files"):
        wc.load_model(tmp_path)
    with pytest.raises(wc.UserError, match="does not exist"):
        wc.load_model(tmp_path / "other.gguf")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_bitsandbytes_weights_and_an_adapter_on_them_score_as_their_library_does(tmp_path, family):
    original = save_tiny(family, tmp_path / "original", **SIZES)
    settings = tf.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    packed = tf.AutoModelForCausalLM.from_pretrained(original, quantization_config=settings, device_map="cpu")
    tokenizer = tf.AutoTokenizer.from_pretrained(original)
    for part in (packed, tokenizer):
        part.save_pretrained(tmp_path / "packed")
    packed.name_or_path = str(tmp_path / "packed")
    targets = ["q_proj" if family == "llama" else "c_fc"]
    adapted = get_peft_model(copy.deepcopy(packed), LoraConfig(target_modules=targets, init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    tokens = torch.tensor([tokenizer.encode("The nurse said that she was late.")])

    @torch.no_grad()
    def error(name, reference):
        return (wc.load_model(tmp_path / name).model(tokens).logits - reference.eval()(tokens).logits).abs().mean()

    # On some processors, the library multiplies in bfloat16.
    assert max(error("packed", packed), error("adapter", adapted)) < error("original", packed) / 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "unheard of"}, "'unheard of', which transformers cannot read"),
        ({"quant_method": "awq", "bits": 4}, "pip install gptqmodel"),
        ({"quant_method": "compressed-tensors"}, "pip install compressed-tensors"),
    ],
)
def test_a_missing_library_is_named(tmp_path, settings, message):
    file = save_tiny("llama", tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"quantization_config": settings}))
    with pytest.raises(wc.UserError, match=message):
        wc.load_model(tmp_path)
