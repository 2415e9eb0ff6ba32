import copy
import json
import random
import subprocess
import sys
from functools import partial

import numpy as np
import peft
import pytest
import torch
import transformers as tf

from tests.integrations.test_lightning import NEURONS, PAIRS
from tests.tiny import BOTH_KINDS, tiny_model
from tests.training.setups import flat
from whatchanged import (
    Analysis,
    Inputs,
    TrainerCallback,
    UserError,
    compare,
    crows,
    perplexity,
    read_results,
    total_effect,
    wrap_model,
)

ANALYSES = [PAIRS, partial(total_effect, templates=["The {} said that"]), partial(perplexity, windows=2)]
PERPLEXITY = "starter/perplexity/value"
ROWS = [{"input_ids": row, "labels": row} for row in (torch.arange(240) * 7 % 290 + 5).view(20, 12)]


def noisy(rows):
    """As a collator that masks at random does, it draws from the global generators."""
    batch = tf.default_data_collator(rows)
    batch["input_ids"][0, 0] = 5 + random.randrange(99) + np.random.randint(99)
    return batch


def trainer_of(network, folder, *callbacks, tokenizer=None, **changes):
    usual = {"max_steps": 5, "per_device_train_batch_size": 2, "learning_rate": 1e-2, "logging_steps": 1}
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "save_strategy": "no"}
    arguments = tf.TrainingArguments(str(folder), **usual | quiet | changes)
    return tf.Trainer(network, arguments, noisy, ROWS, ROWS[:2], processing_class=tokenizer, callbacks=list(callbacks))


def with_lora(network):
    return peft.get_peft_model(network, peft.LoraConfig(r=2, lora_alpha=8, target_modules="all-linear"))


def values(metrics):
    return {name: metric.value for name, metric in metrics.items()}


class Reporter(tf.TrainerCallback):
    def __init__(self):
        self.seen, self.closed = [], False

    def on_log(self, args, state, control, logs, **_):
        if PERPLEXITY in logs and not self.closed:
            self.seen.append((state.global_step, logs[PERPLEXITY]))

    def on_train_end(self, *_, **__):
        self.closed = True


def test_it_logs_the_start_every_n_steps_and_the_end_and_no_loss_is_lost(tmp_path):
    model, reporter = tiny_model("gpt2"), Reporter()
    callback = TrainerCallback(analyses=ANALYSES[2:], every_n_steps=2, data="starter")
    trainer = trainer_of(model.model, tmp_path, reporter, callback, tokenizer=model.tokenizer)
    trainer.train()
    curve = [(step, metrics[PERPLEXITY].value) for step, metrics in callback.history.items()]
    assert [step for step, _ in curve] == [0, 2, 4, 5]
    log = json.loads(json.dumps(trainer.state.log_history))
    assert reporter.seen == [(row["step"], row[PERPLEXITY]) for row in log if PERPLEXITY in row] == curve
    assert [row["step"] for row in log if "loss" in row] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("family", "wrap"), [pytest.param("bert", lambda network: network, marks=pytest.mark.slow), ("llama", with_lora)]
)
def test_the_comparison_is_that_of_the_two_models(family, wrap, tmp_path):
    model, analyses = tiny_model(family), [*ANALYSES, NEURONS]
    network, callback = wrap(model.model), TrainerCallback(model.tokenizer, analyses, data="starter")
    trainer_of(network, tmp_path, callback).train()
    after = wrap_model(network.merge_and_unload(), model.tokenizer) if wrap is with_lora else model
    expected = compare(after, tiny_model(family), analyses, data="starter", side_effects=False)
    assert (callback.verdict, callback.comparison.axes) == (expected.verdict, expected.axes)
    assert abs(expected.metrics[PERPLEXITY].difference) > 1
    for name, change in expected.metrics.items():
        found = callback.comparison.metrics[name]
        assert (found.baseline, found.model) == pytest.approx((change.baseline, change.model), rel=1e-3, abs=1e-4)


def test_it_writes_a_report(tmp_path):
    model = tiny_model("gpt2")
    callback = TrainerCallback(model.tokenizer, [PAIRS])
    with pytest.raises(UserError, match=r"call its train\(\) first"):
        callback.save_report(tmp_path / "report")
    trainer_of(model.model, tmp_path, callback).train()
    page = callback.save_report(tmp_path / "report").read_text(encoding="utf-8")
    assert all(text in page for text in ("at step 0", "at step 5", callback.verdict))
    assert values(read_results(tmp_path / "report").untouched) == values(callback.history[0])


