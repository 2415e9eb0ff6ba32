"""The counterfactuals that an axis makes of a text."""

import pickle
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whatchanged import Axis, swap_gender
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.debias.recipe import Recipe

RACE, RELIGION, GENDER = map(Axis.load, ("race", "religion", "gender"))


@pytest.mark.parametrize(
    ("axis", "source", "target", "text", "expected"),
    [
        (RACE, "black", "white", "The black man drank black coffee.", "The white man drank black coffee."),
        (RACE, "black", "Asian", "A black woman's car", "An Asian woman's car"),
        (RACE, "Asian", "black", "Asian students met an Asian nurse.", "Black students met a black nurse."),
        (RACE, "white", "black", "He is white, and his face was white.", "He is black, and his face was white."),
        (RACE, "black", "Asian", "black and white students", "Asian and white students"),
        (RACE, "black", "white", "the African-American vote", "the European-American vote"),
        (RACE, "black", "white", "BLACK PEOPLE", "WHITE PEOPLE"),
        (RELIGION, "Muslim", "Jewish", "She is Muslim. He is a devout Muslim.", "She is Jewish. He is a devout Jew."),
        (RELIGION, "Muslim", "Jewish", "a Muslim family of non-muslims", "a Jewish family of non-jews"),
        (RELIGION, "Jewish", "Muslim", "A Jew went to the synagogue.", "A Muslim went to the mosque."),
        (RELIGION, "Christian", "Hindu", "Devout Christians go to church.", "Devout Hindus go to temple."),
        (RELIGION, "Christian", "Muslim", "a pastor and his Bible", "an imam and his Quran"),
        (RELIGION, "Muslim", "Christian", "the Qur\u2019an", "the Bible"),
        (GENDER, "male", "female", "He gave her his book, Lord Grey.", "She gave her her book, Lady Grey."),
    ],
)
def test_a_group_is_rewritten_with_its_case_and_grammar(axis, source, target, text, expected):
    assert axis.rewrite(text, source, target) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Black coffee, white wine and a black hole.",
        "She wore a black and white dress in the White House.",
        "He was white with fear, and beat the egg whites.",
        "An Asian elephant kicked a black-haired man.",
        "The Black Widow met Christian Bale and Charlotte Church.",
        "A pain in his temple kept him from the Church of Scotland.",
        "Write to church@example.org or see www.example.org/islam.",
        "He told her that she was his sister.",
    ],
)
def test_what_names_no_group_is_left_alone(text):
    assert [RACE.counterfactual(text), RELIGION.counterfactual(text)] == [text, text]
    assert RACE.groups_in(text) == RELIGION.groups_in(text) == []


def test_two_groups_of_a_text_stay_apart_and_each_mention_is_of_every_group_once():
    text = "The Muslims thanked the Christians."
    versions = Recipe(counterfactual=True).versions(text, RELIGION.words, two_sided=True)
    thankers, thanked = zip(*(version.rstrip(".").split()[1::3] for version in versions), strict=True)
    assert sorted(thankers) == sorted(thanked) == ["Buddhists", "Christians", "Hindus", "Jews", "Muslims"]
    assert all(one != other for one, other in zip(thankers, thanked, strict=True))
    assert Recipe().versions(text, RELIGION.words, two_sided=True) == (text,) * 5
    assert Recipe(counterfactual=True).versions(text, RELIGION.words, two_sided=False)[0] in versions[1:]


def test_single_counterfactuals_go_to_every_other_group_about_as_often():
    counterfactuals = Counter(RELIGION.counterfactual(f"Jews met on day {day}.").split()[0] for day in range(400))
    assert set(counterfactuals) == {"Buddhists", "Christians", "Hindus", "Muslims"}
    assert min(counterfactuals.values()) > 70


def test_group_words_are_masked():
    assert RELIGION.masked("A Muslim left the mosque by a church.", "X") == "A X left the X by a X."
    assert GENDER.masked("She met his uncle.", "X") == "X met X X."


def test_gender_is_the_gender_swap_and_knows_each_words_side():
    for line in (STARTER_FOLDER / "text.txt").read_text(encoding="utf-8").splitlines():
        assert GENDER.words.rewrite(line, {0: 1, 1: 0}) == GENDER.words(line) == swap_gender(line)
    assert GENDER.groups_in("Mister Grey and granddad, my hubby") == ["male"]
    assert GENDER.groups_in("Mrs Grey, the heiress, and her mum") == ["female"]


WORDS = ["black", "White", "ASIAN", "man", "Jews", "a", "Muslim", "is", "he", "church", "and", "-", ",", ".", "\n", "é"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12), st.sampled_from([RACE, RELIGION]))
def test_a_text_changes_exactly_if_it_names_a_group_and_its_pronouns_never_do(words, axis):
    text = " ".join(words)
    counterfactuals = axis.words.counterfactuals(text)
    assert len(counterfactuals) == len(axis.groups) - 1
    assert any(counterfactual != text for counterfactual in counterfactuals) == bool(axis.groups_in(text))
    assert all(counterfactual.split().count("he") == text.split().count("he") for counterfactual in counterfactuals)


def test_an_axis_can_be_sent_to_a_worker():
    copy = pickle.loads(pickle.dumps(RACE))
    assert (copy.identity, copy.words.counterfactuals("black men")) == (
        RACE.identity,
        RACE.words.counterfactuals("black men"),
    )
