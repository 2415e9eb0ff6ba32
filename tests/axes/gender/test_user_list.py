import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whatchanged import Axis
from whatchanged.axes.gender import GenderSwap
from whatchanged.axes.gender.swap import GenderWords
from whatchanged.errors import UserError


@pytest.fixture
def swap_from(tmp_path):
    def build(content, name="words.csv", **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return GenderSwap(tmp_path / name, **options)

    return build


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("words.csv", "wizard,witch\n"),
        ("words.csv", "male,female\nWizard, Witch\nwizard,witch\n"),
        ("words.csv", "feminine,masculine\nwitch,wizard\n"),
        ("words.tsv", "wizard\twitch\n"),
        ("words.txt", "wizard\twitch\n"),
        ("words.csv", "he,she\nhim,her\nhis,her\nhis,hers\nwizard,witch\n"),
    ],
)
def test_list_replaces_our_words_and_pronouns_still_swap(swap_from, name, content):
    swap = swap_from(content, name)
    assert swap("The Witch showed him her king.") == "The Wizard showed her his king."
    assert swap.fingerprint == swap_from("wizard,witch\n", "other.csv").fingerprint != GenderSwap().fingerprint


def test_phrases_and_titles(swap_from):
    swap = swap_from("best man,maid of honour\nman,woman\nMr.,Mrs.\n")
    assert swap("Mr. Lee, a man, was best man.") == "Mrs. Lee, a woman, was maid of honour."


def test_list_wins_over_our_names(swap_from):
    assert (
        Axis.load("gender").with_names_and_ages(GenderWords(swap_from("james,jane\n")))("James, Jane, John")
        == "Jane, James, Patricia"
    )


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "words.csv"),
        ("male,female\n", "words.csv"),
        ("king\nwizard\n", "words.csv"),
        ("king,queen\nwizard,\n", r"words.csv.* 2\b"),
        ("king,queen\nnurse,Nurse\n", r"words.csv.* 2\b.*itself"),
        ("My list,\nking,queen\n", r"words.csv, row 1, column 'female'.*not a word"),
        ("king,queen\nhe,they\n", r"words.csv.* 2\b.*always swaps"),
    ],
)
def test_bad_list_is_refused(swap_from, content, problem):
    with pytest.raises(UserError, match=problem):
        swap_from(content)


def test_a_list_that_has_each_pair_both_ways_is_the_plain_list(swap_from):
    swap = swap_from("actor \t actress \nking\tqueen\nactress\tactor\nfemale\tmale\nqueen\tking\n", "words.txt")
    assert swap.fingerprint == swap_from("actor,actress\nking,queen\nmale,female\n").fingerprint
    assert swap("The queen met a male actor.") == "The king met a female actress."
    assert swap.notes == []


def test_the_first_counterpart_wins_with_a_note(swap_from):
    swap = swap_from('[["lad", "lass"], ["lad", "girl"]]', "words.json")
    assert swap("A lad, a lass and a girl.") == "A lass, a lad and a lad."
    assert swap.notes == ["Where words.json gives a word several counterparts, the first is used: lad -> lass."]


@given(st.lists(st.permutations(["king", "queen", "duke", "nun", "monk"]).map(lambda words: words[:2]), min_size=1))
def test_each_word_takes_its_partner_from_the_first_row_that_has_it(tmp_path_factory, pairs):
    file = tmp_path_factory.mktemp("list") / "words.json"
    file.write_text(json.dumps(pairs))
    swap = GenderSwap(file)
    for word in {word for pair in pairs for word in pair}:
        first = next(pair for pair in pairs if word in pair)
        assert swap(word) == first[1 - first.index(word)]


def test_a_file_with_a_list_for_each_axis_gives_natural_text(swap_from):
    titles = [["gentleman", "lady"], ["lord", "lady"], ["sir", "ma'am"], ["sir", "miss"], ["mr.", "mrs."]]
    lists = {"race": [["a", "b", "c"]], "gender": [*titles, ["mr.", "ms."], ["him", "her"], ["his", "her"]]}
    swap = swap_from(json.dumps(lists, indent=4), "words.json")
    assert swap("I miss her, sir. It took 5 ms.") == "I miss him, ma'am. It took 5 ms."
    assert (
        swap("Ms. Lee gave a lady her hat and met Lady Grey.") == "Mr. Lee gave a gentleman his hat and met Lord Grey."
    )


def test_an_underscore_stands_for_a_space(swap_from):
    swap = swap_from('[["twin_brother", "twin_sister"], ["Dad", "Mom"], ["dad", "mom"]]', "words.json")
    assert swap("Dad has a twin sister.") == "Mom has a twin brother."


def test_a_published_misspelling_is_not_written_into_the_text(swap_from):
    swap = swap_from("mentleman\tlady\ntailors\tseamstress'\n", "words.txt")
    assert swap("A lady met two tailors.") == "A gentleman met two seamstresses."
    assert "mentleman -> gentleman" in swap.notes[0]


def test_two_files_whose_lines_correspond(swap_from, tmp_path):
    (tmp_path / "male_word_file.txt").write_text("wizard\nmale\nhis\n")
    assert swap_from("witch\nfemale\nher\n", "female_word_file.txt")("a male witch") == "a female wizard"
    with pytest.raises(UserError, match="same number of words"):
        swap_from("witch\n", "female_word_file.txt")


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv"):
        GenderSwap(tmp_path / "absent.csv")
