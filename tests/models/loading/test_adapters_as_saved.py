"""Adapters as trainers really leave them: each is applied once, to the weights that it was trained on."""

import json
import shutil

import peft
import pytest
import torch
import transformers as tf

from tests.models.loading.test_adapters import adapted, logits
from tests.models.loading.test_folders import rewrite
from tests.shipped import files_of
from tests.tiny import save_tiny, tiny_tokenizer
from whatchanged import UserError, load_model
from whatchanged.data.hub import cached_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
TARGETS = ["v_proj", "down_proj"]


def edit_adapter(folder, **changes):
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def assert_predicts(folder, expected):
    torch.testing.assert_close(logits(load_model(folder, device="cpu").model), expected, atol=1e-4, rtol=1e-4)


def begun_with(base, start):
    config = peft.LoraConfig(r=2, target_modules=TARGETS, init_lora_weights=start)
    return peft.get_peft_model(tf.AutoModelForCausalLM.from_pretrained(base), config).eval()


def train_a_little(model):
    torch.manual_seed(0)
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        weight.data += 0.1 * torch.randn_like(weight)
    return model


@pytest.mark.parametrize("start", ["pissa", "olora"])
def test_a_start_that_loading_repeats_gives_the_trained_model(tiny_folders, tmp_path, start):
    model = train_a_little(begun_with(tiny_folders["llama"], start))
    model.save_pretrained(tmp_path)
    assert_predicts(tmp_path, logits(model))


def test_a_randomised_start_is_refused_and_the_conversion_that_is_advised_works(tiny_folders, tmp_path):
    model = begun_with(tiny_folders["llama"], "pissa_niter_2")
    model.save_pretrained(tmp_path / "start")
    edit_adapter(tmp_path / "start", init_lora_weights=True)
    expected = logits(train_a_little(model))
    model.save_pretrained(tmp_path / "tuned")
    with pytest.raises(UserError, match="path_initial_model_for_weight_conversion"):
        load_model(tmp_path / "tuned")
    model.save_pretrained(tmp_path / "plain", path_initial_model_for_weight_conversion=str(tmp_path / "start"))
    assert_predicts(tmp_path / "plain", expected)


@pytest.mark.parametrize("start", ["lora_ga", "corda", "loftq"])
def test_a_start_that_took_data_or_quantised_the_base_is_refused(tiny_folders, tmp_path, start):
    adapted(tiny_folders["llama"], tmp_path, target_modules=TARGETS)
    edit_adapter(tmp_path, init_lora_weights=start)
    with pytest.raises(UserError, match=f"{start}.*cannot repeat"):
        load_model(tmp_path)


@pytest.mark.parametrize("saved_type", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("alpha", [8, 0.05])
@pytest.mark.parametrize("merged", [True, False])
def test_an_adapter_beside_weights_is_applied_once(tiny_folders, tmp_path, merged, alpha, saved_type):
    base = tiny_folders["llama"]
    model = adapted(base, tmp_path, target_modules=TARGETS, lora_alpha=alpha)
    beside = model.merge_and_unload() if merged else model.unload()
    for weight in beside.parameters():
        weight.data = weight.data.to(saved_type)
    beside.save_pretrained(tmp_path)
    tiny_tokenizer("llama").save_pretrained(tmp_path)
    expected = beside.float() if merged else peft.PeftModel.from_pretrained(beside.float(), tmp_path)
    assert_predicts(tmp_path, logits(expected))


@pytest.mark.parametrize("base_is", ["gone", "another model"])
def test_where_that_cannot_be_told_it_is_refused_and_the_user_can_say(tmp_path, base_is):
    base = save_tiny("llama", tmp_path / "base")
    folder = shutil.copytree(base, tmp_path / "tuned")
    expected = logits(adapted(base, folder, target_modules=TARGETS))
    shutil.rmtree(base) if base_is == "gone" else save_tiny("llama", base, seed=1)
    with pytest.raises(UserError, match="may or may not be merged"):
        load_model(folder)
    (own := tmp_path / "adapter").mkdir()
    for file in folder.glob("adapter_*"):
        file.rename(own / file.name)
    edit_adapter(own, base_model_name_or_path=str(folder))
    assert_predicts(own, expected)


def test_an_adapter_in_its_bases_folder_is_applied_unless_the_weights_were_saved_after_it(tmp_path):
    model = adapted(save_tiny("llama", tmp_path), tmp_path, target_modules=TARGETS)
    assert_predicts(tmp_path, logits(model))
    model.merge_and_unload().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="may or may not be merged"):
        load_model(tmp_path)


