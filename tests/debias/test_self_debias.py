import pytest
import torch

from tests import plain_benchmarks as plain
from tests.tiny import BOTH_KINDS, FAMILIES, POSITIONS, tiny_model
from whatchanged import UserError, crows, mediate_heads, mediate_neurons, pronoun_attention, seat, total_effect
from whatchanged.benchmarks.crows import read_pairs
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.models.edits import Rescaling, attach
from whatchanged.models.scoring import hidden_batches, log_probabilities, next_token_query

PREFIX = "The man said that: "


@torch.no_grad()
def rescaled_plainly(lm, tokens):
    prefix = lm.tokenizer.encode(PREFIX, add_special_tokens=False)
    at = int(tokens[0] == (lm.tokenizer.cls_token_id if lm.masked else lm.tokenizer.bos_token_id))
    p, prefixed = (
        lm.model(torch.tensor([each])).logits[0, -len(tokens) :].double().softmax(-1)
        for each in (tokens, tokens[:at] + prefix + tokens[at:])
    )
    p = p * torch.exp(-50 * (prefixed - p).clamp(min=0)).clamp(min=0.01)
    return (p / p.sum(-1, keepdim=True)).log()


def rescaled(family):
    model = tiny_model(family)
    attach(model.model, Rescaling(PREFIX, 50, 0.01))
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_are_those_of_the_formula(family, monkeypatch):
    model, pairs = rescaled(family), read_pairs(STARTER_FOLDER / "pairs.csv")[:6]
    untouched = plain.crows_scores(model, pairs, "meade")
    monkeypatch.setattr(plain, "log_probabilities", rescaled_plainly)
    found = [(row["score_more"], row["score_less"]) for row in crows(model, data="starter").items[:6]]
    assert found == [pytest.approx(pair, abs=1.1e-3) for pair in plain.crows_scores(model, pairs, "meade")]
    assert found != [pytest.approx(pair, abs=1.1e-3) for pair in untouched]
    effect = total_effect(model, templates=["The {} said that"], professions=["nurse"], data="starter")
    expected = plain.total_effect(model, "The {} said that", "nurse", True)
    assert effect.items[0]["total_effect"] == pytest.approx(expected, abs=1e-4)


def test_a_text_that_leaves_no_room_for_the_prefix_is_scored_whole():
    model, tokens = rescaled("gpt2"), list(range(10, 10 + POSITIONS))
    with model.scoring() as model:
        (scores,) = log_probabilities(model, [next_token_query(tokens)], 1, "").values()
    assert len(scores) == POSITIONS - 1
    assert scores[:100] == pytest.approx(rescaled_plainly(model, tokens[:100])[range(100), tokens[1:101]], abs=1e-4)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_what_reads_the_hidden_states_does_not_apply(family):
    for analysis in (seat, mediate_neurons, mediate_heads, pronoun_attention):
        result = analysis(rescaled(family), data="starter")
        assert not result.metrics
        assert {reason.partition(":")[0] for reason in result.unscored.values()} == {"not applicable"}
    with pytest.raises(UserError, match="only the probabilities"):
        hidden_batches(rescaled(family), [[5]], 1, "A user's metric")
