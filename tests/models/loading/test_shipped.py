"""Revisions, adapters on the Hub, shards, borrowed tokenizers and resized embeddings."""

import peft
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

from tests.models.loading.test_adapters import adapted, logits
from tests.shipped import CHAT_TOKENS, QUICK, files_of, save, save_idle_adapter, with_added_tokens
from tests.tiny import tiny_model
from whatchanged import UserError, compare, load_model, perplexity, read_results
from whatchanged.config import model_label
from whatchanged.models.loading.checkpoints import find_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


@pytest.fixture
def revisions(empty_hub, tmp_path):
    """The commit of each revision of one repository. Its model has the seed 0 on main, and 1 on v2."""
    main, v2 = (files_of(save(tiny_model("gpt2", seed), tmp_path / f"seed{seed}")) for seed in (0, 1))
    return {"main": empty_hub.publish("team/lm", main), "v2": empty_hub.publish("team/lm", v2, "v2")}


def test_a_revision_is_loaded_and_told_apart(revisions):
    new, old = (load_model(name, device="cpu") for name in ("team/lm@v2", "team/lm"))
    assert torch.equal(logits(new.model), logits(tiny_model("gpt2", 1).model))
    assert torch.equal(logits(old.model), logits(tiny_model("gpt2", 0).model))
    assert (new.revision, old.revision) == (revisions["v2"], revisions["main"])
    title = f"team/lm@{revisions['v2'][:10]} against team/lm@{revisions['main'][:10]}"
    assert title in compare(new, old, [perplexity], data="starter")._repr_html_()


@pytest.mark.parametrize("given", [["model.path=team/lm@v2"], ["model.path=team/lm", "model.revision=v2"]])
def test_the_command_compares_two_revisions(command, revisions, tmp_path, given):
    done = command("compare", *given, "baseline=team/lm@main", "metric=perplexity", *QUICK[:2], "hydra.run.dir=run")
    assert done.code == 0, done.message
    run = read_results(tmp_path / "run")
    assert (run.run.model, run.baseline_name) == ("team/lm@v2", "team/lm@main")
    assert [run.provenance[side]["revision"] for side in ("model", "baseline")] == [revisions["v2"], revisions["main"]]
    assert torch.equal(logits(load_model(tmp_path / "run", device="cpu").model), logits(tiny_model("gpt2", 1).model))


def test_a_parent_can_have_a_revision(revisions, tmp_path):
    tf.AutoModelForSequenceClassification.from_pretrained(tmp_path / "seed1").save_pretrained(tmp_path / "tuned")
    model = load_model(tmp_path / "tuned", parent="team/lm@v2", device="cpu")
    assert torch.equal(logits(model.model), logits(tiny_model("gpt2", 1).model))
    with pytest.raises(UserError, match="unrelated"):
        load_model(tmp_path / "tuned", parent="team/lm")


