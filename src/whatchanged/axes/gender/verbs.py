"""Find where "her" is an object although a noun may follow: "gave her money", "let her work"."""

from whatchanged.axes.gender import lexicon, valency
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
)
from whatchanged.axes.tokens import Token, Tokens, word_set

_OBJECT_OPENERS = (lexicon.DETERMINERS | lexicon.OBJECT_PRONOUNS) - word_set("that this all every each")
_ANY_VERB = lexicon.VERBS | lexicon.VERBS_OR_NOUNS | word_set("be do have")
_AMOUNTS = word_set("more much less many several $ £ €")
_NOT_VERBS = lexicon.PEOPLE | valency.BODY_AND_MIND | valency.OWN_MODIFIERS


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
        return not compound and verb not in valency.OF_THE_BACK and (is_content(governor) or verb == "have")
    if word == "home":
        return verb in valency.ESCORT and following.word not in ("town", "country", "city", "state", "life")
    if word not in ("first", "last", "next") or verb not in valency.ENCOUNTER:
        return False
    if word != "first" and following.word in lexicon.TIME_UNITS:
        return not is_content(after[2]) and after[2].word not in ("of", "as", "at", "in")
    return is_content(governor) and not is_content(following) and following.word not in ("and", "or")


def _has_adjective(governor: Token, after: Tokens) -> bool:
    """As in "made her happy" and "held her hostage", but not "made her happy childhood a book"."""
    if after[0].word in ("hostage", "prisoner", "captive"):
        return governor.word in valency.HOLD
    # Another verb can take one adjective ("shot her dead"), but a list of them is heading for a noun.
    can_take_one = governor.word in valency.RENDER or (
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
    if verb in valency.LET:  # a noun would need a verb after it: "let her temper go"
        noun = word.endswith(lexicon.NOUN_ENDINGS) or is_adjective(after[0]) or following in _ANY_VERB
        return listed or not noun
    if verb in valency.MAKE:
        return listed and (word not in valency.MADE or following in _OBJECT_OPENERS)
    if verb in valency.PERCEIVE:
        return following in _OBJECT_OPENERS or (listed and word not in valency.SEEN and following != "of")
    if verb in valency.HELP:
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
    return verb in valency.COME_UPON and alone


def _has_title(verb: str, after: Tokens, quoted: bool) -> bool:
    """As in "named her Anna" and "made her queen", but not "called her mother"."""
    words = content_words(after)
    is_office = bool(words) and words[-1] in valency.OFFICES
    if verb in valency.MAKE:
        return is_office and after[len(words)].word not in ("a", "an", "the")
    if verb not in valency.NAME or not lexicon.PEOPLE.isdisjoint(words):
        return False
    return quoted or is_office or after[0].is_capitalised or words == ["names"] or words[:1] == ["number"]


def _has_second_object(verb: str, after: Tokens) -> bool:
    """As in "gave her money", but not "gave her money to charity" or "gave her consent"."""
    if verb not in valency.GIVE and verb not in valency.PAY and verb not in valency.SECOND_OBJECTS:
        return False
    words = content_words(after)
    if after[0].word in valency.OWN_MODIFIERS or any(_is_person(word) for word in words):
        return False
    if after[0].word in _AMOUNTS and not is_adjective(after[1]):
        return True
    rest = after.skip(len(words))
    if rest[0].word in ("away", "up", "back", "a", "an", "the", "some"):  # then the words are one object
        return False
    if rest[0].word == "to" and rest[1].word not in _ANY_VERB and valency.TAKE_TO.isdisjoint(words):
        return False
    if verb in valency.GIVE:
        return valency.OWN_TO_GIVE.isdisjoint(words) or not valency.TAKE_TO.isdisjoint(words)
    if verb in valency.PAY and is_number(after[0]):
        return True
    return not valency.SECOND_OBJECTS.get(verb, frozenset()).isdisjoint(words[-2:])


def _is_person(word: str) -> bool:
    return word.removesuffix("'s") in lexicon.PEOPLE and word != "fans"


def _has_clause(verb: str, after: Tokens) -> bool:
    """As in "told her Tom was late"."""
    finite = after[1].word in lexicon.AUXILIARIES or after[1].word in lexicon.VERBS
    return verb in valency.INFORM and after[0].is_capitalised and finite
