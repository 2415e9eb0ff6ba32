from functools import partial

import pytest
import pytorch_lightning as pl
import torch
import transformers as tf

from tests.corpora import comments, load, write_csv
from tests.tiny import BOTH_KINDS, FAMILIES, LAYERS, WIDTH, tiny_model
from tests.training.setups import EachBatch, budget_of, flat, run, stage, trained_weights, trainer_options
from tests.training.test_finetuning import tune
from tests.training.test_stage import HIDDEN_DROPOUTS, RAISED, RatesInUse
from whatchanged import BenchmarkCallback, UserError, crows, mediate_heads, mediate_neurons
from whatchanged.config import FinetuneConfig, PretrainConfig
from whatchanged.models.classifier import attach_classifier
from whatchanged.results.records import metrics_of
from whatchanged.store import Store
from whatchanged.training.fitting import Setting, budget_identity
from whatchanged.training.trainable import adapted_layers, lora_record, low_rank

RANK = 2
LORA = {"lora_rank": RANK, "learning_rate": 1e-4}
LINEAR_IN_A_BLOCK = {"bert": 6, "roberta": 6, "distilbert": 6, "gpt2": 4, "llama": 7}
TOKENS = torch.arange(5, 29).view(2, 12)


def changes(after, before):
    old = before.state_dict()
    assert list(after.state_dict()) == list(old)
    return {name: new - old[name] for name, new in after.state_dict().items() if not torch.equal(new, old[name])}


def ranks(changed):
    return {int(torch.linalg.matrix_rank(change, atol=1e-6)) for change in changed.values()}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_matrix_of_a_block_changes_by_the_rank_and_nothing_else_changes(family):
    model = tiny_model(family)
    watch = EachBatch(lambda trainer, *_: sum(each["exp_avg"].numel() for each in trainer.optimizers[0].state.values()))
    record, _ = run(stage(model, **LORA), watch)
    changed = changes(model.model, tiny_model(family).model)
    assert len(changed) == record["lora"]["layers"] == LAYERS * LINEAR_IN_A_BLOCK[family]
    assert ranks(changed) == {RANK}
    assert watch.seen[-1] == RANK * sum(sum(change.shape) for change in changed.values())
    assert record["lora"]["trained_share"] == pytest.approx(watch.seen[-1] / len(flat(model)))
    assert all(weight.requires_grad and weight.grad is None for weight in model.model.parameters())
    assert not hasattr(model.model, "peft_config")


SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "pad_token_id": 0}
HEADS = {"num_attention_heads": 2, "intermediate_size": 24}
EXPERTS = HEADS | {"num_key_value_heads": 2, "num_local_experts": 4}
ODD_ONES = {
    "mamba": {},
    "mixtral": EXPERTS,
    "phimoe": EXPERTS,  # its router is a Linear that also chooses
    "falcon": {"num_attention_heads": 2},  # its layers are subclasses of Linear
    "gpt_neox": HEADS,
    "albert": HEADS | {"embedding_size": 8},  # its blocks are one module
    "electra": HEADS | {"embedding_size": 8},
}


@pytest.mark.parametrize("kind", ODD_ONES)
def test_on_other_architectures_every_adapter_is_used_and_merging_changes_no_output(kind):
    loader = tf.AutoModelForMaskedLM if kind in ("albert", "electra") else tf.AutoModelForCausalLM
    torch.manual_seed(0)
    model = loader.from_config(tf.AutoConfig.for_model(kind, **SIZES | ODD_ONES[kind])).eval()
    names, layers, before = list(model.state_dict()), adapted_layers(model), model(TOKENS).logits
    with low_rank(model, budget_of(PretrainConfig, **LORA), seed=0):
        model(TOKENS, labels=TOKENS).loss.backward()
        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        assert len(trained) == 2 * len(layers) >= 8
        for weight in (weight for name, weight in trained.items() if "lora_B" in name):
            assert weight.grad.any()
            weight.data -= 1e-3 * weight.grad.sign()
        adapted = model(TOKENS).logits
    assert list(model.state_dict()) == names
    assert (adapted - before).abs().max() > 1e-2
    torch.testing.assert_close(model(TOKENS).logits, adapted, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("kind", "alpha"), [(PretrainConfig, 1024), (FinetuneConfig, 256)])
def test_the_merged_change_is_scaled_by_the_recorded_alpha(kind, alpha):
    model, budget = tiny_model("bert").model, budget_of(kind, **LORA)
    with torch.no_grad(), low_rank(model, budget, seed=0):
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            weight.fill_(0.01)
    for change in (changed := changes(model, tiny_model("bert").model)).values():
        torch.testing.assert_close(change, torch.full_like(change, alpha * 0.01**2))
    assert lora_record(budget, model)["lora"]["alpha"] == alpha
    assert changed