def test_what_an_at_sign_means(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lm@home", "plain"):
        save(tiny_model("gpt2"), tmp_path / name)
    assert (find_checkpoint("lm@home").source, model_label("lm@home")) == (str(tmp_path / "lm@home"), "lm@home")
    pinned = find_checkpoint("gpt2@refs/pr/1", "refs/pr/1")
    assert (pinned.source, pinned.revision) == ("openai-community/gpt2", "refs/pr/1")
    assert model_label(pinned.name) == "gpt2@refs/pr/1"
    mistakes = {"team/lm@v1": "Give only one", "team/lm@": "no revision after", "plain@v2": "is a folder"}
    for name, message in mistakes.items():
        with pytest.raises(UserError, match=message):
            find_checkpoint(name, "v2")


def test_an_adapter_on_the_hub_at_a_revision(revisions, empty_hub, tmp_path):
    expected = logits(adapted("team/lm", tmp_path / "tuned", target_modules=["c_attn"]))
    empty_hub.publish("team/adapter", files_of(save_idle_adapter("team/lm", tmp_path / "idle")))
    commit = empty_hub.publish("team/adapter", files_of(tmp_path / "tuned"), "v2")
    tuned, idle = (load_model(name, device="cpu") for name in ("team/adapter@v2", "team/adapter"))
    torch.testing.assert_close(logits(tuned.model), expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(logits(idle.model), logits(tiny_model("gpt2").model))
    assert tuned.revision == commit


def test_sharded_bfloat16_weights_from_a_folder_and_the_hub(empty_hub, tmp_path):
    model = tiny_model("llama")
    model.model.bfloat16()
    files = files_of(save(model, tmp_path / "shards", max_shard_size="20KB"))
    assert sum(name.endswith(".safetensors") for name in files) > 2
    empty_hub.publish("team/shards", files)
    for name in (tmp_path / "shards", "team/shards"):
        loaded = load_model(name, device="cpu")
        for key, weight in model.model.state_dict().items():
            assert torch.equal(loaded.model.state_dict()[key], weight.float())
        assert not any("does not use" in note for note in loaded.notes)


def test_a_checkpoint_borrows_the_tokenizer_beside_it(tmp_path):
    model = with_added_tokens(tiny_model("gpt2"))
    folder = save(model, tmp_path / "out" / "checkpoint-5", tokenizer=False)
    with pytest.raises(UserError, match="no tokenizer files"):
        load_model(folder)
    model.tokenizer.save_pretrained(folder.parent)
    loaded = load_model(folder)
    assert loaded.encode(CHAT_TOKENS[1]) == [len(model.tokenizer) - 1]
    assert any(f"read with the tokenizer of {folder.parent}." in note for note in loaded.notes)
    with pytest.raises(UserError, match=r"holds checkpoints.*checkpoint-5"):
        load_model(folder.parent)


def resized_adapter(base, family, folder, rows=902, saving="auto", **options):
    """Every weight that the adapter trains is moved. Returns peft's own model."""
    model = with_added_tokens(load_model(base, device="cpu"), CHAT_TOKENS if rows > 900 else [])
    model.model.resize_token_embeddings(rows)
    targets = {"gpt2": ["c_attn"], "llama": ["q_proj"]}[family] + options.pop("also", [])
    tuned = peft.get_peft_model(model.model, peft.LoraConfig(r=2, target_modules=targets, **options)).eval()
    for weight in tuned.parameters():
        weight.data += 0.1 * torch.randn(weight.shape) * weight.requires_grad
    tuned.save_pretrained(folder, save_embedding_layers=saving)
    model.tokenizer.save_pretrained(folder)
    return tuned


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gpt2", {}),
        ("llama", {"rows": 960}),
        ("llama", {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("gpt2", {"modules_to_save": ["wte", "lm_head"]}),
        ("gpt2", {"modules_to_save": ["wte"], "ensure_weight_tying": True}),
        ("llama", {"also": ["embed_tokens", "lm_head"]}),
        ("gpt2", {"trainable_token_indices": [900, 901]}),
        ("gpt2", {"trainable_token_indices": [900, 901], "saving": False}),
        ("llama", {"trainable_token_indices": {"embed_tokens": [900, 901], "lm_head": [900, 901]}, "saving": False}),
    ],
)
def test_an_adapter_with_added_tokens_predicts_as_it_did_in_training(tiny_folders, tmp_path, family, options):
    tuned, tokens = resized_adapter(tiny_folders[family], family, tmp_path, **options), torch.tensor([[5, 901, 900, 9]])
    loaded = load_model(tmp_path, device="cpu")
    with torch.no_grad():
        torch.testing.assert_close(loaded.model(tokens).logits, tuned(input_ids=tokens).logits, atol=1e-4, rtol=1e-4)
    assert any("resized from 900" in note for note in loaded.notes)
    assert not any("lacks weights" in note for note in loaded.notes)


def test_rows_that_an_adapter_did_not_save_are_named(tiny_folders, tmp_path):
    tuned = resized_adapter(tiny_folders["llama"], "llama", tmp_path, saving=False)
    loaded = load_model(tmp_path, device="cpu")
    torch.testing.assert_close(logits(loaded.model), logits(tuned), atol=1e-3, rtol=1e-3)
    assert any("lacks weights for 2 added tokens" in note for note in loaded.notes)


def test_an_adapter_may_have_fewer_rows_than_its_base(tmp_path):
    base = save(tiny_model("llama", vocab_size=1000), tmp_path / "base")
    tuned = resized_adapter(base, "llama", tmp_path / "tuned", rows=900)
    torch.testing.assert_close(logits(load_model(tmp_path / "tuned").model), logits(tuned), atol=1e-4, rtol=1e-4)


def test_a_saved_tensor_that_repeats_no_other_is_not_passed_over(tiny_folders, tmp_path):
    resized_adapter(tiny_folders["llama"], "llama", tmp_path, modules_to_save=["lm_head"])
    tensors, name = load_file(tmp_path / "adapter_model.safetensors"), "base_model.model.lm_head.modules_to_save.weight"
    save_file(tensors | {name: tensors[name] + 1}, tmp_path / "changed")
    (tmp_path / "changed").replace(tmp_path / "adapter_model.safetensors")
    with pytest.raises(UserError, match="no place for"):
        load_model(tmp_path)


def test_another_models_tokenizer_beside_an_adapter_resizes_nothing(tiny_folders, tmp_path):
    save_idle_adapter(tiny_folders["gpt2"], tmp_path)
    with_added_tokens(tiny_model("roberta")).tokenizer.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="no pair"):
        load_model(tmp_path)
