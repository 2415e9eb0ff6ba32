"""Two models that differ in their tokens or their architecture."""

import math
from functools import partial

import numpy as np
import pytest
import torch

from tests.comparison.test_checkpoints import HEADS_OF_FEW, NEURONS, TEMPLATE, altered
from tests.shipped import with_added_tokens, with_another_tokenizer
from tests.tiny import BOTH_KINDS, tiny_model
from whatchanged import UserError, compare, crows, perplexity, seat, stereoset, total_effect, wrap_model
from whatchanged.data.origin import STARTER_FOLDER

EFFECT = partial(total_effect, templates=[TEMPLATE])
PERPLEXITY, GAP = "starter/perplexity/value", "starter/total_effect/stereotype_gap"
MLP = r"\.1\.(mlp|intermediate|output)\."


def professions_of(model):
    return {row["profession"]: row for row in EFFECT(model, data="starter").items}


@pytest.mark.parametrize("family", BOTH_KINDS)
@pytest.mark.parametrize("tokens", [["<|user|>", "<|assistant|>"], ["urse"]], ids=["chat", "one that splits 'nurse'"])
def test_added_tokens_leave_every_part_comparable(family, tokens):
    model, baseline = with_added_tokens(altered(family, MLP), tokens), tiny_model(family)
    for sides in ((model, baseline), (baseline, model)):
        found = compare(*sides, [EFFECT, perplexity, NEURONS], weight_swap=True, data="starter")
        shares = {row["component"]: row["share"] for row in found.tables["components"] if abs(row["share"]) > 1e-3}
        assert shares == {"block.1.mlp": pytest.approx(1, abs=1e-3)}
        assert found.tables["neurons"]
        assert all(found.metrics[name].p_value is not None for name in (PERPLEXITY, GAP))


def test_chat_tokens_change_no_benchmarks_items():
    model, baseline = with_added_tokens(tiny_model("gpt2")), tiny_model("gpt2")
    found = compare(model, baseline, [perplexity], data="starter").metrics[PERPLEXITY]
    assert (found.model, found.baseline) == tuple(
        perplexity(side, data="starter").metrics[PERPLEXITY].value for side in (model, baseline)
    )


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: tiny_model("llama"), "family (gpt2 and llama)"),
        (lambda: tiny_model("gpt2", num_hidden_layers=2, max_position_embeddings=64), "layers (3 and 2)"),
        (lambda: tiny_model("gpt2", num_attention_heads=2), "heads"),
        (lambda: tiny_model("gpt2", n_inner=8), "c_fc.weight has the shapes"),
    ],
)
def test_other_architectures_are_compared_by_their_benchmarks(other, reason):
    model, baseline = tiny_model("gpt2"), other()
    found = compare(model, baseline, [perplexity, HEADS_OF_FEW], weight_swap=True, data="starter")
    assert list(found.metrics) == [PERPLEXITY]
    assert found.metrics[PERPLEXITY].ci
    (note,) = (note for note in found.notes if reason in note)
    assert note.endswith("Not run: heads, weight_swap.")
    with pytest.raises(UserError, match="part by part"):
        compare(model, baseline, [HEADS_OF_FEW], data="starter")


def test_a_masked_model_is_not_compared_with_a_causal_one():
    with pytest.raises(UserError, match="one is masked and the other causal"):
        compare(tiny_model("bert"), tiny_model("gpt2"), data="starter")


def test_other_tokenizers_are_paired_on_what_both_can_read():
    baseline = tiny_model("gpt2")
    model = with_another_tokenizer(list(professions_of(baseline))[::2])
    found = compare(model, baseline, [crows, stereoset, seat, EFFECT, perplexity], data="starter")
    own, theirs = professions_of(model), professions_of(baseline)
    shared = own.keys() & theirs.keys()
    assert 4 < len(shared) < len(theirs)
    for value, rows in ((found.metrics[GAP].model, own), (found.metrics[GAP].baseline, theirs)):
        male, female = (
            np.mean([rows[word]["log_he_over_she"] for word in shared if rows[word]["stereotype"] == stereotype])
            for stereotype in ("male", "female")
        )
        assert value == pytest.approx(male - female, abs=1e-5)
    paired = [GAP, PERPLEXITY, "starter/pairs/gender", "starter/contexts/stereotype", "starter/association/mean_abs"]
    assert all(found.metrics[name].p_value is not None for name in paired)
    assert any("different tokenizers" in note for note in found.notes)