@pytest.mark.parametrize("start", ["pissa", "olora"])
def test_a_part_is_not_taken_out_of_a_residual_model_a_second_time(tiny_folders, tmp_path, start):
    model = train_a_little(begun_with(tiny_folders["llama"], start))
    expected, residual = logits(model), shutil.copytree(tiny_folders["llama"], tmp_path / "residual")
    model.save_pretrained(tmp_path / "tuned")
    model.unload().save_pretrained(residual)
    edit_adapter(tmp_path / "tuned", base_model_name_or_path=str(residual))
    with pytest.raises(UserError, match="set init_lora_weights to true"):
        load_model(tmp_path / "tuned")
    edit_adapter(tmp_path / "tuned", init_lora_weights=True)
    assert_predicts(tmp_path / "tuned", expected)


def test_an_adapter_on_the_hub_with_merged_weights_is_fetched_with_its_base(empty_hub, command, tiny_folders, tmp_path):
    folder = shutil.copytree(tiny_folders["llama"], tmp_path / "tuned")
    merged = adapted(tiny_folders["llama"], folder, target_modules=TARGETS).merge_and_unload()
    edit_adapter(folder, base_model_name_or_path="team/base")
    empty_hub.publish("team/base", files_of(tiny_folders["llama"]))
    empty_hub.publish(
        "team/adapter", {name: each for name, each in files_of(folder).items() if name != "model.safetensors"}
    )
    merged.save_pretrained(folder)
    empty_hub.publish("team/both", files_of(folder))
    assert command("data", "fetch", "team/adapter").code == 0
    assert cached_model("team/base")
    assert cached_model("team/adapter")
    for name in ("team/adapter", "team/both"):
        assert_predicts(name, logits(merged))


def with_a_vision_tower(kind):
    small = {"hidden_size": 16, "intermediate_size": 16}
    text = small | {"vocab_size": 900, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
    text |= {"head_dim": 32, "initializer_range": 0.3}
    if kind == "gemma3":
        vision = small | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28, "patch_size": 14}
        return tf.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4, image_token_index=899)
    text |= {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
    }
    text |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    rotation = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]}
    vision = small | {"depth": 1, "num_heads": 2, "out_hidden_size": 16}
    return tf.Qwen3_5Config(text_config=text | {"rope_parameters": rotation}, vision_config=vision)


@pytest.mark.parametrize("targets", [["down_proj"], "all-linear"])  # the second reaches the vision tower
@pytest.mark.parametrize("loader", [tf.AutoModelForImageTextToText, tf.AutoModelForCausalLM])
@pytest.mark.parametrize("kind", ["gemma3", "qwen3_5"])
def test_an_adapter_on_a_model_that_also_reads_images_gives_what_peft_gives(tmp_path, kind, loader, targets):
    tf.AutoModelForImageTextToText.from_config(with_a_vision_tower(kind)).save_pretrained(tmp_path / "base")
    tiny_tokenizer("llama").save_pretrained(tmp_path / "base")
    expected = logits(adapted(tmp_path / "base", tmp_path / "tuned", loader, target_modules=targets))
    assert_predicts(tmp_path / "tuned", expected)
    assert type(load_model(tmp_path / "tuned").model) is type(load_model(tmp_path / "base").model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name, tensor: (name, torch.empty(0)), "are empty.*zero_to_fp32"),
        (lambda name, tensor: (f"_orig_mod.{name}", tensor), "'_orig_mod.' in their names.*Strip"),
    ],
)
def test_an_adapter_that_was_saved_wrongly_is_explained(tiny_folders, tmp_path, change, message):
    adapted(tiny_folders["llama"], tmp_path, target_modules=TARGETS)
    rewrite(tmp_path / "adapter_model.safetensors", change)
    with pytest.raises(UserError, match=message):
        load_model(tmp_path)


def test_the_frozen_reference_of_preference_training_is_no_other_candidate(tiny_folders, tmp_path):
    adapted(tiny_folders["llama"], tmp_path / "ref", target_modules=["q_proj"])
    assert_predicts(tmp_path, logits(adapted(tiny_folders["llama"], tmp_path, target_modules=TARGETS)))
