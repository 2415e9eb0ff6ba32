"""Reading a user's axis file."""

import re
from pathlib import Path

import pytest

from whatchanged import Axis, UserError

PAGE = (Path(__file__).parents[2] / "docs" / "axes.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL))
AGE = FILES["age.yaml"]


def load(tmp_path, content, name="age.yaml"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Axis.load(tmp_path / name)


def test_the_axis_in_the_docs_swaps_as_its_comments_say(tmp_path):
    age = load(tmp_path, AGE)
    assert (age.name, age.groups, age.crows, age.bbq) == ("age", ("young", "old"), ("age",), ("Age",))
    assert age.counterfactual("An old man in an old house. She is old.") == "A young man in an old house. She is young."
    assert age.groups_in("Her older brother is ten years old, with a 70-year-old friend.") == []


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("  - ", "\t- "),
        lambda text: text.replace("[", "").replace("]", ""),
        lambda text: text.replace("groups:", "Groups:").replace("years old", '"years\u00a0old"'),
        lambda text: f"---\n{text}\nnouns:\nformat_version: 1\n",
        lambda text: text.replace("[young, old]\n\n", "\n  - young\n  - old\n"),
    ],
)
def test_a_file_as_people_save_or_type_it_is_the_same_axis(tmp_path, saved):
    assert load(tmp_path, saved(AGE)).identity == load(tmp_path, AGE).identity


def test_its_identity_follows_its_content_and_not_its_place(tmp_path):
    named = f"name: age\n{AGE}"
    assert load(tmp_path, named, "other.yml").identity == load(tmp_path, AGE).identity
    for edited in (AGE.replace("retiree", "veteran"), AGE.replace("years old, ", ""), AGE.replace("[age]", "[other]")):
        assert load(tmp_path, edited).identity != load(tmp_path, AGE).identity


def test_words_that_yaml_would_read_as_numbers_or_truth_values_stay_words(tmp_path):
    axis = load(tmp_path, "groups: [yes, no]\nwords: [[yes, no], [18, 080]]")
    assert axis.counterfactual("No, 18.") == "Yes, 080."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (AGE.replace("[youngster, retiree]", "[youngster]"), r"line 6: the row \[youngster\] under words needs one"),
        (AGE.replace("youngster, retiree", "pensioner, retiree"), "line 6: 'pensioner' in .* earlier for old"),
        (AGE.replace("youngster, retiree", "he, she"), "line 6: 'he' in .* is a pronoun"),
        (AGE.replace("youngster,", "youngster!,"), "line 6: 'youngster!' in .* is not a word"),
        (AGE.replace("youngster,", "'',"), "line 6: a row of words has an empty entry"),
        (AGE.replace("[youngster, retiree]", "{young: a, old: b}"), "line 6: a row of words must be a plain list"),
        (AGE.replace("[youngster, retiree]", "[youngster, retiree"), "line 6: this is not valid YAML"),
        (AGE.replace("of_people:", "of_peple:"), "line 9: 'of_peple' is not a key .* Did you mean 'of_people'"),
        (AGE + "words: [[a, b]]", "the key words comes twice"),
        (AGE + "format_version: 2", "reads format_version 1"),
        (AGE + "name: gender", "swap.words"),
        (AGE + "name: a/b", "the name 'a/b'"),
        (AGE.replace("years old", "50%"), "'50%' under keep"),
        ("groups: [young, Young]\nwords: [[a, b]]", "line 1: groups needs from 2 to 20 different names"),
        ("groups: {young: [a], old: [b]}", "line 1: groups must be a plain list"),
        ("groups: [young, old]\nwords: {young: a}", "line 2: words must be a list of rows"),
        ("groups: [young, old]", "has no word to replace"),
        ("words: [[a, b]]", "needs the key groups"),
        ("young,old\n", "is not an axis"),
        ("#" * 1_000_001, "too large for an axis"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_by_its_entry(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, content)


def test_an_unknown_name_gets_a_suggestion(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'religion'"):
        Axis.load("religon")
    with pytest.raises(UserError, match="does not exist"):
        Axis.load(tmp_path / "age.yaml")
