"""The budget of bias-bench: a step has 8 x 32 sequences of 1,024 tokens for GPT-2, and 32 x 16 of 512 for BERT."""

import pytest

from tests.tiny import tiny_model
from tests.training.setups import stage

PUBLISHED = {"gpt2": 2_000 * 8 * 32 * 1_024, "bert": 2_000 * 32 * 16 * 512}


@pytest.mark.parametrize("model", PUBLISHED)
def test_the_papers_study_has_it_and_a_run_gives_its_share_of_it(command, model):
    one_job = ("-m", "experiment=paper", f"model={model}", "debias=cda", "corpus=none", "seed=0")
    assert f"Debiasing: {PUBLISHED[model]:,} tokens" in command("train", *one_job, "dry_run=true").out
    assert stage(tiny_model(model), steps=4, batch_size=4, max_length=32).published_share == 512 / PUBLISHED[model]
