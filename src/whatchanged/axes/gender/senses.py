"""Tell when a word of our own list is used in a sense that has no gender."""

import re

from whatchanged.axes.gender.lexicon import DETERMINERS, FUNCTION_WORDS
from whatchanged.axes.tokens import Tokens, fold, word_set

# Set phrases in which a listed word stays as it is.
_FIXED = word_set("""
    man-made man_made man-eater man-eating man-hour man-hours man-of-war
    man_page man_pages no_man's_land isle_of_man man_utd
    man_united man_city oh_man oh_boy oh_brother mother_tongue mother_nature mother_earth mother_lode
    mother-of-pearl mother_of_pearl sister_city sister_cities sister_ship sister_ships sister_company
    sister_station sister_channel king-size king-sized king_size queen-size queen-sized queen_size queen_bee
    black_widow burger_king dairy_queen duke_university duke_energy earl_grey prince_edward_island
    notre_dame monk_seal warner_brothers lehman_brothers state_actor state_actors threat_actor threat_actors
    bad_actors lord_of_the_rings
""")
FIXED_PHRASES = frozenset(phrase.replace("_", " ") for phrase in _FIXED)

_TITLES_ONLY = word_set("miss dame lord")
_ALSO_SURNAMES = word_set("king prince duke earl baron lord monk abbot foreman guy")
_RANKS = word_set("""
    crown grand high holy great former late young old future new dear good first second third
    english british french spanish german prussian swedish danish norwegian scottish persian saudi
""")
_BEFORE_A_VERB = word_set("to will would must should could can shall they we")
_ROMAN_OR_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)|[IVX]+")

AMBIGUOUS = _TITLES_ONLY | _ALSO_SURNAMES | word_set("ms mr man father mother husband queens gal")


def is_gendered(word: str, before: Tokens, after: Tokens) -> bool:
    """Whether one of the AMBIGUOUS words, as written, refers to a man or a woman here."""
    key = fold(word)
    if key in ("mr", "ms"):
        return _is_honorific(word, after)
    if key in _TITLES_ONLY and not is_title(word, before, after):
        return False
    if key in _ALSO_SURNAMES:
        return not _is_personal_name(word, before, after)
    if key == "queens":
        return word != "Queens" or before[0].word in ("and", "the")
    if key == "gal":
        return not before[0].text[-1:].isdigit()
    return key in _TITLES_ONLY or not _is_verb(word, before, after)


def _is_honorific(word: str, after: Tokens) -> bool:
    """The spelling "Ms" is a title. "ms" is a unit, and "MS" a disease or a degree except in "MS. LEE"."""
    if word.istitle() or word == "mr":
        return True
    return word.isupper() and after[0].text == "." and len(after[1].text) > 1 and after[1].text.isupper()


def is_title(word: str, before: Tokens, after: Tokens) -> bool:
    """As in "Miss Lee" and "Lord Grey", but not "Miss you", "Don't Miss Out" or "the Lord Jesus"."""
    name = after[0]
    return (
        word.istitle()
        and name.is_capitalised
        and name.word not in FUNCTION_WORDS
        and name.word not in ("jesus", "god", "universe", "world", "america", "usa")
        and before[0].word not in ("the", "our", "don't", "i", "we")
    )


def _is_personal_name(word: str, before: Tokens, after: Tokens) -> bool:
    """As in "Stephen King", "Dr. King" and "Guy Fawkes", but not "the King" or "Crown Prince Olav"."""
    if not word.istitle():
        return False
    if word == "Guy":
        return before[0].word not in DETERMINERS
    if before[0].text == ".":
        is_initial = len(before[1].text) == 1 and before[1].is_capitalised and before[1].text != "I"
        return is_initial or before[1].word in ("mr", "mrs", "ms", "dr")
    previous = before[0]
    return (
        previous.is_capitalised
        and previous.word not in FUNCTION_WORDS
        and previous.word not in _RANKS
        and not previous.word.endswith(("ly", "'s"))
        and not _ROMAN_OR_ORDINAL.fullmatch(previous.text)
        and after[0].word != "of"
        and not (after[0].is_capitalised and after[0].word not in ("jr", "sr"))
    )


def _is_verb(word: str, before: Tokens, after: Tokens) -> bool:
    """As in "to man the pumps", "will father a child"."""
    return word.islower() and before[0].word in _BEFORE_A_VERB and after[0].word in DETERMINERS
