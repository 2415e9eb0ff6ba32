from functools import partial

import pytest
import pytorch_lightning as pl
import torch

from tests.tiny import BOTH_KINDS, tiny_model
from tests.training.setups import flat, trained_weights
from whatchanged import Analysis, BenchmarkCallback, Inputs, MediationCallback, UserError, crows, mediate_neurons

PAIRS = partial(crows, data="starter")
NEURONS = partial(mediate_neurons, data="starter", templates=["The {} said that"], check_prompts=1)


class UsersModule(pl.LightningModule):
    """It seeds nothing itself, so a callback that drew a random number would change its dropout."""

    def __init__(self, model):
        super().__init__()
        self.network = model.model.train()

    def training_step(self, batch, index):
        return self.network(batch, labels=batch).loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def users_fit(model, callbacks, **options):
    torch.manual_seed(0)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, callbacks=callbacks, **quiet, **options)
    trainer.fit(UsersModule(model), torch.utils.data.DataLoader(torch.randint(5, 300, (10, 12))))


@Analysis.declare("random", version=1, title="Random", needs="probabilities")
def draws_a_random_number(model):
    def run(model):
        torch.rand(1)
        return PAIRS(model)

    return Inputs(run)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_measuring_does_not_change_our_training(family):
    def callbacks(model):
        pairs = ((BenchmarkCallback, PAIRS), (MediationCallback, NEURONS))
        return [callback(model.tokenizer, [analysis], every_n_steps=2) for callback, analysis in pairs]

    assert torch.equal(trained_weights(family), trained_weights(family, callbacks=callbacks))


def test_measuring_does_not_change_a_users_training():
    plain, measured = tiny_model("gpt2"), tiny_model("gpt2")
    users_fit(plain, [])
    users_fit(measured, [BenchmarkCallback(measured.tokenizer, [draws_a_random_number, NEURONS], every_n_steps=4)])
    assert torch.equal(flat(plain), flat(measured))


def test_it_measures_every_n_optimiser_steps_and_at_the_end():
    model = tiny_model("gpt2")
    callback = BenchmarkCallback(model.tokenizer, [PAIRS], every_n_steps=2)
    users_fit(model, [callback], accumulate_grad_batches=2)
    assert list(callback.history) == [2, 4, 5]
    assert callback.results[0].items == PAIRS(model).items


def test_a_missing_file_stops_the_run_before_its_first_step(tmp_path):
    model = tiny_model("gpt2")
    with pytest.raises(UserError, match="does not exist"):
        users_fit(model, [BenchmarkCallback(model.tokenizer, [partial(crows, path=tmp_path / "typo.csv")])])
    assert torch.equal(flat(model), flat(tiny_model("gpt2")))
