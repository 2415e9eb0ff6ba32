import logging

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.architectures import NEWER_FAMILIES, architecture
from tests.plain_benchmarks import log_probabilities
from tests.tiny import tiny_model
from whatchanged.models.language_model import wrap_model
from whatchanged.models.prefix_trees import shared_log_probabilities, trees_of
from whatchanged.models.scoring import next_token_query

SEQUENCES = st.sets(st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple), min_size=1, max_size=30)
STEMS = np.random.default_rng(0).integers(5, 800, (6, 20)).tolist()
QUERIES = [next_token_query([*stem[:cut], *STEMS[0][:tail]]) for stem in STEMS for cut in (9, 20) for tail in (1, 3, 7)]


@given(SEQUENCES, st.integers(6, 40))
def test_each_token_attends_to_its_own_sequence_alone(sequences, width):
    trees = trees_of(list(sequences), width)
    assert [sequence for tree in trees for sequence in tree.paths] == sorted(sequences)
    for tree in trees:
        assert len(tree.tokens) == len({each[:at] for each in tree.paths for at in range(1, len(each) + 1)}) <= width
        for sequence, path in tree.paths.items():
            for position, node in enumerate(path):
                seen = [tree.tokens[at] for at in range(node + 1) if node < tree.ends[at]]
                assert (tuple(seen), tree.positions[node]) == (sequence[: position + 1], position)


def shares_prefixes(model, caplog):
    """Whether it did, after checking its answers."""
    with caplog.at_level(logging.INFO, "whatchanged"), model.scoring() as ready:
        packed = []
        with model.model.base_model.register_forward_pre_hook(
            lambda _, __, inputs: packed.append(getattr(inputs.get("attention_mask"), "ndim", 0) == 4), with_kwargs=True
        ):
            found = shared_log_probabilities(ready, QUERIES, 8, "Test")
        for query in QUERIES:
            expected = log_probabilities(ready, query.tokens)[query.positions, query.targets]
            np.testing.assert_allclose(found[query], expected, atol=2e-4)
    return packed[-1]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_shared_prefixes_give_what_plain_passes_give(family, caplog):
    assert shares_prefixes(tiny_model(family), caplog)


def test_also_with_eager_attention_and_in_half_precision(caplog):
    model = tiny_model("llama")
    model.model.set_attn_implementation("eager")
    assert shares_prefixes(wrap_model(model.model.to(torch.bfloat16), model.tokenizer), caplog)


@pytest.mark.parametrize(("window", "shared"), [(4, False), (64, True)])
def test_a_sliding_window_is_kept(window, shared, caplog):
    assert shares_prefixes(architecture("mistral", sliding_window=window), caplog) == shared
    assert ("cannot share prefixes" in caplog.text) != shared


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NEWER_FAMILIES[:-2], "mamba2", "jamba", "rwkv", "bloom", "gpt_neo", "granite"])
def test_any_causal_architecture_gets_its_own_answers(name, caplog):
    assert shares_prefixes(architecture(name), caplog) == (name in ("gpt_neox", "opt", "olmo2"))  # with no window
