"""Decide the two ambiguous pronouns: "her" (his or him) and "his" (her or hers)."""

from whatchanged.debias.swap import lexicon
from whatchanged.debias.swap.phrases import is_content, starts_noun_phrase
from whatchanged.debias.swap.tokens import Tokens
from whatchanged.debias.swap.verbs import takes_her_as_object

_JOINERS = ("and", "or", "/", "&")
_POSSESSIVES = ("his", "her", "their", "my", "your", "our", "its")


def her_is_possessive(before: Tokens, after: Tokens) -> bool:
    """True in "her book" and "her or his book"; false in "saw her" and "gave her books"."""
    if after[0].word in _JOINERS:
        return _shares_noun(after.skip(), of_people=False)
    return starts_noun_phrase(after) and not takes_her_as_object(before[0].word, after)


def his_is_determiner(before: Tokens, after: Tokens) -> bool:
    """True in "his book" and "his and Mary's book"; false in "the book is his" and "a friend of his"."""
    if after[0].word in _JOINERS:
        return _shares_noun(after.skip(), of_people=True)
    return starts_noun_phrase(after)


def _shares_noun(conjunct: Tokens, of_people: bool) -> bool:
    return (
        conjunct[0].word in _POSSESSIVES
        and is_content(conjunct[1])
        and (of_people or conjunct[1].word not in lexicon.PEOPLE)
    )
