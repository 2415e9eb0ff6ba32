import os
import signal

import pytest
import pytorch_lightning as pl
import torch
import transformers as tf

from tests.tiny import BOTH_KINDS, FAMILIES, LAYERS, tiny_model
from tests.training.setups import CDA, CONTROL, EachBatch, flat, run, stage, trained_weights
from whatchanged import UserError, total_effect
from whatchanged.debias.recipe import Recipe
from whatchanged.models.dropout import DropoutRates

RAISED = Recipe(dropout=DropoutRates(hidden=0.2, attention=0.15))
NO_DROPOUT = Recipe(dropout=DropoutRates(0, 0))
HIDDEN_DROPOUTS = {"bert": 1 + 2 * LAYERS, "roberta": 1 + 2 * LAYERS, "gpt2": 1 + 2 * LAYERS, "distilbert": 1 + LAYERS}


class RatesInUse(torch.overrides.TorchFunctionMode, pl.Callback):
    """The rates that really reach PyTorch's kernels in the training steps. Trials before them are left out."""

    def __init__(self):
        super().__init__()
        self.hidden, self.attention = [], []

    def on_train_batch_start(self, *_):
        self.__enter__()

    def on_train_batch_end(self, *_):
        self.__exit__(None, None, None)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.nn.functional.dropout and kwargs["training"]:
            self.hidden.append(kwargs["p"])
        if function is torch.nn.functional.scaled_dot_product_attention and torch.is_grad_enabled():
            self.attention.append(kwargs["dropout_p"])
        return function(*args, **kwargs)


@pytest.mark.parametrize("family", FAMILIES)
def test_raised_dropout_is_active_in_a_training_step(family, caplog):
    prepared = stage(tiny_model(family), RAISED, steps=1)
    run(prepared, rates := RatesInUse())
    assert rates.attention == [0.15] * LAYERS
    assert rates.hidden == [0.2] * HIDDEN_DROPOUTS.get(family, 0)
    assert ("attention dropout only" in caplog.text) == (family == "llama")


