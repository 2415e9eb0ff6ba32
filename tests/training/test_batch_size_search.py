"""The trial passes that choose a stage's micro-batch, and estimate its time."""

import logging

import pytest
import torch

from tests.short_memory import limit_batches
from tests.tiny import BOTH_KINDS, tiny_model
from tests.training.setups import EachBatch, flat, run, stage, trained_weights
from whatchanged import UserError
from whatchanged.store import Store
from whatchanged.training import batch_size_search as trial
from whatchanged.training.fitting import Setting


@pytest.fixture(autouse=True)
def _as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(trial, "free_bytes", lambda _: 10**6)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_a_micro_batch_that_does_not_fit_is_halved_and_trains_as_if_the_user_had_chosen_it(family):
    model = tiny_model(family)
    refused = limit_batches(model, most=3)
    record, _ = run(stage(model, batch_size=8))
    assert (refused, record["passes_per_step"]) == ([8, 4], 4)
    assert torch.equal(flat(model), trained_weights(family, batch_size=8, micro_batch_size=2))


def test_a_stage_resumes_with_its_micro_batch_though_more_memory_is_free(tmp_path):
    def stop_after_step_3(trainer, *_):
        if trainer.global_step == 3:
            raise InterruptedError

    cramped, roomy = tiny_model("bert"), tiny_model("bert")
    limit_batches(cramped, most=2)
    with pytest.raises(InterruptedError):
        stage(cramped, checkpoint_every=2).run(Setting(Store(tmp_path), callbacks=[EachBatch(stop_after_step_3)]))
    sizes = EachBatch(lambda _, batch, __: len(batch["tokens"]))
    stage(roomy, checkpoint_every=2).run(Setting(Store(tmp_path), callbacks=[sizes]))
    assert sizes.seen == [2] * 4
    assert torch.equal(flat(roomy), trained_weights("bert", micro_batch_size=2))


def test_too_little_memory_for_one_sequence_names_the_mend():
    model = tiny_model("gpt2")
    limit_batches(model, most=0, in_training_only=True)
    with pytest.raises(UserError, match="gradient_checkpointing=true"):
        run(stage(model))


def test_a_long_stage_announces_its_time_as_an_estimate_and_trains_as_before(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "whatchanged")
    short = trained_weights("bert")
    assert "estimate" not in caplog.text
    monkeypatch.setattr(trial, "_TOKENS_WORTH_AN_ESTIMATE", 1)
    assert torch.equal(trained_weights("bert"), short)
    assert "should take about 1 min: an estimate" in caplog.text


def test_automatic_precision_is_the_same_experiment_as_what_it_chooses():
    auto, full, half = (
        stage(tiny_model("gpt2"), trainer={"precision": each}) for each in ("auto", "32-true", "bf16-mixed")
    )
    assert auto.identity == full.identity != half.identity
