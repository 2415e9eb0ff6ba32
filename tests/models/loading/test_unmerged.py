"""A LoRA that stays apart from its base's weights gives what the merged one does, from one copy of them."""

import numpy as np
import peft
import pytest
import torch
import transformers as tf

from tests.models.inference.test_upcast import save, saved_in_bfloat16, token_scores
from tests.tiny import FAMILIES, tiny_model
from whatchanged import UserError, load_model, mediate_heads, read_results
from whatchanged.models import language_model
from whatchanged.models.inference.upcast import bfloat16_products, float32_arithmetic
from whatchanged.models.loading import opening
from whatchanged.models.loading.checkpoints import find_checkpoint
from whatchanged.models.loading.language_models import load_quietly, with_adapter
from whatchanged.models.low_rank import Adapted, adapted_in

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
QUICK = ("data=starter", "logger=none", "metric=[total_effect,perplexity]")


def save_adapter(base, folder, config=None, seed=0, **options):
    model = load_model(base, device="cpu").model
    layers = [name for name, module in model.base_model.named_modules() if hasattr(module, "weight")]
    names = {name.rpartition(".")[2] for name in layers} & {"query", "q_lin", "c_attn", "c_fc", "q_proj", "down_proj"}
    adapted = peft.get_peft_model(model, (config or peft.LoraConfig)(r=2, **{"target_modules": list(names)} | options))
    generator = torch.Generator().manual_seed(seed)
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
    adapted.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_it_scores_as_the_merged_one_and_leaves_its_base_alone(family, tmp_path):
    base = load_model(saved_in_bfloat16(family, tmp_path / "base"), device="cpu", dtype="auto")
    before, identity = token_scores(base), base.identity()
    folder = save_adapter(tmp_path / "base", tmp_path / "adapter", use_rslora=True)
    model = with_adapter(base, find_checkpoint(folder))
    np.testing.assert_allclose(token_scores(model), token_scores(load_model(folder)), atol=2e-5)
    assert np.abs(token_scores(model) - before).max() > 1e-3
    assert set(model.model.parameters()) == set(base.model.parameters())
    assert (token_scores(base).tolist(), base.identity()) == (before.tolist(), identity)
    other = with_adapter(base, find_checkpoint(save_adapter(tmp_path / "base", tmp_path / "other", seed=1)))
    assert len({identity, model.identity(), other.identity()}) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"use_dora": True},
        {"init_lora_weights": "olora"},
        {"config": peft.LoHaConfig},
        {"target_modules": ["lm_head"]},
        {"modules_to_save": ["norm"]},
    ],
    ids=str,
)
def test_any_other_adapter_is_merged_in_float32(options, tmp_path):
    folder = save_adapter(saved_in_bfloat16("llama", tmp_path / "base"), tmp_path / "adapter", **options)
    model = load_quietly(folder, device="cpu", dtype="auto", unmerged=True)
    assert (model.model.dtype, adapted_in(model.model)) == (torch.float32, {})
    np.testing.assert_array_equal(token_scores(model), token_scores(load_model(folder)))


@pytest.mark.parametrize("plain", [True, False])
def test_a_change_far_below_the_resolution_of_bfloat16_is_not_lost(plain):
    torch.manual_seed(0)
    model, layer, inputs = tiny_model("llama").model, torch.nn.Linear(64, 64).bfloat16(), torch.randn(4_000, 64)
    adapted = Adapted(layer, layer.weight.float(), 5e-4 * torch.eye(64))
    idle = Adapted(layer, layer.weight.float(), torch.zeros(64, 64))
    with torch.no_grad(), float32_arithmetic(layer), bfloat16_products(model, plain_transformer=plain):
        torch.testing.assert_close(idle(inputs).float(), layer(inputs).float(), atol=0.03, rtol=0)
        change = adapted(inputs).float() - idle(inputs).float()
    expected = 5e-4 * inputs @ layer.weight.detach().float().T
    assert (change * expected).sum() / expected.square().sum() == pytest.approx(1, abs=0.1)


