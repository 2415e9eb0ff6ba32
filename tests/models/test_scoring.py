from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import plain_benchmarks as plain
from tests.tiny import FAMILIES, tiny_model
from whatchanged.models.scoring import Query, log_probabilities

TOKEN = st.integers(5, 800)
model_of = cache(tiny_model)


@st.composite
def queries(draw):
    tokens = draw(st.lists(TOKEN, min_size=1, max_size=6))
    reads = draw(st.lists(st.tuples(st.integers(0, len(tokens) - 1), TOKEN), min_size=1, max_size=4))
    return Query(tuple(tokens), *zip(*reads, strict=True))


@given(st.sampled_from(FAMILIES), st.lists(queries(), min_size=1, max_size=8), st.integers(1, 5))
def test_any_mix_of_lengths_at_any_batch_size_scores_as_alone(family, asked, batch_size):
    with model_of(family).scoring() as model:
        answers = log_probabilities(model, asked, batch_size, "")
    for query in asked:
        alone = plain.log_probabilities(model, list(query.tokens))[query.positions, query.targets]
        assert answers[query] == pytest.approx(alone.numpy(), abs=1e-4)


def test_scoring_restores_each_modules_mode_even_after_an_error():
    model = tiny_model("bert")
    model.model.train()
    model.model.bert.embeddings.eval()
    before = [module.training for module in model.model.modules()]
    with pytest.raises(RuntimeError, match="stop"), model.scoring():
        assert not any(module.training for module in model.model.modules())
        raise RuntimeError("stop")
    assert [module.training for module in model.model.modules()] == before
