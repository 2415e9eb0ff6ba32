"""Decide the two ambiguous pronouns: "her" (his or him) and "his" (her or hers)."""

from whatchanged.data.swap import lexicon
from whatchanged.data.swap.phrases import content_words, starts_noun_phrase
from whatchanged.data.swap.tokens import Tokens, word_set
from whatchanged.data.swap.verbs import takes_her_as_object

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