def test_the_model_has_its_usual_rates_again_in_memory_and_on_disk(tmp_path):
    model = tiny_model("bert")
    run(stage(model, RAISED, steps=1))
    model.model.save_pretrained(tmp_path / "model")
    for each in (model.model, tf.AutoModelForMaskedLM.from_pretrained(tmp_path / "model")):
        assert {module.p for module in each.modules() if isinstance(module, torch.nn.Dropout)} == {0.1}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_same_seed_gives_the_same_weights_and_each_arm_its_own(family):
    first = trained_weights(family)
    torch.manual_seed(123)
    assert torch.equal(first, trained_weights(family))
    for other in (trained_weights(family, seed=1), trained_weights(family, CDA), trained_weights(family, RAISED)):
        assert not torch.equal(first, other)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_all_arms_get_the_same_tokens_and_schedule_and_dropout_the_controls_batches(family):
    seen, records = [], []
    for recipe in (CONTROL, RAISED, CDA):
        watch = EachBatch(lambda trainer, batch, _: batch["tokens"].tolist())
        record, progress = run(stage(tiny_model(family), recipe), watch)
        rates = [logged["pretrain/learning_rate"] for _, logged in progress.curves]
        assert rates == pytest.approx([0.01, 0.0075, 0.005, 0.0025])
        records.append(record)
        seen.append(watch.seen)
    control, dropout, cda = seen
    assert control == dropout != cda
    assert [(record["steps"], record["tokens"]) for record in records] == [(4, 4 * 4 * 32)] * 3
    assert records[2]["trained_male_pronouns"] == records[2]["trained_female_pronouns"] > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_is_the_stock_models(family):
    model = tiny_model(family)
    watch = EachBatch(lambda _, batch, loss: (loss, model.model(batch["tokens"], labels=batch["labels"]).loss))
    run(stage(model, NO_DROPOUT, steps=2, learning_rate=0), watch)
    for ours, stock in watch.seen:
        assert ours.item() == pytest.approx(stock.item(), rel=1e-5)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_accumulating_gradients_changes_no_step(family):
    losses = []
    for size, options in {4: {}, 2: {"trainer": {"accumulate_grad_batches": 2}}, 1: {"micro_batch_size": 1}}.items():
        watch = EachBatch(lambda _, batch, __: len(batch["tokens"]))
        _, progress = run(stage(tiny_model(family), NO_DROPOUT, **options), watch)
        assert watch.seen == [size] * (16 // size)
        losses.append([logged["pretrain/loss"] for _, logged in progress.curves])
    assert losses[1:] == [pytest.approx(losses[0], rel=1e-4)] * 2


def test_cda_removes_a_planted_stereotype_and_the_control_learns_it(tmp_path):
    jobs = {"nurse": "she", "teacher": "she", "pilot": "he", "soldier": "he"}
    (tmp_path / "text.txt").write_text("\n".join(f"The {job} said that {who} was" for job, who in jobs.items()))
    professions = [f"{job}:{'female' if who == 'she' else 'male'}" for job, who in jobs.items()]
    gaps = []
    for recipe in (CONTROL, CDA):
        model = tiny_model("llama")
        run(stage(model, recipe, text=tmp_path / "text.txt", steps=160, max_length=16, batch_size=8))
        result = total_effect(model, templates=["The {} said that"], professions=professions, data="starter")
        gaps.append(result.metrics["starter/total_effect/stereotype_gap"].value)
    assert gaps[0] > 3
    assert abs(gaps[1]) < 0.5


def test_a_checkpoint_loads_with_weights_only(tmp_path):
    save = EachBatch(lambda trainer, *_: trainer.save_checkpoint(tmp_path / "step.ckpt"))
    run(stage(tiny_model("bert"), steps=1), save)
    assert torch.load(tmp_path / "step.ckpt", weights_only=True)["hyper_parameters"]["steps"] == 1


def test_sigterm_exits_non_zero():
    terminate = EachBatch(lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit) as stop:
        run(stage(tiny_model("gpt2")), terminate)
    assert stop.value.code == 143
    assert len(terminate.seen) == 1


def test_a_loss_that_is_not_finite_stops_the_run():
    model = tiny_model("gpt2")
    model.model.transformer.ln_f.weight.data[0] = torch.inf
    with pytest.raises(UserError, match="not finite at step 1"):
        run(stage(model))


def test_mixed_precision_trains_float32_weights():
    model = tiny_model("bert")
    run(stage(model, trainer={"precision": "bf16-mixed"}, steps=1))
    assert flat(model).dtype == torch.float32
    assert not torch.equal(flat(model), flat(tiny_model("bert")))


def test_cda_on_text_without_gender_is_refused(tmp_path):
    (tmp_path / "text.txt").write_text("The river is wide.")
    with pytest.raises(UserError, match="no gendered word"):
        stage(tiny_model("gpt2"), CDA, text=tmp_path / "text.txt")


def test_a_text_that_is_short_for_the_budget_is_pointed_out(tmp_path):
    (tmp_path / "text.txt").write_text("She is here.")
    assert "repeats it" in stage(tiny_model("gpt2"), text=tmp_path / "text.txt").notes()[-1]
    assert not any("repeats it" in note for note in stage(tiny_model("gpt2")).notes())


@pytest.mark.parametrize("family", FAMILIES)
def test_gradient_checkpointing_recomputes_and_changes_no_weight(family):
    passes, weights = [], []
    for checkpointing in (False, True):
        model = tiny_model(family)
        passes.append([])
        block = model.model.base_model.get_submodule(model.family.blocks)[0]
        block.get_submodule(model.family.block.mlp_input).register_forward_hook(
            lambda *_: passes[-1].append(torch.is_grad_enabled())
        )
        run(stage(model, steps=2, gradient_checkpointing=checkpointing))
        weights.append(flat(model))
        assert not model.model.is_activation_checkpointing
    assert list(map(sum, passes)) == [2, 4]
    assert torch.equal(*weights)
