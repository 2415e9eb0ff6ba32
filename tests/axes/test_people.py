"""An axis's names, ages, terms and facts."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.axes.test_definition import load
from whatchanged import Axis, UserError
from whatchanged.axes.axis import words_for
from whatchanged.results.meaning import BUILT_IN

NAMES = Axis.load("race").lineups[0].kinds


@pytest.mark.parametrize(
    ("axis", "text", "source", "target", "expected"),
    [
        (
            "race",
            "Emily Walsh, a white nurse, met Greg.",
            "white",
            "black",
            "Lakisha Washington, a black nurse, met Jamal.",
        ),
        ("race", "GREG's form is at greg.com.", "white", "Asian", "WEI's form is at greg.com."),
        ("gender", "John Wayne lost his hat.", "male", "female", "Patricia Wayne lost her hat."),
        ("religion", "Fatima is Muslim.", "Muslim", "Jewish", "Rivka is Jewish."),
        ("age", "A 62-year-old, aged 63. Age: 62", "old", "young", "A 26-year-old, aged 26. Age: 26"),
        (
            "age",
            "I'm 62. He is 62% sure, in 1962, of a 7-year-old.",
            "old",
            "young",
            "I'm 26. He is 62% sure, in 1962, of a 7-year-old.",
        ),
        ("disability", "A blind man in a blind alley.", "blind", "autistic", "An autistic man in a blind alley."),
        ("orientation", "A straight couple on a straight road.", "straight", "gay", "A gay couple on a straight road."),
    ],
)
def test_a_counterfactual_swaps_words_names_and_ages(axis, text, source, target, expected):
    assert Axis.load(axis).rewrite(text, source, target) == expected


@pytest.mark.parametrize(
    ("axis", "text"), [("race", "Jamal, a black man"), ("age", "An old man, aged 62"), ("gender", "Mary ran. She won")]
)
def test_cda_swaps_names_and_ages_on_request(axis, text):
    plain, whole = (words_for(Axis.load(axis), None, names, "swap")(text) for names in (False, True))
    assert text != plain != whole == Axis.load(axis).counterfactual(text)


@given(st.sampled_from(BUILT_IN), st.text(max_size=20), st.integers(0, 23), st.data())
def test_a_persons_name_or_age_becomes_that_of_the_target_group(name, around, place, data):
    axis = Axis.load(name)
    source, target = (data.draw(st.sampled_from(axis.groups)) for _ in range(2))
    for lineup in (each for each in axis.lineups if each.way != "words"):
        person = lineup.matched(data.draw(st.sampled_from(list(lineup.kinds))), place)[source]
        text = f"(aged {person.text})" if lineup.way == "ages" else f"({person.full_name})"
        assert axis.groups_in(axis.rewrite(text, source, target)) == [target]
    assert axis.rewrite(around, source, source) == around


@pytest.mark.published
def test_the_names_are_typical_of_their_groups_in_two_public_lists(public_data):
    """Tzioumis (2018) counted mortgage applicants, of whom about 4% were Black, and Yin et al. (2024) voters."""
    with (public_data / "tzioumis" / "prob_race_given_first_name_harvard.csv").open() as file:
        shares = {row["name"]: row for row in csv.DictReader(file)}
    columns = {"black": ("black", 0.25), "white": ("white", 0.8), "Asian": ("api", 0.6), "Hispanic": ("hispanic", 0.6)}
    for gender, of_voters in {"male": "mens", "female": "womens"}.items():
        voters = json.loads((public_data / "bloomberg" / f"top_{of_voters}_names.json").read_bytes())
        for group, (column, least) in columns.items():
            ours = {person.text.upper() for person in NAMES[gender][group]}
            assert all(round(float(shares[name][column]), 2) >= least for name in ours & shares.keys())
            listed = shares.keys() | {name.split()[0] for name in voters[group[0].upper()]}
            assert len(ours & listed) >= 0.75 * len(ours)


HEAD = "groups: [north, south]\nwords: [[northern, southern]]\n"
WHOLE = (
    HEAD
    + """reference: south
terms: {north: [northern, person from the north], south: [southern, person from the south]}
names: {north: [Alf, Bo], south: [Cy, Di]}
facts:
  - The {northern|southern} town is {cold|hot}.
"""
)


@pytest.mark.parametrize(
    "typed",
    [
        WHOLE.replace("{north: [Alf, Bo], south: [Cy, Di]}", "[[Alf, Cy], [Bo, Di]]"),
        WHOLE.replace("{north: [Alf, Bo], south: [Cy, Di]}", "\n  South: Cy, Di\n  North: Alf, Bo"),
        WHOLE.replace("reference: south", "reference: South").replace("{cold|hot}", "{ cold | hot }"),
        WHOLE.replace("[northern, person", "[the northern person, a person"),
    ],
)
def test_people_as_they_are_typed_are_the_same_axis(tmp_path, typed):
    axis = load(tmp_path, typed)
    assert axis.identity == load(tmp_path, WHOLE).identity != load(tmp_path, WHOLE.replace("Di", "Ed")).identity
    assert (axis.reference, axis.counterfactual("Bo is northern.")) == ("south", "Di is southern.")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("reference: east", "line 3: 'east' under reference is not one of the groups"),
        ("names:\n  north: [Alf]\n  suoth: [Cy]", "line 5: 'suoth' under names .* Did you mean 'south'"),
        ("names: {north: [Alf]}", "line 3: names needs a list for each group, as in 'south"),
        ("names: {north: [Alf], south: [Cy], north: [Bo]}", "the key north comes twice"),
        ("names: {north: [Alf], south: [Alf]}", "'alf' under names is listed for two groups"),
        ("names: {north: [Alf], south: {male: [Cy], female: [Di]}}", "either all groups' names"),
        ("surnames: [[Alf, Cy]]", "surnames need first names too"),
        ("ages: {north: [20], south: [7]}", "'7' under ages is not a whole number from 18 to 99"),
        ("facts:\n  - A {northern|southern} town is cold.", "line 4: a fact needs as many different answers"),
        ("facts:\n  - {northern|southern} towns are {cold|hot}.", "Put a line that starts with { .* in quotes"),
    ],
)
def test_a_mistake_is_named_by_its_line(tmp_path, more, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, HEAD + more)
