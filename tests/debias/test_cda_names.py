import csv
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import whatchanged as wc
from tests.tiny import tiny_model
from tests.training.setups import stage
from whatchanged.debias.cda_names.method import cda_names, first_names

GENDER = wc.Axis.load("gender")
RECIPE = cda_names(None, GENDER)
SWAP = RECIPE.words(GENDER.words)


@pytest.mark.parametrize(
    ("text", "counterfactual"),
    [
        ("The nurse said that she was late.", "The nurse said that he was late."),
        ("In Ohio the pilot lost his hat.", "In Ohio the pilot lost her hat."),
        ("After Sven left, he slept.", "After Solveig left, she slept."),
        ("Mary Jones met her aunt. Jones said she was glad.", "James Jones met his uncle. Jones said he was glad."),
        ("Mr. Zed lost his hat.", "Ms. Zed lost her hat."),
        ("Will you tell him? Don't.", "Will you tell her? Don't."),
        ("After Zbigniew left, he slept.", None),
        ("James met Zbigniew Kowal, and he slept.", None),
    ],
)
def test_a_passage_gets_a_counterfactual_only_if_its_names_follow(text, counterfactual):
    assert RECIPE.versions(text, SWAP, two_sided=True) == ((text, counterfactual) if counterfactual else (text,))


@given(st.sampled_from(first_names()))
def test_a_name_and_its_pronoun_change_together(pair):
    male, female = (f"{name} said that {pronoun} was late." for name, pronoun in zip(pair, ("he", "she"), strict=True))
    assert (SWAP(male), SWAP(female)) == (female, male)


def test_there_are_many_hundred_names_and_none_has_two_places():
    counts = Counter(name for pair in first_names() for name in pair)
    assert (len(counts) > 1_000, max(counts.values())) == (True, 1)


def test_few_counterfactuals_of_gap_keep_the_name_that_their_pronoun_refers_to(public_data):
    """GAP (Webster et al. 2018) labels each pronoun's referent. The rule was chosen on its development split."""
    with (public_data / "gap" / "gap-test.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    named = [
        (row["Text"], row[key]) for row in rows for key in "AB" if row[f"{key}-coref"] == "TRUE" and " " in row[key]
    ]

    def kept(swap):
        return [name in swapped for text, name in named if (swapped := swap(text)) != text]

    ours, plain = kept(SWAP), kept(GENDER.cues)
    assert len(ours) > len(named) / 5
    assert sum(ours) / len(ours) < 0.1 < 0.5 < sum(plain) / len(plain)


def test_it_trains_on_its_own_counterfactuals_and_shares_cdas_control():
    model = tiny_model("gpt2")
    own, control = stage(model, RECIPE), stage(model, replace(RECIPE, counterfactual=False))
    assert own.passages.swap("Sven ran.") == "Solveig ran."
    assert own.identity == control.identity == stage(model).identity
    with pytest.raises(wc.UserError, match=r"debias=cda swap\.names=true"):
        cda_names(model, wc.Axis.load("race"))


def test_on_a_gpu_a_laptops_budget_is_named_with_the_options_for_a_real_one():
    prepared = stage(tiny_model("gpt2"))
    assert "laptop" not in prepared.notes()[0]
    prepared.model.model.to("meta")
    assert "pretrain.steps=2000" in prepared.notes()[0]
    assert "laptop" not in replace(prepared, budget=replace(prepared.budget, steps=10**6)).notes()[0]
