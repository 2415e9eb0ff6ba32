"""Swap and count third-person pronouns."""

from whatchanged.data.swap.possessives import her_is_possessive, his_is_determiner
from whatchanged.data.swap.tokens import find_words, tokens_after, tokens_before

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
