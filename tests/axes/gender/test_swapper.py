import pickle
import re
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whatchanged import Axis
from whatchanged.axes.gender import GenderSwap, count_pronouns, swap_gender
from whatchanged.axes.gender.word_lists import NAMES, ONE_WAY, WORDS

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("He said HE hurt himself.", "She said SHE hurt herself."),
        ("he's sure he’d go", "she's sure she’d go"),
        ("  the\tking ,\r\n(a boy)  ", "  the\tqueen ,\r\n(a girl)  "),
        ("my ex-husband's brother-in-law", "my ex-wife's sister-in-law"),
        ("Mr. Lee, Mr Ito and MR. KAY", "Ms. Lee, Ms Ito and MS. KAY"),
        ("the men's and boys' teams", "the women's and girls' teams"),
        ("the gentlemen's club", "the ladies' club"),
        ("THE GENTLEMEN’S CLUB", "THE LADIES’ CLUB"),
        ("'ask the gentlemen' was the reply", "'ask the ladies' was the reply"),
        ("An earl met an earl.", "A countess met a countess."),
        ("King Olav and the Crown Prince", "Queen Olav and the Crown Princess"),
        ("Sir Walter met Lord Grey, a gentleman.", "Dame Walter met Lady Grey, a lady."),
        ("a fiancé", "a fiancée"),
    ],
)
def test_swaps_both_ways(one, other):
    assert swap_gender(one) == other
    assert swap_gender(other) == one


@pytest.mark.parametrize(
    ("text", "counterfactual"),
    [
        ("Mrs. Lee met Miss Ito.", "Mr. Lee met Mr Ito."),
        ("Yes, ma’am.", "Yes, sir."),
        ("the actress' role", "the actor's role"),
        ("the hostess", "the host"),
        ("He is at www.he.com/his", "She is at www.he.com/his"),
    ],
)
def test_swaps_one_way(text, counterfactual):
    assert swap_gender(text) == counterfactual


@pytest.mark.parametrize(
    "text",
    [
        "",
        "The theme here is human history, in Manchester and other shelters.",
        "Count the votes, master the craft, host a party, and don't miss it. Miss you!",
        "An MS in physics, MS Word, 20 ms, 5 gal, and a diagnosis of MS. Then more.",
        "Stephen King and Dr. King flew from Queens to the Isle of Man.",
        "Sailors had to man the pumps of a man-made lake.",
        "Praise the Lord.",
        "See https://example.org/he/her?q=man or example.com/his, or write to her.king@mail.example or @she.",
        "s/he, (s)he, HER2, her_name, he\u0301",
        "John met Mary.",
    ],
)
def test_leaves_alone_what_has_no_gender(text):
    assert swap_gender(text) == text


def test_names_swap_on_request_and_only_when_capitalised():
    swap = Axis.load("gender").cues
    assert swap("James told MARY that he saw Mark in June.") == "Mary told JAMES that she saw Mark in June."
    assert swap("James' car hit the john.") == "Mary's car hit the john."


def test_every_listed_word_has_one_counterpart():
    listed = [word for pair in (*WORDS, *NAMES) for word in pair] + list(ONE_WAY)
    assert len(listed) == len(set(listed))
    assert len([male for male, _ in WORDS if not male.endswith(("s", "men"))]) >= 150


def test_every_pair_swaps_both_ways():
    for male, female in set(WORDS) - {("mr", "ms")}:
        assert (swap_gender(male), swap_gender(female)) == (female, male)


def test_survives_pickling():
    swap = Axis.load("gender").cues
    copy = pickle.loads(pickle.dumps(swap))
    assert copy("James and his son") == "Mary and her daughter"
    assert copy.fingerprint == swap.fingerprint != GenderSwap().fingerprint


def test_a_fresh_process_imports_nothing_heavy_and_agrees_on_the_fingerprint():
    code = (
        "import sys; from whatchanged.axes.gender import GenderSwap; print(GenderSwap().fingerprint);"
        "assert not {'torch', 'numpy', 'datasets'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == GenderSwap().fingerprint


def test_counts_pronouns():
    assert count_pronouns("He's sure HIS dog saw her, herself, at http://a.org/she. The man left.") == (2, 2)


@pytest.mark.parametrize("unit", ["a.", "a-", "a", "a@", "her very ", "'ladies' ", 'her " '])
def test_time_is_linear(unit):
    def seconds(length):
        text = "her " + unit * (length // len(unit))
        start = time.process_time()
        swap_gender(text)
        return time.process_time() - start

    assert seconds(16_000) < 24 * seconds(2_000) + 0.1


# `st.text()` takes seconds to build its table of Unicode.
CODE_POINTS = st.integers(0, 0x7F) | st.integers(0x80, 0xD7FF) | st.integers(0xE000, 0x10FFFF)
ANY_TEXT = st.lists(CODE_POINTS.map(chr)).map("".join)
VOCABULARY = "he She HIM her Her his hers king wife the of and or gave made let very happy back two days own"
prose = st.lists(
    st.tuples(
        st.sampled_from(VOCABULARY.split()),
        st.sampled_from([" ", " ", "  ", ", ", ". ", "\n", ' "', " (", "-"]),
    )
).map(lambda pieces: "".join(word + gap for word, gap in pieces))


@seeded
@given(prose)
def test_keeps_punctuation_spacing_and_case(text):
    def shape(text):
        return re.sub(r"\w+", lambda word: f"{word[0].isupper():d}{word[0].istitle():d}", text)

    assert shape(swap_gender(text)) == shape(text)


@seeded
@given(prose)
def test_exchanges_the_pronoun_counts(text):
    assert count_pronouns(swap_gender(text)) == count_pronouns(text)[::-1]


@seeded
@given(st.text(st.characters(exclude_characters="aeiouyAEIOUYmM")))
def test_text_that_cannot_spell_a_gendered_word_is_unchanged(text):
    assert swap_gender(text) == text


@seeded
@given(ANY_TEXT, st.sampled_from(["her", "his", "King", "Miss", "ladies"]), ANY_TEXT)
def test_any_context_is_accepted(before, word, after):
    assert swap_gender(f"{before} {word} {after} he").endswith(" she")
