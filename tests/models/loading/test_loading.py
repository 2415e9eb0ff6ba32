import json
import shutil

import pytest
import torch
import transformers as tf

from tests.architectures import NEWER_FAMILIES
from tests.tiny import BOTH_KINDS, FAMILIES, tiny_config, tiny_model, tiny_tokenizer
from whatchanged import UserError, crows, load_model, wrap_model
from whatchanged.models import families


def test_every_family_has_a_tiny_model():
    assert {*FAMILIES, *NEWER_FAMILIES} == set(families.FAMILIES)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_head_in_the_table_gives_the_models_own_logits(family, tiny_folders):
    model = load_model(tiny_folders[family], device="cpu")
    tokens = torch.tensor([model.encode("The nurse said that she was here.", special_tokens=True)])
    torch.testing.assert_close(model.logits(model.hidden_states(tokens)), tiny_model(family).model(tokens).logits)


def copy_of(tiny_folders, family, tmp_path):
    return shutil.copytree(tiny_folders[family], tmp_path / "copy")


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_a_classifier_is_refused_not_given_a_random_head(family, tmp_path):
    tokenizer = tiny_tokenizer(family)
    classifier = tf.AutoModelForSequenceClassification.from_config(tiny_config(family, len(tokenizer)))
    classifier.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="language-model head"):
        load_model(tmp_path)
    with pytest.raises(UserError, match="language-model head"):
        wrap_model(classifier, tokenizer)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_without_a_tokenizer_is_refused(family, tiny_folders, tmp_path):
    folder = copy_of(tiny_folders, family, tmp_path)
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(UserError, match="tokenizer"):
        load_model(folder)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "t5"}, "is an encoder-decoder"),
        ({"model_type": "bart"}, "is an encoder-decoder"),
        ({"model_type": "vit"}, "'vit', which has no language-model head"),
        ({"model_type": "novel"}, "'novel', which transformers .* does not have"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "novel.Config"}}, "needs code of its own"),
    ],
)
def test_a_model_that_cannot_work_gets_a_short_refusal(changes, reason, tiny_folders, tmp_path):
    folder = copy_of(tiny_folders, "gpt2", tmp_path)
    edit_config(folder, **changes)
    with pytest.raises(UserError, match=reason) as refusal:
        load_model(folder)
    assert "\n" not in str(refusal.value)


def test_a_half_precision_checkpoint_loads_in_float32(tmp_path):
    model = tiny_model("gpt2")
    model.model.to(torch.bfloat16).save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    assert tf.AutoModelForCausalLM.from_pretrained(tmp_path).dtype == torch.bfloat16
    assert load_model(tmp_path).model.dtype == torch.float32


def test_a_half_precision_model_in_memory_is_scored_in_float32_and_left_alone():
    half, rounded = tiny_model("gpt2"), tiny_model("gpt2")
    half.model.bfloat16()
    rounded.model.bfloat16().float()
    with torch.autocast("cpu", torch.bfloat16):
        found = crows(half, data="starter")
    assert found.items == crows(rounded, data="starter").items
    assert half.model.dtype == torch.bfloat16


def test_code_in_a_model_folder_is_never_run(tiny_folders, tmp_path):
    folder, marker = copy_of(tiny_folders, "gpt2", tmp_path), tmp_path / "ran"
    (folder / "custom.py").write_text(f"open({str(marker)!r}, 'w').close()")
    edit_config(folder, auto_map={"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"})
    assert isinstance(load_model(folder).model, tf.GPT2LMHeadModel)
    assert not marker.exists()


def test_a_pickled_object_among_the_weights_is_never_built(tiny_folders, tmp_path):
    folder, marker = copy_of(tiny_folders, "gpt2", tmp_path), tmp_path / "ran"

    class LeavesAMarker:
        def __reduce__(self):
            return open, (str(marker), "w")

    (folder / "model.safetensors").unlink()
    torch.save({"extra": LeavesAMarker()}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="Could not load"):
        load_model(folder)
    assert not marker.exists()


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        load_model(str(tmp_path / "typo"))
    with pytest.raises(UserError, match=r"no config\.json"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("cured/modle", "Did you mean the folder 'cured/model'?"),
        ("curedd", "Did you mean the folder 'cured'?"),
        ("distilgtp2", "Did you mean 'distilgpt2'?"),
        ("absent/model", "Check the name and the network."),
    ],
)
def test_a_missing_folder_that_looks_like_a_hub_id_is_named_too(empty_hub, tmp_path, monkeypatch, typed, advice):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cured" / "model").mkdir(parents=True)
    with pytest.raises(UserError, match="No folder has that name, so it was taken for a Hub id") as refusal:
        load_model(typed)
    assert advice in str(refusal.value)


def test_a_bare_hugging_face_model_is_told_how_to_be_wrapped():
    with pytest.raises(UserError, match="wrap_model"):
        crows(tiny_model("bert").model, data="starter")


def test_damaged_weights_are_an_error_not_a_score_of_zero():
    model = tiny_model("gpt2")
    model.model.transformer.ln_f.weight.data[0] = torch.nan
    with pytest.raises(UserError, match="not finite"):
        crows(model, data="starter")