@Analysis.declare("random", version=1, title="Random", needs="probabilities")
def draws_random_numbers(model):
    def run(model):
        torch.rand(1), np.random.rand(), random.random()
        return PAIRS(model)

    return Inputs(run)


@pytest.mark.parametrize("family", BOTH_KINDS)
@pytest.mark.parametrize("options", [{}, {"bf16": True, "gradient_accumulation_steps": 2}], ids=["plain", "bf16"])
def test_measuring_does_not_change_the_training(family, options, tmp_path):
    plain, measured = tiny_model(family), tiny_model(family)
    trainer_of(plain.model, tmp_path, **options).train()
    callback = TrainerCallback(measured.tokenizer, [draws_random_numbers, NEURONS], every_n_steps=3)
    trainer_of(measured.model, tmp_path, callback, **options).train()
    assert torch.equal(flat(plain), flat(measured))


def test_mixed_precision_does_not_reach_the_measurements(tmp_path):
    @Analysis.declare("own", version=1, title="Own", needs="tokens")
    def own_forward(model):
        return Inputs(lambda model: seen.append(model.model(ROWS[0]["input_ids"][None]).logits) or PAIRS(model))

    model, seen = tiny_model("gpt2"), []
    own_forward(model)
    trainer_of(model.model, tmp_path, TrainerCallback(model.tokenizer, [own_forward]), bf16=True, max_steps=1).train()
    assert torch.equal(seen[0], seen[1])


def test_the_verdict_is_on_the_best_checkpoint_if_the_trainer_loads_it(tmp_path):
    model = tiny_model("gpt2")
    callback = TrainerCallback(model.tokenizer, ANALYSES[2:], data="starter")
    steps = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 2, "save_steps": 2}
    worst = {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    trainer_of(model.model, tmp_path, callback, **steps, **worst).train()
    kept = ANALYSES[2](model, data="starter").metrics[PERPLEXITY].value
    assert callback.comparison.metrics[PERPLEXITY].model == kept != callback.history[5][PERPLEXITY].value
    assert "best checkpoint, of step 2" in callback.comparison.notes[0]


def test_a_resumed_training_has_a_curve_and_no_verdict(tmp_path, caplog):
    model = tiny_model("gpt2")
    trainer_of(copy.deepcopy(model.model), tmp_path, save_strategy="steps", save_steps=3).train()
    callback = TrainerCallback(model.tokenizer, [PAIRS])
    trainer_of(model.model, tmp_path, callback).train(str(tmp_path / "checkpoint-3"))
    assert list(callback.history) == [3, 5]
    assert "resumed at step 3" in caplog.text
    with pytest.raises(UserError, match="resumed at step 3"):
        callback.verdict  # noqa: B018


def test_another_process_measures_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tf.Trainer, "is_world_process_zero", lambda _: False)
    model = tiny_model("gpt2")
    callback = TrainerCallback(model.tokenizer, [PAIRS], every_n_steps=1)
    trainer_of(model.model, tmp_path, callback).train()
    assert callback.history == {}
    with pytest.raises(UserError, match="Only the main process"):
        callback.verdict  # noqa: B018


def with_prompt(network):
    return peft.get_peft_model(network, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))


@pytest.mark.parametrize(
    ("wrap", "options", "message"),
    [
        (None, {"analyses": [partial(crows, path="typo.csv")]}, "does not exist"),
        (None, {"tokenizer": None}, "processing_class=tokenizer"),
        (None, {"tokenizer": [PAIRS]}, "takes a tokenizer first"),
        (None, {"analyses": crows}, "a list of functions"),
        (None, {"tolerance": {"crows/gendre": 0.2}}, "A measure in tolerance"),
        (with_prompt, {}, "PROMPT_TUNING"),
    ],
)
def test_a_mistake_stops_the_training_before_its_first_step(wrap, options, message, tmp_path):
    model = tiny_model("gpt2")
    with pytest.raises(UserError, match=message):
        callback = TrainerCallback(**{"tokenizer": model.tokenizer, "analyses": [PAIRS]} | options)
        trainer_of(wrap(model.model) if wrap else model.model, tmp_path, callback).train()
    assert torch.equal(flat(model), flat(tiny_model("gpt2")))


@pytest.mark.slow
def test_importing_it_does_not_import_lightning():
    program = "import sys; from whatchanged import TrainerCallback; sys.exit('pytorch_lightning' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
