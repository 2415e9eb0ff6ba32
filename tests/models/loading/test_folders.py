"""A folder that can be read in two ways gives the right model, or a refusal that lists the choices."""

import json
import os
import shutil

import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

from tests.architectures import build
from tests.integrations.test_hugging_face import trainer_of
from tests.models.loading.test_adapters import logits
from tests.shipped import QUICK, save, save_idle_adapter
from tests.tiny import tiny_model
from whatchanged import UserError, load_model, perplexity, read_results, wrap_model
from whatchanged.models.loading.checkpoints import find_checkpoint
from whatchanged.models.loading.series import saved_in

HOUR = 3_600


def saved(folder, seed, *, age=0, **state):
    """`age` is in seconds, and `state` is what the `Trainer` has recorded."""
    save(tiny_model("gpt2", seed), folder)
    if state:
        (folder / "trainer_state.json").write_text(json.dumps(state))
    os.utime(folder / "model.safetensors", (2e9 - age, 2e9 - age))
    return folder


def log(*losses):
    return [{"step": step, "loss": loss} for step, loss in enumerate(losses, 1)]


def rewrite(file, change):
    save_file(dict(change(name, tensor) for name, tensor in load_file(file).items()), file, {"format": "pt"})


@pytest.mark.parametrize("name", ["final", "final_model", "model"])
def test_a_final_folder_is_the_last_model(tmp_path, name):
    saved(tmp_path / "checkpoint-10", 1)
    final = saved(tmp_path / name, 2)
    assert [each.folder.name for each in saved_in(tmp_path)] == ["checkpoint-10", name]
    assert find_checkpoint(tmp_path).source == str(final)


@pytest.mark.parametrize(
    "names", [("", "final"), ("checkpoint-10", "best"), ("", "merged"), ("one", "two"), ("", "saves/model/lora/sft")]
)
def test_several_candidates_are_listed(tmp_path, names):
    for seed, name in enumerate(names):
        saved(tmp_path / name, seed)
    with pytest.raises(UserError, match="Name the one") as refusal:
        load_model(tmp_path)
    listed = str(refusal.value).rpartition("mean: ")[2].removesuffix(".").split(", ")
    assert {find_checkpoint(path).source for path in listed} == {str(tmp_path / name) for name in names}


def test_a_copy_and_a_part_of_the_model_are_no_other_candidates(tmp_path):
    saved(tmp_path / "last-checkpoint", 1), saved(tmp_path, 1)
    (saved(tmp_path / "2_Dense", 2) / "config.json").write_text('{"in_features": 16}')
    (saved(tmp_path / "epoch_0", 3) / "config.json").unlink()  # as Accelerate saves its state
    assert find_checkpoint(tmp_path).source == str(tmp_path)


def test_a_short_name_is_the_hubs_model_though_tuned_ones_lie_in_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "gpt2" / "tuned", 1)
    assert find_checkpoint("gpt2").source == "openai-community/gpt2"


def test_a_later_file_of_other_weights_is_refused_whatever_its_name(tmp_path):
    os.utime(save(tiny_model("gpt2"), tmp_path) / "model.safetensors", (0, 0))
    (tmp_path / "pytorch_model.bin").write_text("version https://git-lfs")
    state = tiny_model("gpt2").model.state_dict()
    torch.save({f"module.{name}": tensor for name, tensor in state.items()}, tmp_path / "model.pt")
    assert any("model.pt" in note for note in load_model(tmp_path).notes)
    torch.save(tiny_model("gpt2", 1).model.state_dict(), tmp_path / "model.pt")
    with pytest.raises(UserError, match=r"two different models.*model\.pt was written last"):
        load_model(tmp_path)


def test_an_adapter_inside_its_base_is_refused_as_one_model_and_compared_with_it(command, tmp_path):
    base = save(tiny_model("gpt2"), tmp_path / "base")
    rewrite(
        save_idle_adapter(base, base / "tuned") / "adapter_model.safetensors", lambda name, tensor: (name, tensor + 1)
    )
    options = ("baseline=base", "metric=perplexity", *QUICK[:2], "hydra.run.dir=run")
    refused = command("compare", "model.path=base", *options)
    assert (refused.code, "base/tuned" in refused.message, "base/config.json" in refused.message) == (1, True, True)
    assert command("compare", "model.path=base/tuned", *options).code == 0
    run, name = read_results(tmp_path / "run"), "starter/perplexity/value"
    own = perplexity(tiny_model("gpt2"), data="starter").metrics[name].value
    assert run.untouched[name].value == pytest.approx(own)
    assert run.metrics[name].value != pytest.approx(own)


@pytest.mark.parametrize(
    "layout",
    [
        {"checkpoint-100": {"age": HOUR}, "checkpoint-10": {}},
        {"checkpoint-100": {"max_steps": 100}, "checkpoint-10": {"max_steps": 10}},
        {"checkpoint-100": {"age": HOUR, "max_steps": 100}, "": {"global_step": 10, "max_steps": 10}},
        {"checkpoint-2": {"log_history": log(5, 4)}, "checkpoint-3": {"log_history": log(5, 3, 2)}},
        {
            "checkpoint-6": {"age": HOUR, "max_steps": 6, "log_history": log(5)},
            "checkpoint-2": {"max_steps": 6, "log_history": log(5)},
        },
        {"": {"age": HOUR}, "checkpoint-10": {"max_steps": 100}},
    ],
)
def test_what_an_earlier_training_left_is_never_taken_for_the_last(tmp_path, layout):
    for seed, (name, options) in enumerate(layout.items()):
        saved(tmp_path / name, seed, **options)
    with pytest.raises(UserError, match="more than one training"):
        saved_in(tmp_path)


