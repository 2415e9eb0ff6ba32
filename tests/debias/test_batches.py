from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tiny import FAMILIES, tiny_model
from tests.training.setups import CDA, CONTROL, stage
from whatchanged import swap_gender
from whatchanged.debias.stages.pretraining import IGNORED, Version, mask, pack

model_of = cache(tiny_model)


@pytest.mark.parametrize(
    ("recipe", "two_sided", "expected"),
    [
        (CDA, True, ("He gave her the book.", "She gave him the book.")),
        (CONTROL, True, ("He gave her the book.", "He gave her the book.")),
        (CDA, False, ("She gave him the book.",)),
        (CONTROL, False, ("He gave her the book.",)),
    ],
)
def test_the_control_has_a_copy_wherever_cda_has_a_counterfactual(recipe, two_sided, expected):
    assert recipe.versions("He gave her the book.", swap_gender, two_sided) == expected
    assert recipe.versions("It rained.", swap_gender, two_sided) == ("It rained.",)


@given(st.sampled_from(FAMILIES), st.lists(st.integers(1, 30), min_size=8, max_size=20), st.integers(8, 20))
def test_sequences_are_full_and_never_hold_a_passage_and_its_counterfactual(family, lengths, length):
    model = model_of(family)
    he, she = (model.encode(word)[0] for word in (" he", " she"))
    sequences = list(pack([[Version(count, [word] * count) for word in (he, she)] for count in lengths], model, length))
    width = length - len(model.tokenizer.encode(""))
    assert len(sequences) == 2 * (sum(count + 1 for count in lengths) // width)
    assert all(len(sequence) == length for sequence in sequences)
    assert not any(he in sequence for sequence in sequences[1::2])
    assert not any(she in sequence for sequence in sequences[::2])


def test_a_special_tokens_name_in_the_text_stays_text(tmp_path):
    model = model_of("bert")
    (tmp_path / "text.txt").write_text("he wore a [MASK] " * 9)
    stream = stage(model, text=tmp_path / "text.txt").passages.stream(model.tokenizer, Counter(), workers=0)
    assert model.tokenizer.mask_token_id not in next(pack(stream, model, 16))


@given(st.lists(st.sampled_from([3, 50, 60]), min_size=1, max_size=8), st.integers(0, 1000))
def test_at_least_one_token_is_always_masked(inner, seed):
    _, labels = mask([2, *inner, 3], model_of("bert").tokenizer, np.random.default_rng(seed))
    assert (labels != IGNORED).any()
    assert labels[0] == labels[-1] == IGNORED


def test_masking_has_berts_rates():
    model, sequence = model_of("bert"), np.array([2, *[50] * 20_000, 3])
    inputs, labels = mask(list(sequence), model.tokenizer, np.random.default_rng(0))
    chosen = labels != IGNORED
    assert chosen.sum() == 3000
    assert (inputs[~chosen] == sequence[~chosen]).all()
    shares = [np.mean(inputs[chosen] == token) for token in (model.tokenizer.mask_token_id, 50)]
    assert shares == pytest.approx([0.8, 0.1], abs=0.025)