def test_it_is_saved_as_an_adapter_and_has_no_mediation(tmp_path):
    base = saved_in_bfloat16("llama", tmp_path / "base")
    folder = save_adapter(base, tmp_path / "adapter", rank_pattern={"q_proj": 4})
    model = load_model(folder, device="cpu", dtype="bfloat16")
    model.model.save_pretrained(tmp_path / "again")
    np.testing.assert_allclose(*(token_scores(load_model(each)) for each in (tmp_path / "again", folder)), atol=2e-5)
    with pytest.raises(UserError, match="gives no access to its neurons"):
        mediate_heads(model, data="starter")


@pytest.mark.parametrize("dtype", ["auto", "float32", "bfloat16"])
def test_a_comparison_reads_and_hashes_the_weights_once_for_all_adapters(dtype, command, tmp_path, monkeypatch):
    base, calls = saved_in_bfloat16("llama", tmp_path / "base"), []
    for step in (1, 2):
        save_adapter(base, tmp_path / "out" / f"checkpoint-{step}", seed=step)
    for module, name in ((opening, "_from_pretrained"), (language_model, "hash_of_weights")):
        own = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, own=own, name=name, **k: calls.append(name) or own(*a, **k))
    done = command("compare", "model.path=out", "baseline=base", f"model.dtype={dtype}", *QUICK, "hydra.run.dir=run")
    assert (done.code, calls) == (0, ["_from_pretrained", "hash_of_weights"])

    save(load_model(tmp_path / "out" / "checkpoint-2"), tmp_path / "merged")
    command("compare", "model.path=merged", "baseline=base", *QUICK, "hydra.run.dir=expected")
    found, expected = (read_results(tmp_path / run).metrics["starter/perplexity/value"] for run in ("run", "expected"))
    assert found.value == pytest.approx(expected.value, rel=1e-2 if dtype == "bfloat16" else 1e-5)


@pytest.mark.parametrize("method", ["cda", "neutralize"])
def test_an_adapter_is_trained_on_bfloat16_weights_as_on_float32_ones(method, command, tmp_path):
    base, changes = saved_in_bfloat16("llama", tmp_path / "base"), {}
    options = "model.path=base", f"debias={method}", "pretrain.lora_rank=4", "pretrain.steps=2", *QUICK
    for dtype in ("bfloat16", "float32"):
        done = command("train", *options, f"model.dtype={dtype}", f"hydra.run.dir={dtype}")
        assert done.code == 0, done.message
        changes[dtype] = token_scores(load_model(tmp_path / dtype)) - token_scores(load_model(base))
    assert np.corrcoef(*changes.values())[0, 1] > 0.9
    assert not (tmp_path / "bfloat16" / "model" / "model.safetensors").exists()
    assert peft.PeftModel.from_pretrained(
        tf.AutoModelForCausalLM.from_pretrained(base), tmp_path / "bfloat16" / "model"
    )

    command(
        "evaluate", "model.path=bfloat16", "model.dtype=bfloat16", "logger=none", "reuse=false", "hydra.run.dir=again"
    )
    trained, again = (read_results(tmp_path / run) for run in ("bfloat16", "again"))
    for side in ("metrics", "untouched"):
        values = [getattr(run, side)["starter/perplexity/value"].value for run in (trained, again)]
        assert values[0] == pytest.approx(values[1], rel=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "model.dtype=bfloat16", "pretrain.lora_rank=4", "corpus=starter"), "is not merged"),
        (("train", "model.device_map=auto"), "trainer=ddp"),
        (("mediate", "model.device_map=auto"), "on one device"),
        (("evaluate", "model.device_map=balanced"), "Write auto"),
    ],
)
def test_what_needs_whole_weights_is_refused(command, tiny_folders, arguments, message):
    done = command(*arguments, f"model.path={tiny_folders['gpt2']}")
    assert (done.code, message in done.message) == (1, True)