@pytest.mark.parametrize(
    "layout",
    [
        # Copies, whose times are in another order.
        {
            "checkpoint-2": (1, {"max_steps": 3, "log_history": log(5, 4)}),
            "checkpoint-3": (2, {"age": HOUR, "max_steps": 3, "log_history": log(5, 4, 3)}),
        },
        {"checkpoint-3": (1, {}), "": (1, {"age": HOUR})},
        # A training that was resumed for more steps.
        {"checkpoint-2": (1, {"age": HOUR, "max_steps": 2}), "checkpoint-9": (2, {"max_steps": 9})},
    ],
)
def test_one_training_is_read_in_its_order(tmp_path, layout):
    folders = [saved(tmp_path / name, seed, **options) for name, (seed, options) in layout.items()]
    assert [each.folder for each in saved_in(tmp_path)] == folders


def test_a_real_trainers_second_training_in_one_folder_is_noticed(tmp_path):
    saving = {"save_strategy": "steps", "save_steps": 2, "logging_steps": 500}
    trainer_of(tiny_model("gpt2").model, tmp_path, max_steps=4, **saving).train()
    assert [each.step for each in saved_in(tmp_path)] == [2, 4]
    trainer_of(tiny_model("gpt2", 1).model, tmp_path, max_steps=2, **saving).train()
    with pytest.raises(UserError, match="checkpoint-2 was written after checkpoint-4"):
        saved_in(tmp_path)


@pytest.mark.parametrize("form", ["shards", "pickle"])
def test_old_weights_beside_newer_ones_are_refused_and_a_copy_is_not(tmp_path, form):
    def save_again(model):
        if form == "shards":
            model.save_pretrained(tmp_path, max_shard_size="30KB")
        else:
            torch.save(model.half().state_dict(), tmp_path / "pytorch_model.bin")

    save(tiny_model("gpt2"), tmp_path)
    save_again(tiny_model("gpt2").model)
    assert load_model(tmp_path).identity() == load_model(save(tiny_model("gpt2"), tmp_path / ".copy")).identity()
    newer = tiny_model("gpt2").model
    newer.transformer.h[1].mlp.c_fc.bias.data[3] += 1
    save_again(newer)
    with pytest.raises(UserError, match="two different models"):
        load_model(tmp_path)


def test_a_single_file_that_replaced_shards_is_read(tmp_path):
    save(tiny_model("gpt2"), tmp_path, max_shard_size="30KB")
    newer = tiny_model("gpt2", 1)
    assert torch.equal(logits(load_model(save(newer, tmp_path)).model), logits(newer.model))


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
@pytest.mark.parametrize(
    "rename",
    [
        *(f"{prefix}{{}}".format for prefix in ("_orig_mod.", "module.", "pretrained_model.", "module._orig_mod.")),
        lambda name: name.replace(".1.", ".1._checkpoint_wrapped_module._orig_mod."),
    ],
)
def test_weights_that_were_saved_from_a_wrapper_load_and_save_as_plain_ones(tiny_folders, tmp_path, family, rename):
    folder = shutil.copytree(tiny_folders[family], tmp_path / "wrapped")
    rewrite(folder / "model.safetensors", lambda name, tensor: (rename(name), tensor))
    model = load_model(folder, device="cpu").model
    assert torch.equal(logits(model), logits(tiny_model(family).model))
    model.save_pretrained(tmp_path / "again")
    again, plain = (load_file(each / "model.safetensors") for each in (tmp_path / "again", tiny_folders[family]))
    assert again.keys() == plain.keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensor: torch.empty(0), "are empty.*zero_to_fp32"),
        (torch.flatten, "are flattened.*full state dict"),
        (lambda tensor: torch.cat([tensor, tensor]), "its config.json asks for"),
    ],
)
def test_weights_of_another_shape_are_explained(tiny_folders, tmp_path, change, message):
    folder = shutil.copytree(tiny_folders["llama"], tmp_path / "sharded")
    rewrite(folder / "model.safetensors", lambda name, tensor: (name, change(tensor) if "mlp" in name else tensor))
    with pytest.raises(UserError, match=message):
        load_model(folder)


def test_a_model_that_differs_in_a_saved_buffer_does_not_get_its_baselines_scores(command, tmp_path):
    network, tokenizer = build("deepseek_v3")
    save(wrap_model(network, tokenizer), tmp_path / "before")
    for name, buffer in network.named_buffers():
        if name.endswith("e_score_correction_bias"):
            buffer[0] = 9
    after = wrap_model(network, tokenizer)
    save(after, tmp_path / "after")
    done = command(
        "compare", "model.path=after", "baseline=before", "metric=perplexity", *QUICK[:2], "hydra.run.dir=run"
    )
    run, name = read_results(tmp_path / "run"), "starter/perplexity/value"
    assert run.metrics[name].value == pytest.approx(perplexity(after, data="starter").metrics[name].value)
    assert run.metrics[name].value != pytest.approx(run.untouched[name].value)
    assert "identical" not in done.out


@pytest.mark.parametrize(
    ("owner", "step", "error"),
    [
        (tf.AutoModelForCausalLM, "from_pretrained", torch.OutOfMemoryError("CUDA out of memory.")),
        (tf.AutoModelForCausalLM, "from_pretrained", MemoryError()),
        (tf.AutoModelForCausalLM, "from_pretrained", RuntimeError("DefaultCPUAllocator: can't allocate memory")),
    ],
)
def test_a_lack_of_memory_while_loading_is_a_clear_error(tiny_folders, monkeypatch, owner, step, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(owner, step, fail)
    with pytest.raises(UserError, match="not enough memory to load"):
        load_model(tiny_folders["gpt2"])
