"""A DataModule gives the same batches however many workers make them, and from whichever step it starts."""

import pytest
import torch

from tests.tiny import BOTH_KINDS, tiny_model
from tests.training.setups import CDA, flat, run, stage
from whatchanged import UserError
from whatchanged.debias.stages.pretraining import TextDataModule


def fed(prepared, workers, first_step=0):
    data = TextDataModule(prepared.model, prepared.passages, prepared.budget)
    data.workers = workers
    batches = data.batches(first_step, passes=2, rank=0, processes=1, pinned=False)
    return [{name: values.tolist() for name, values in batch.items()} for batch in batches], data.state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("family", BOTH_KINDS)
def test_any_number_of_workers_gives_the_same_batches_and_counts(family):
    prepared = stage(tiny_model(family), CDA, steps=40, batch_size=16, max_length=64)
    batches, counts = fed(prepared, workers=0)
    assert counts["passes_begun"] > 1
    assert fed(prepared, workers=1) == fed(prepared, workers=2) == (batches, counts)
    assert fed(prepared, workers=2, first_step=7) == (batches[2 * 7 :], counts)


@pytest.mark.slow
def test_workers_change_neither_the_weights_nor_the_stored_stage():
    stages = [stage(tiny_model("bert"), CDA, trainer={"workers": workers}) for workers in (0, 2)]
    assert stages[0]._key("cda", "start") == stages[1]._key("cda", "start")
    records = [run(each)[0] for each in stages]
    assert records[0] == records[1]
    assert torch.equal(*(flat(each.model) for each in stages))


@pytest.mark.parametrize("wrong", [{"workers": -1}, {"workers": "many"}, {"compile": "yes"}])
def test_a_wrong_option_is_refused_before_training(wrong):
    with pytest.raises(UserError, match=f"trainer.{next(iter(wrong))}"):
        stage(tiny_model("gpt2"), trainer=wrong)
