import pytest

from whatchanged.data.swap import GenderSwap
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
    assert swap_from("james,jane\n", names=True)("James, Jane, John") == "Jane, James, Patricia"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "words.csv"),
        ("male,female\n", "words.csv"),
        ("king\nwizard\n", "words.csv"),
        ("king,queen\nwizard,\n", r"words.csv.* 2\b"),
        ("king,queen\nnurse,Nurse\n", r"words.csv.* 2\b.*itself"),
        ("king,queen\nking,empress\n", r"words.csv.* 2\b.*contradicts"),
        ("king,queen\nqueen,king\n", r"words.csv.* 2\b.*contradicts"),
        ("king,queen\nhe,they\n", r"words.csv.* 2\b.*always swaps"),
    ],
)
def test_bad_list_is_refused(swap_from, content, problem):
    with pytest.raises(UserError, match=problem):
        swap_from(content)


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv"):
        GenderSwap(tmp_path / "absent.csv")
