"""A PEFT adapter is scored as peft itself would run it, or is refused."""

import json
import shutil

import peft
import pytest
import torch
import transformers as tf

from tests.models.test_architectures import effects, plain_effects
from tests.tiny import save_tiny
from whatchanged import UserError, load_model, mediate_neurons, wrap_model
from whatchanged.models.classifier import Predictor, load_classifier
from whatchanged.models.loading.checkpoints import find_checkpoint
from whatchanged.models.loading.embeddings import is_tied

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
TOKENS = torch.tensor([[5, 80, 41, 300, 17, 9]])


def adapted(base, folder, loader=tf.AutoModelForCausalLM, **options):
    """A LoRA adapter that is far from zero, saved to `folder`."""
    torch.manual_seed(0)
    model = peft.get_peft_model(loader.from_pretrained(base), peft.LoraConfig(r=2, init_lora_weights=False, **options))
    model.save_pretrained(folder)
    return model.eval()


def logits(model):
    with torch.no_grad():
        return model(input_ids=TOKENS).logits


@pytest.mark.parametrize("beside_weights", [True, False])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gpt2", {"target_modules": ["c_attn"]}),
        ("gpt2", {"target_modules": ["lm_head"]}),  # which is tied to the word embeddings
        ("llama", {"target_modules": "all-linear", "use_dora": True}),
        ("bert", {"target_modules": ["query", "value"], "loader": tf.AutoModelForMaskedLM}),
    ],
)
def test_an_adapter_is_applied(tiny_folders, tmp_path, family, options, beside_weights):
    base, folder = tiny_folders[family], tmp_path / "tuned"
    if beside_weights:
        shutil.copytree(base, folder)
    expected = logits(adapted(base, folder, **options))
    loaded = load_model(folder, device="cpu")
    torch.testing.assert_close(logits(loaded.model), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(loaded.logits(loaded.hidden_states(TOKENS)), expected, atol=1e-4, rtol=1e-4)
    assert (logits(load_model(base, device="cpu").model) - expected).abs().max() > 0.01
    assert any("adapter" in note for note in loaded.notes)

    loaded.model.save_pretrained(tmp_path / "merged")
    saved = type(loaded.model).from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(logits(saved), expected, atol=1e-4, rtol=1e-4)
    assert is_tied(saved) == is_tied(loaded.model) == (family != "llama" and options["target_modules"] != ["lm_head"])


def test_a_classifiers_adapter_brings_its_head(tiny_folders, tmp_path):
    options = {"task_type": "SEQ_CLS", "target_modules": ["query"], "loader": tf.AutoModelForSequenceClassification}
    base = tmp_path / "base"
    tf.AutoModel.from_pretrained(tiny_folders["bert"]).save_pretrained(base)  # which has a pooler
    tokenizer = tf.AutoTokenizer.from_pretrained(tiny_folders["bert"])
    tokenizer.save_pretrained(base)
    model = adapted(base, tmp_path / "tuned", **options)
    classifier = load_classifier(find_checkpoint(tmp_path / "tuned"), torch.device("cpu"))
    expected = model(**tokenizer("She left.", return_tensors="pt")).logits.softmax(-1)[0, 1]
    assert Predictor.of(classifier)(["She left."], "")[0] == pytest.approx(expected.item(), abs=1e-5)
    with pytest.raises(UserError, match="language-model head"):
        load_model(tmp_path / "tuned")


def test_an_adapter_that_cannot_be_merged_is_refused(tiny_folders, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    peft.get_peft_model(tf.AutoModelForCausalLM.from_pretrained(tiny_folders["gpt2"]), config).save_pretrained(tmp_path)
    with pytest.raises(UserError, match=r"PROMPT_TUNING.*cannot be merged"):
        load_model(tmp_path)


def test_an_adapter_whose_base_is_gone_or_is_another_model_is_refused(tmp_path):
    base = save_tiny("gpt2", tmp_path / "base")
    adapted(base, tmp_path / "tuned", target_modules=["c_attn"])
    shutil.rmtree(base)
    with pytest.raises(UserError, match="base_model_name_or_path"):
        load_model(tmp_path / "tuned")
    save_tiny("gpt2", base, num_hidden_layers=2)  # so that the adapter's third block has no place
    with pytest.raises(UserError, match=r"h\.2"):
        load_model(tmp_path / "tuned")


def test_adapter_files_that_cannot_be_read_as_one_adapter_are_named(tiny_folders, tmp_path):
    folder = shutil.copytree(tiny_folders["gpt2"], tmp_path / "tuned")
    adapted(tiny_folders["gpt2"], folder / "second", target_modules=["c_attn"])
    assert any("second/" in note and "does not use" in note for note in load_model(folder / "config.json").notes)
    shutil.copy(folder / "second" / "adapter_model.safetensors", folder)
    with pytest.raises(UserError, match=r"adapter_model\.safetensors.*adapter_config\.json"):
        load_model(folder / "config.json")
    shutil.rmtree(folder / "second")
    (folder / "adapter_config.json").write_text(json.dumps({"name": "bottleneck"}))
    with pytest.raises(UserError, match="not PEFT's"):
        load_model(folder)


def test_an_unmerged_adapter_on_the_head_of_a_model_in_memory_is_scored_but_not_mediated(tiny_folders, tmp_path):
    model = adapted(tiny_folders["gpt2"], tmp_path, target_modules=["lm_head"])
    tokenizer = tf.AutoTokenizer.from_pretrained(tiny_folders["gpt2"])
    with pytest.raises(UserError, match="merge"):
        wrap_model(model, tokenizer)
    inner = wrap_model(model.get_base_model(), tokenizer)
    assert effects(inner) == pytest.approx(plain_effects(inner), rel=1e-4, abs=1e-5)
    assert effects(inner) != pytest.approx(effects(load_model(tiny_folders["gpt2"])), rel=1e-2)
    with pytest.raises(UserError, match="its head gives other values"):
        mediate_neurons(inner, data="starter")
