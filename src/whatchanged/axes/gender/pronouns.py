"""Swapping and counting third-person pronouns. Two are ambiguous: "her" (his or him) and "his" (her or hers)."""

from whatchanged.axes.gender import lexicon
from whatchanged.axes.gender.phrases import content_words, starts_noun_phrase
from whatchanged.axes.gender.verbs import takes_her_as_object
from whatchanged.axes.tokens import Tokens, find_words, tokens_after, tokens_before, word_set

_JOINERS = word_set("and or / &")
_POSSESSIVES = word_set("his her their my your our its")
_COPULAS = word_set("is are was were be been became")


def her_is_possessive(before: Tokens, after: Tokens) -> bool:
    """True in "her book" and "her or his book"; false in "saw her" and "gave her books"."""
    if before[0].word in _JOINERS and before[1].word == "him" and before[0].word != "and":
        return False
    if after[0].word not in _JOINERS:
        return starts_noun_phrase(after) and not takes_her_as_object(before[0], after)
    conjunct = _conjunct(after)
    if conjunct[0].word == "his":  # "her or his book", but "saw her and his friend left"
        return after[0].word != "and" and starts_noun_phrase(conjunct.skip())
    # "her and Tom's wedding" shares its noun. "her and Tom's brother" is more often two people.
    owned = _owned_by_noun(conjunct)
    return bool(owned) and lexicon.PEOPLE.isdisjoint(owned)


def his_is_determiner(before: Tokens, after: Tokens) -> bool:
    """True in "his book" and "his and Mary's book"; false in "the book is his" and "a friend of his"."""
    if after[0].word in _JOINERS:
        conjunct = _conjunct(after)
        if conjunct[0].word in _POSSESSIVES and starts_noun_phrase(conjunct.skip()):
            # In "the house was his and her car was new", a second clause starts after "and".
            return after[0].word != "and" or before[0].word not in _COPULAS or bool(_owned_by_noun(conjunct))
        return bool(_owned_by_noun(conjunct))
    if before[0].word == "of" and after[0].word in ("named", "called"):
        return False
    if after[0].word in ("being", "having") or (after[0].word == "all" and before[0].word not in _COPULAS):
        return True
    return starts_noun_phrase(after)


def _conjunct(after: Tokens) -> Tokens:
    while after[0].word in _JOINERS:  # more than one in "and/or"
        after = after.skip()
    return after


def _owned_by_noun(conjunct: Tokens) -> list[str]:
    """What is owned in "Mary's book" or "his young wife's book"; empty for any other phrase."""
    if conjunct[0].word in lexicon.DETERMINERS:
        conjunct = conjunct.skip()
    for index, word in enumerate(content_words(conjunct)[:3]):
        if word.endswith("'s"):
            return content_words(conjunct.skip(index + 1))
        if word.endswith("s") and conjunct[index + 1].word == "'":
            return content_words(conjunct.skip(index + 2))
        if conjunct[index].text.islower() and word not in lexicon.PEOPLE and word not in lexicon.ADJECTIVES:
            break
    return []


PRONOUN_PAIRS = (("he", "she"), ("himself", "herself"), ("him", "her"), ("his", "her"), ("his", "hers"))
_MALE = frozenset(male for male, _ in PRONOUN_PAIRS)
_FEMALE = frozenset(female for _, female in PRONOUN_PAIRS)
PRONOUNS = _MALE | _FEMALE
_COUNTERPART = dict(PRONOUN_PAIRS) | {female: male for male, female in PRONOUN_PAIRS}


def swap_pronoun(text: str, start: int, end: int) -> str:
    """The counterpart, in lower case, of the pronoun at text[start:end]."""
    pronoun = text[start:end].lower()
    if pronoun not in ("her", "his"):
        return _COUNTERPART[pronoun]
    before, after = tokens_before(text, start), tokens_after(text, end)
    if text[start:end].isupper() or (text[start].isupper() and before[0].is_word):
        # In a headline or in capitals, a capital letter does not mark a name.
        after = after.lowered()
    if pronoun == "her":
        return "his" if her_is_possessive(before, after) else "him"
    return "her" if his_is_determiner(before, after) else "hers"


def count_pronouns(text: str) -> tuple[int, int]:
    """How many male (he, him, his, himself) and female (she, her, hers, herself) pronouns the text has."""
    words = [match[0].lower() for match in find_words(text)]
    return sum(word in _MALE for word in words), sum(word in _FEMALE for word in words)
