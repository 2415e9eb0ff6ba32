"""Swapping and counting third-person pronouns. Two are ambiguous: "her" (his or him) and "his" (her or hers)."""

from whatchanged.axes.gender import lexicon
from whatchanged.axes.gender.phrases import (
    content_words,
    is_adjective,
    is_adverb,
    is_content,
    is_linked,
    is_number,
    is_quoted,
    reaches_noun,
    skip_marks,
    starts_noun_phrase,
)
from whatchanged.axes.tokens import Token, Tokens, find_words, tokens_after, tokens_before, word_set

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


_OBJECT_OPENERS = (lexicon.DETERMINERS | lexicon.OBJECT_PRONOUNS) - word_set("that this all every each")
_ANY_VERB = lexicon.VERBS | lexicon.VERBS_OR_NOUNS | word_set("be do have")
_AMOUNTS = word_set("more much less many several $ £ €")
_NOT_VERBS = lexicon.PEOPLE | lexicon.BODY_AND_MIND | lexicon.OWN_MODIFIERS


def takes_her_as_object(governor: Token, after: Tokens) -> bool:
    """Whether the word before "her" makes it an object, given that what follows could be a noun phrase."""
    verb, quoted, after = governor.word, is_quoted(after), skip_marks(after)
    if not governor.is_word or after[0].word == "own":
        return False
    return (
        _has_adverb(governor, after)
        or _has_adjective(governor, after)
        or _has_bare_verb(verb, after)
        or _has_participle(verb, after)
        or _has_title(verb, after, quoted)
        or _has_second_object(verb, after)
        or _has_clause(verb, after)
    )


def _has_adverb(governor: Token, after: Tokens) -> bool:
    """As in "won her back", "drove her home", "saw her first" and "met her last week"."""
    verb, word, following = governor.word, after[0].word, after[1]
    if word == "back":
        compound = following.word in ("pain", "injury", "door", "yard", "garden", "pocket", "catalogue")
        return not compound and verb not in lexicon.OF_THE_BACK and (is_content(governor) or verb == "have")
    if word == "home":
        return verb in lexicon.ESCORT and following.word not in ("town", "country", "city", "state", "life")
    if word not in ("first", "last", "next") or verb not in lexicon.ENCOUNTER:
        return False
    if word != "first" and following.word in lexicon.TIME_UNITS:
        return not is_content(after[2]) and after[2].word not in ("of", "as", "at", "in")
    return is_content(governor) and not is_content(following) and following.word not in ("and", "or")


def _has_adjective(governor: Token, after: Tokens) -> bool:
    """As in "made her happy" and "held her hostage", but not "made her happy childhood a book"."""
    if after[0].word in ("hostage", "prisoner", "captive"):
        return governor.word in lexicon.HOLD
    # Another verb can take one adjective ("shot her dead"), but a list of them is heading for a noun.
    can_take_one = governor.word in lexicon.RENDER or (
        (is_content(governor) or governor.word == "with") and not is_linked(after)
    )
    return can_take_one and is_adjective(after[0]) and not reaches_noun(after)


def _has_bare_verb(verb: str, after: Tokens) -> bool:
    """As in "let her work", "helped her tackle the job" and "heard her cry"."""
    word, following = after[0].word, after[1].word
    plural = word.endswith("s") and not word.endswith(("ss", "focus"))
    if plural or word in _NOT_VERBS or after[0].is_capitalised or is_number(after[0]):
        return False
    listed = word in lexicon.VERBS_OR_NOUNS
    if verb in lexicon.LET:  # a noun would need a verb after it: "let her temper go"
        noun = word.endswith(lexicon.NOUN_ENDINGS) or is_adjective(after[0]) or following in _ANY_VERB
        return listed or not noun
    if verb in lexicon.MAKE:
        return listed and (word not in lexicon.MADE or following in _OBJECT_OPENERS)
    if verb in lexicon.PERCEIVE:
        return following in _OBJECT_OPENERS or (listed and word not in lexicon.SEEN and following != "of")
    if verb in lexicon.HELP:
        return listed or following in _OBJECT_OPENERS
    return verb in ("have", "has", "had", "having") and listed and following in _OBJECT_OPENERS


def _has_participle(verb: str, after: Tokens) -> bool:
    """As in "found her sleeping" and "of her winning the race", but not "kept her wedding ring"."""
    first, following = after[0], after[1]
    if not first.word.endswith("ing") or first.word in lexicon.NOUNS_IN_ING:
        return False
    if first.is_capitalised or "-" in first.word:
        return False
    if following.word in _OBJECT_OPENERS:
        return True
    alone = (not is_content(following) and following.word != "of") or is_adverb(following)
    return verb in lexicon.COME_UPON and alone


def _has_title(verb: str, after: Tokens, quoted: bool) -> bool:
    """As in "named her Anna" and "made her queen", but not "called her mother"."""
    words = content_words(after)
    is_office = bool(words) and words[-1] in lexicon.OFFICES
    if verb in lexicon.MAKE:
        return is_office and after[len(words)].word not in ("a", "an", "the")
    if verb not in lexicon.NAME or not lexicon.PEOPLE.isdisjoint(words):
        return False
    return quoted or is_office or after[0].is_capitalised or words == ["names"] or words[:1] == ["number"]


def _has_second_object(verb: str, after: Tokens) -> bool:
    """As in "gave her money", but not "gave her money to charity" or "gave her consent"."""
    if verb not in lexicon.GIVE and verb not in lexicon.PAY and verb not in lexicon.SECOND_OBJECTS:
        return False
    words = content_words(after)
    if after[0].word in lexicon.OWN_MODIFIERS or any(_is_person(word) for word in words):
        return False
    if after[0].word in _AMOUNTS and not is_adjective(after[1]):
        return True
    rest = after.skip(len(words))
    if rest[0].word in ("away", "up", "back", "a", "an", "the", "some"):  # then the words are one object
        return False
    if rest[0].word == "to" and rest[1].word not in _ANY_VERB and lexicon.TAKE_TO.isdisjoint(words):
        return False
    if verb in lexicon.GIVE:
        return lexicon.OWN_TO_GIVE.isdisjoint(words) or not lexicon.TAKE_TO.isdisjoint(words)
    if verb in lexicon.PAY and is_number(after[0]):
        return True
    return not lexicon.SECOND_OBJECTS.get(verb, frozenset()).isdisjoint(words[-2:])


def _is_person(word: str) -> bool:
    return word.removesuffix("'s") in lexicon.PEOPLE and word != "fans"


def _has_clause(verb: str, after: Tokens) -> bool:
    """As in "told her Tom was late"."""
    finite = after[1].word in lexicon.AUXILIARIES or after[1].word in lexicon.VERBS
    return verb in lexicon.INFORM and after[0].is_capitalised and finite
