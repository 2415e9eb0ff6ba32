"""Tell when a word of our own list is used in a sense that has no gender."""

import re

from whatchanged.debias.swap.lexicon import DETERMINERS, FUNCTION_WORDS
from whatchanged.debias.swap.tokens import Tokens, fold, word_set

# Set phrases in which a listed word stays as it is.
FIXED_PHRASES = tuple(
    phrase.strip()
    for phrase in """
        man-made, man made, man-hour, man-hours, man-of-war, man page, man pages, no man's land, isle of man,
        man utd, man united, man city, oh man, oh boy, oh brother, mother tongue, mother nature, mother earth,
        mother lode, mother-of-pearl, mother of pearl, sister city, sister cities, sister ship, sister ships,
        sister company, sister station, sister channel, king-size, king-sized, king size, queen-size,
        queen-sized, queen size, queen bee, black widow, burger king, dairy queen, duke university,
        duke energy, earl grey, prince edward island, notre dame, monk seal, warner brothers, lehman brothers,
        state actor, state actors, threat actor, threat actors, bad actors, lord of the rings
    """.split(",")
)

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
    if key in _TITLES_ONLY and not _is_title(word, before, after):
        return False
    if key in _ALSO_SURNAMES:
        return not _is_personal_name(word, before, after)
    if key == "queens":
        return word != "Queens" or before[0].word in ("and", "the")
    if key == "gal":
        return not before[0].text[-1:].isdigit()
    return key in _TITLES_ONLY or not _is_verb(word, before, after)


def _is_honorific(word: str, after: Tokens) -> bool:
    """ "Ms" always is. "MS" is a disease or a degree and "ms" a unit, unless it is written "MS. LEE"."""
    if word.istitle() or word == "mr":
        return True
    return word.isupper() and after[0].text == "." and len(after[1].text) > 1 and after[1].text.isupper()


def _is_title(word: str, before: Tokens, after: Tokens) -> bool:
    """ "Miss Lee" and "Lord Grey", but not "Miss you", "Don't Miss Out" or "the Lord Jesus"."""
    name = after[0]
    return (
        word.istitle()
        and name.is_capitalised
        and name.word not in FUNCTION_WORDS
        and name.word not in ("jesus", "god", "universe", "world", "america", "usa")
        and before[0].word not in ("the", "our", "don't", "i", "we")
    )


def _is_personal_name(word: str, before: Tokens, after: Tokens) -> bool:
    """ "Stephen King", "Dr. King" and "Guy Fawkes", but not "the King" or "Crown Prince Olav"."""
    if not word.istitle():
        return False
    if word == "Guy":
        return before[0].word not in DETERMINERS
    if before[0].text == ".":
        return before[1].word in ("mr", "mrs", "ms", "dr") or (len(before[1].text) == 1)
    previous = before[0]
    return (
        previous.is_capitalised
        and previous.word not in FUNCTION_WORDS | _RANKS
        and not previous.word.endswith(("ly", "'s"))
        and not _ROMAN_OR_ORDINAL.fullmatch(previous.text)
        and after[0].word != "of"
        and not (after[0].is_capitalised and after[0].word not in ("jr", "sr"))
    )


def _is_verb(word: str, before: Tokens, after: Tokens) -> bool:
    """ "To man the pumps", "will father a child"."""
    return word.islower() and before[0].word in _BEFORE_A_VERB and after[0].word in DETERMINERS