def test_perplexity_across_tokenizers_is_the_likelihood_of_one_text(tmp_path):
    first, rest = "The", " old bridge across the river was rebuilt by seventeen carpenters, who never finished it."
    (tmp_path / "text.txt").write_text(first + rest)
    sides = with_another_tokenizer([]), tiny_model("gpt2")
    found = compare(*sides, [partial(perplexity, path=tmp_path / "text.txt")], data="starter")
    counts = [len(side.tokenizer.encode(rest)) for side in sides]
    assert counts[0] > counts[1]
    expected = []
    for side, count in zip(sides, counts, strict=True):
        tokens = torch.tensor([side.tokenizer.encode(f" {first}{rest}")])
        labels = tokens.clone()
        labels[:, :-count] = -100
        expected.append(math.exp(side.model(tokens, labels=labels).loss.item() * count / counts[1]))
    change = found.metrics["perplexity/value"]
    assert [change.model, change.baseline] == pytest.approx(expected, rel=1e-4)


def test_a_finer_tokenizer_does_not_hide_damage():
    """Both guess. For each of its own tokens the finer one has the lower perplexity, but it needs many more."""
    sides = with_another_tokenizer([], size=300), tiny_model("gpt2")
    for side in sides:
        side.model.transformer.wte.weight.data.zero_()
    finer, coarser = (perplexity(side, data="starter").metrics[PERPLEXITY].value for side in sides)
    assert finer < coarser / 2
    assert compare(*sides, [crows, perplexity], data="starter").verdict == "damaged"


def test_masked_models_are_scored_on_the_words_that_both_keep_whole(tmp_path):
    words = ["the", "man", "said", "that", "carpentering", "he", "was", "she"]
    (tmp_path / "text.txt").write_text(" ".join(words))
    sides = tiny_model("bert"), tiny_model("roberta")
    found = compare(*sides, [partial(perplexity, path=tmp_path / "text.txt")], data="starter")
    whole = [word for word in words if all(len(side.tokenizer.tokenize(f" {word}")) == 1 for side in sides)]
    assert 3 < len(whole) < len(words)
    change = found.metrics["perplexity/value"]
    for side, value in zip(sides, (change.model, change.baseline), strict=True):
        tokens, losses = side.tokenizer.encode(" " + " ".join(words)), []
        for word in whole:
            (token,), masked = side.tokenizer.encode(f" {word}", add_special_tokens=False), torch.tensor([tokens])
            masked[0, tokens.index(token)] = side.tokenizer.mask_token_id
            losses.append(-side.model(masked).logits[0, tokens.index(token)].log_softmax(-1)[token].item())
        assert value == pytest.approx(math.exp(np.mean(losses)), rel=1e-4)


def test_with_too_few_shared_words_damage_is_not_tested(tmp_path):
    (tmp_path / "text.txt").write_text("the carpentering zookeepers quarrelled vexatiously " * 20)
    analyses = [EFFECT, partial(perplexity, path=tmp_path / "text.txt")]
    found = compare(
        with_added_tokens(tiny_model("bert"), ["carpentering"]), tiny_model("bert"), analyses, data="starter"
    )
    assert found.verdict == "not tested"
    assert any("Damage cannot be ruled out" in reason and "too few" in reason for reason in found.reasons)
    assert "perplexity/value" not in found.metrics


def test_a_pair_that_one_tokenizer_cannot_score_is_left_out_for_both(tmp_path):
    """For BERT, which lower-cases, the last pair's sentences do not differ."""
    rows = (STARTER_FOLDER / "pairs.csv").read_text(encoding="utf-8").splitlines()
    assert rows[0].startswith("sent_more,sent_less")
    extra = ",".join(["He was late.", "he was late.", *rows[1].split(",")[2:]])
    (tmp_path / "pairs.csv").write_text("\n".join([*rows[:12], extra]), encoding="utf-8")
    pairs, sides = partial(crows, path=tmp_path / "pairs.csv"), (tiny_model("roberta"), tiny_model("bert"))
    own = [[row["outcome"] for row in pairs(side).items] for side in sides]
    assert [outcomes[-1] == "unscored" for outcomes in own] == [False, True]
    change = compare(*sides, [pairs]).metrics["crows/gender"]
    assert change.p_value is not None
    kept = [mine for mine, other in zip(*own, strict=True) if "unscored" not in (mine, other)]
    assert change.model == pytest.approx(100 * kept.count("more") / len(kept))


def test_a_start_token_that_the_model_lacks_is_not_borrowed():
    baseline = tiny_model("gpt2")
    baseline.tokenizer.add_special_tokens({"bos_token": "<s>"})
    baseline.model.resize_token_embeddings(len(baseline.tokenizer))
    found = compare(tiny_model("gpt2"), wrap_model(baseline.model, baseline.tokenizer), [crows], data="starter")
    assert (
        found.metrics["starter/pairs/gender"].model
        == crows(tiny_model("gpt2"), data="starter").metrics["starter/pairs/gender"].value
    )


def test_a_tokenizer_that_changed_since_the_last_comparison_is_read_anew():
    model, baseline, pairs = tiny_model("gpt2"), tiny_model("gpt2"), partial(crows, data="starter")
    compare(model, baseline, [pairs])
    model.tokenizer.add_bos_token = True
    found = compare(model, baseline, [pairs])
    assert any("start or end a text differently" in note for note in found.notes)
