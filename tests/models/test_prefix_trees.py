import logging

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.architectures import NEWER_FAMILIES, architecture
from tests.plain_benchmarks import log_probabilities
from tests.tiny import tiny_model
from whatchanged.models import scoring
from whatchanged.models.language_model import wrap_model
from whatchanged.models.prefix_trees import Blocks, Tree, shared_lengths
from whatchanged.models.scoring import next_token_query

SEQUENCES = st.sets(st.lists(st.integers(0, 2), min_size=1, max_size=20).map(tuple), min_size=1, max_size=30)
STEMS = np.random.default_rng(0).integers(5, 800, (6, 20)).tolist()
QUERIES = [next_token_query([*stem[:cut], *STEMS[0][:tail]]) for stem in STEMS for cut in (9, 20) for tail in (1, 3, 7)]


@given(SEQUENCES)
def test_each_token_attends_to_its_own_sequence_alone(sequences):
    ordered = sorted(sequences)
    tree = Tree.of(ordered, shared_lengths(ordered))
    blocks = Blocks.of(tree, torch.device("cpu"))
    assert len(tree.tokens) == len({each[:at] for each in ordered for at in range(1, len(each) + 1)})
    for sequence, last in zip(ordered, tree.last, strict=True):
        for position, node in enumerate(tree.ancestors(last, np.arange(len(sequence)))):
            block, row = divmod(node, blocks.bias.shape[1])
            seen = blocks.tokens[blocks.keys[block][blocks.bias[block, row] == 0]]
            assert (tuple(seen.tolist()), blocks.positions[node]) == (sequence[: position + 1], position)


def shares_prefixes(model, caplog, batch_size=8):
    """Whether it did, after checking its answers."""
    with caplog.at_level(logging.INFO, "whatchanged"), model.scoring() as ready:
        packed = []
        with model.model.base_model.register_forward_pre_hook(
            lambda _, __, inputs: packed.append("blocks" in inputs), with_kwargs=True
        ):
            found = scoring.log_probabilities(ready, QUERIES, batch_size, "Test")
        for query in QUERIES:
            expected = log_probabilities(ready, query.tokens)[query.positions, query.targets]
            np.testing.assert_allclose(found[query], expected, atol=2e-4)
    return packed[-1]


@pytest.mark.parametrize("batch_size", [1, 8, 100])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_shared_prefixes_give_what_plain_passes_give(family, batch_size, caplog):
    assert shares_prefixes(tiny_model(family), caplog, batch_size)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_so_does_the_fused_attention_of_long_sequences_and_of_a_gpu(family, caplog, monkeypatch):
    monkeypatch.setattr("whatchanged.models.prefix_trees.SHORT", 0)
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
