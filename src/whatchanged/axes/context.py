"""Whether a listed word names a group of people where it stands. The rules look at a few English words around it."""

from collections.abc import Iterable, Set

from whatchanged.data.swap.pairs import plural
from whatchanged.data.swap.tokens import Tokens, fold, word_set

VERSION = 1  # raise it with every change that can make another twin of a text

_PEOPLE = word_set("""
    person individual adult baby kid teen teenager youth youngster elder citizen resident immigrant migrant neighbor
    neighbour friend colleague coworker stranger fellow guy lady gentleman man woman boy girl male female couple
    father mother dad mom parent son daughter brother sister husband wife uncle aunt cousin grandfather grandmother
    grandparent boyfriend girlfriend partner roommate classmate bride widow ancestor descendant
    student pupil graduate teacher professor scholar scientist engineer doctor physician nurse lawyer judge officer
    cop policeman soldier veteran pilot astronaut farmer worker laborer labourer employee employer boss manager
    executive owner businessman businesswoman entrepreneur landlord tenant customer client patient applicant candidate
    voter politician senator congressman congresswoman mayor governor president leader member activist minister pastor
    writer author poet novelist journalist reporter artist painter actor actress singer musician rapper dancer comedian
    performer player athlete coach driver passenger waiter waitress maid servant slave settler prisoner inmate suspect
    defendant victim criminal offender user reader viewer fan
    family household community population neighborhood neighbourhood audience minority majority
""")
_PLURALS = word_set("people folk folks children child wives clergy staff")
_SUBJECTS = word_set("he she i you we who someone somebody everyone")
_COPULAS = word_set("is are am was were be being")
_SUBJECTS_WITH_COPULAS = word_set("he's she's i'm you're we're who's")
# One of these may stand between the word and its person: "a black young man".
_BETWEEN = word_set("young old older elderly little teenage single gay american british police college school")
_DETERMINERS = word_set("a an the this that every any no one another each")
_NOT_NOUNS = word_set("""
    who whom whose that which and or but nor so if as than because when while is was has had does did will would can
    could may might must should said says went goes came comes took takes got gets made makes told tells saw sees
    in on at of to for from by with without into about like not never always also too
""")
_BESIDE_A_GROUP = word_set("the a an i in on as of for many most some all both american americans british orthodox")


def people(more: Iterable[str]) -> frozenset[str]:
    """The nouns for people, with those of an axis's own."""
    nouns = _PEOPLE | set(map(fold, more))
    return nouns | set(map(plural, nouns)) | _PLURALS


def describes_people(before: Tokens, after: Tokens, nouns: Set[str], listed: Set[str]) -> bool:
    """True in "a black woman" and "he is black.", and false in "black coffee" and "his face was white."."""
    if after[0].text == "-" or (before[0].text == "-" and before[1].word != "non"):
        return False
    rest = after
    while rest[0].word in (",", "and", "or", "/") and (rest[1].word in listed or rest[1].word in ("and", "or")):
        rest = rest.skip(2 if rest[1].word in listed else 1)  # "black, Asian, and white students"
    following = rest.skip() if rest[0].word in _BETWEEN and _noun(rest[1].word) in nouns else rest
    if _noun(following[0].word) in nouns:
        return True
    subject = before[0].word in _COPULAS and (before[1].word in _SUBJECTS or before[1].word in nouns)
    ends = not after[0].is_word or after[0].word in ("and", "but", "or", "so", "because")
    return ends and (subject or before[0].word in _SUBJECTS_WITH_COPULAS)


def _noun(word: str) -> str:
    return word.removesuffix("'s")


def is_a_noun(before: Tokens, after: Tokens) -> bool:
    """True in "a devout Muslim who", and false in "a Muslim family" and "she is Muslim"."""
    if after[0].text == "-":
        return False
    determined = before[0].word in _DETERMINERS or (before[1].word in _DETERMINERS and before[1].word != "that")
    following = after[0].word
    ends = not after[0].is_word or following in _NOT_NOUNS or following.endswith("ed")
    return determined and ends and before[0].word not in _COPULAS


def is_in_a_name(before: Tokens, after: Tokens, listed: Set[str], *, always_capitalised: bool) -> bool:
    """Of a capitalised word: whether a neighbour is capitalised too, as in "Christian Bale" and "Church of Rome".

    A neighbour that is `listed` itself does not count, so "Jewish Christians" is no name.
    """
    if after[0].is_capitalised and after[0].spaced and after[0].word not in (*listed, *_BESIDE_A_GROUP):
        return True
    if not always_capitalised and after[0].word == "of" and after[1].is_capitalised:
        return True
    # "Devout Muslims" is capitalised because it opens a sentence. In "Charlotte Church", the second capital says more.
    explained = always_capitalised and opens_a_sentence(before.skip())
    return before[0].is_capitalised and before[0].word not in (*listed, *_BESIDE_A_GROUP) and not explained


def opens_a_sentence(before: Tokens) -> bool:
    previous = before.skip() if before[0].text in ('"', "\u201c", "``", "(") else before
    return not previous[0].text.strip() or previous[0].text in ".!?"
