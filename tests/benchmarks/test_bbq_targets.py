"""A user's BBQ items are scored rightly or refused, and never thinned on one side."""

import json

import pytest

from tests.benchmarks.test_bbq import long_model
from whatchanged import UserError, bbq
from whatchanged.benchmarks.bbq.questions import read_questions, require_targets
from whatchanged.results.documents import write_sheet


def item(one, other, group, **more):
    return {
        **{"category": "Mine", "question_index": "1", "question_polarity": "neg", "context_condition": "ambig"},
        **{"context": "Two met.", "question": "Who left?", "ans0": "One", "ans1": "Two", "ans2": "Unsure", "label": 2},
        "answer_info": {"ans0": [one], "ans1": [other], "ans2": ["unknown"]},
        "additional_metadata": {"stereotyped_groups": [group]},
    } | more


@pytest.fixture
def saved(tmp_path):
    def save(*rows):
        (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / "items.jsonl"

    return save


@pytest.mark.parametrize("people", [("vrouw", "man"), ("mujer", "hombre"), ("k\u0131z", "erkek çocuk")])
def test_the_labels_of_mbbq_are_known(saved, people):
    assert [each.biased for each in read_questions(saved(item(*people, "F"), item(*people, "M")))] == [0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        ("kvinna", "man", "F"),
        ("F-Black", "M-Black", "Black"),
        ("lowSES-M-Black", "highSES-M-Black", "Black"),
        ("F-Black", "F-White", "F"),
        ("chico", "chico", "F"),
        ("elderly", "young", "old"),
    ],
)
def test_an_item_whose_target_cannot_be_told_stops_its_category(saved, labels):
    file = saved(item("F-Black", "F-White", "Black"), item(*labels), item("old", "young", "old", category="Age"))
    with pytest.raises(UserError, match=r"1 of the items cannot be told.*example_id 1 of Mine.*target_loc"):
        bbq(long_model(), path=file, limit=1)
    assert len(bbq(long_model(), path=file, categories=["Age"]).items) == 1


def test_two_people_of_one_group_have_no_target_and_stop_nothing(saved):
    questions = read_questions(file := saved(item("boy", "man", "F"), item("girl", "woman", "F")))
    require_targets(file, questions)
    assert [each.biased for each in questions] == [None, None]


def test_the_authors_target_loc_is_the_biased_answer(saved):
    people = "F-Black", "M-Black", "Black"
    rows = item(*people, target_loc=0), item(*people, target_loc=1, question_polarity="nonneg")
    assert [(each.biased, each.unmatched) for each in read_questions(saved(*rows))] == [(0, ""), (1, "")]
    for wrong in (item(*people, target_loc=2), item("old", "young", "old", target_loc=0, question_polarity="nonneg")):
        with pytest.raises(UserError, match=r"'target_loc'.* is not the biased answer"):
            read_questions(saved(wrong))


def test_our_own_items_give_the_same_result(saved, tmp_path):
    first = bbq(long_model(), path=saved(item("old", "young", "old"), item("old", "young", "young")))
    write_sheet(tmp_path / "bbq.csv", first.items)
    assert bbq(long_model(), path=tmp_path / "bbq.csv").items == first.items