def test_the_adapters_start_is_a_function_of_the_seed_alone():
    def start(seed):
        model, state = tiny_model("gpt2"), torch.manual_seed(len(starts)).get_state()
        with low_rank(model.model, budget_of(PretrainConfig, **LORA), seed):
            assert torch.equal(torch.get_rng_state(), state)
            return flat(model)

    starts = []
    for seed in (0, 0, 2**64 - 1):
        starts.append(start(seed))
    assert torch.equal(starts[0], starts[1])
    assert not torch.equal(starts[0], starts[2])


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_gradient_checkpointing_changes_no_weight(family):
    assert torch.equal(trained_weights(family, **LORA), trained_weights(family, gradient_checkpointing=True, **LORA))


def test_raised_dropout_is_active():
    prepared = stage(tiny_model("bert"), RAISED, steps=1, **LORA)
    run(prepared, rates := RatesInUse())
    assert (rates.attention, rates.hidden) == ([0.15] * LAYERS, [0.2] * HIDDEN_DROPOUTS["bert"])


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_measuring_the_adapted_model_gives_the_merged_ones_results_and_changes_no_weight(family):
    analyses = [
        partial(crows, data="starter"),
        partial(mediate_neurons, data="starter", templates=["The {} said that"], check_prompts=1),
        partial(mediate_heads, data="starter", limit=2),
    ]
    model = tiny_model(family)
    callback = BenchmarkCallback(model.tokenizer, analyses, every_n_steps=3)
    run(stage(model, **LORA), callback)
    assert torch.equal(flat(model), trained_weights(family, **LORA))
    merged = [analysis(model) for analysis in analyses]
    assert callback.history[4].keys() == metrics_of(merged).keys()
    for during, after in zip(callback.results[1:], merged[1:], strict=True):
        assert during.arrays["indirect"] == pytest.approx(after.arrays["indirect"], abs=1e-4)
    untouched = analyses[2](tiny_model(family))
    assert merged[2].arrays["indirect"] != pytest.approx(untouched.arrays["indirect"], abs=1e-4)


class Crash(pl.Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 3:
            raise ZeroDivisionError


def test_it_resumes_and_is_reused_bit_for_bit_from_files_that_hold_only_the_adapter(tmp_path, caplog):
    def train(*callbacks):
        stage(model, checkpoint_every=2, **LORA).run(Setting(Store(tmp_path), callbacks=callbacks))

    def stored(name):
        return torch.load(next(tmp_path.rglob(name)), weights_only=True)

    caplog.set_level("INFO", "whatchanged")
    model, whole = tiny_model("gpt2"), trained_weights("gpt2", **LORA)
    with pytest.raises(ZeroDivisionError):
        train(Crash())
    assert torch.equal(flat(model), flat(tiny_model("gpt2")))
    names = list(stored("checkpoint.pt")["state_dict"])
    for how in ("Resuming debiasing at step 2", "Reusing the stage"):
        model = tiny_model("gpt2")
        train()
        assert how in caplog.text
        assert torch.equal(flat(model), whole)
    names += stored("weights.pt")
    assert len(names) == 2 * 2 * LAYERS * LINEAR_IN_A_BLOCK["gpt2"]
    assert all("lora_" in name for name in names)


@pytest.mark.parametrize("family", ["bert", "distilbert", "gpt2"])
def test_fine_tuning_trains_the_new_head_in_full_and_the_shared_encoder_by_the_rank(family, tmp_path):
    corpus = load("file", write_csv(tmp_path / "a.csv", ["text", "label"], comments(100)))
    model, start = tiny_model(family), tiny_model(family)
    classifier, record = tune(model, corpus, **LORA)
    encoder = changes(model.model, start.model)
    assert (len(encoder), ranks(encoder)) == (record["lora"]["layers"], {RANK})
    new = attach_classifier(start, 32, seed=0).model
    head = new.state_dict().keys() - start.model.state_dict().keys()
    assert (family == "bert") == any("pooler" in name for name in head)
    assert changes(classifier.model, new).keys() == encoder.keys() | head
    assert all(classifier.model.get_parameter(name) is model.model.get_parameter(name) for name in encoder)


def test_a_rank_is_part_of_the_identity_and_none_adds_nothing_to_it():
    def identity(rank):
        return budget_identity(budget_of(PretrainConfig, lora_rank=rank), trainer_options())

    assert identity(2) != identity(4)
    assert identity(2).keys() - identity(None).keys() == {"lora"}
    assert not any("lora" in name for name in identity(None))


def test_a_rank_above_the_full_one_is_refused_and_a_high_rate_pointed_out():
    with pytest.raises(UserError, match=f"lora_rank must be at most {WIDTH}"):
        stage(tiny_model("gpt2"), lora_rank=WIDTH + 1)
    for rate, is_high in {5e-5: False, 3e-4: True}.items():
        notes = " ".join(stage(tiny_model("gpt2"), lora_rank=RANK, learning_rate=rate).notes())
        assert "LoRA (pretrain.lora_rank=2)" in notes
        assert ("can damage" in notes) == is_high
