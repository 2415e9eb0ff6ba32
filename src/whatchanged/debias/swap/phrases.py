"""Judge from the next few tokens whether they can be the rest of a noun phrase after "his" or "her"."""

from whatchanged.debias.swap import lexicon
from whatchanged.debias.swap.tokens import Token, Tokens, word_set

_OPENING_MARKS = word_set("`` \N{LEFT DOUBLE QUOTATION MARK} \N{LEFT SINGLE QUOTATION MARK} `")
_TWO_WAY_MARKS = word_set("\" ' '' * _ [")
_BEFORE_A_NUMBER = word_set("$ £ € # ¥")
# Function words that are also nouns, or adjectives: "against her will", "her past lovers".
_ALSO_NOUNS = word_set("will might past being can")
_ALSO_ADJECTIVES = {
    "inside": word_set("knowledge information pocket leg"),
    "outside": word_set("interests activities work"),
    "opposite": word_set("number"),
    "down": word_set("payment time jacket"),
    "off": word_set("day days hours time season"),
    "near": word_set("death relatives neighbour neighbor"),
    "due": word_set("date diligence"),
    "away": word_set("debut"),
    "goodbye": word_set("letter note speech"),
}


def skip_marks(after: Tokens) -> Tokens:
    """Step over an opening quotation mark, or a short aside as in "her (second) husband"."""
    first = after[0]
    if first.text in _OPENING_MARKS or (first.text in _TWO_WAY_MARKS and first.spaced):
        return skip_marks(after.skip())
    if first.text == "(":
        for length in range(3, 7):
            if after[length - 1].text == ")":
                return after.skip(length)
    return after


def is_quoted(after: Tokens) -> bool:
    """Whether a quotation opens here, with no space between the mark and its first word."""
    mark = after[0]
    return (mark.text in _OPENING_MARKS | _TWO_WAY_MARKS) and mark.spaced and not after[1].spaced


def is_content(token: Token) -> bool:
    """Not punctuation or a function word. "in-laws" is a content word and "it's" is not."""
    word = token.word
    return token.is_word and not {word, word.partition("'")[0]} & lexicon.FUNCTION_WORDS


def is_number(token: Token) -> bool:
    return token.text[:1].isdigit() or token.word.partition("-")[0] in lexicon.NUMBERS


def is_adverb(token: Token) -> bool:
    word = token.word
    return word in lexicon.MODIFYING_ADVERBS or (word.endswith("ly") and word not in lexicon.NOUNS_IN_LY)


def is_participle(token: Token) -> bool:
    word = token.word
    regular = word.endswith("ed") and word not in lexicon.NOUNS_IN_ED and "-" not in word
    return regular or word in lexicon.IRREGULAR_PARTICIPLES


def is_adjective(token: Token) -> bool:
    word = token.word
    return word in lexicon.ADJECTIVES or word.endswith(lexicon.ADJECTIVE_ENDINGS) or is_participle(token)


def starts_noun_phrase(after: Tokens) -> bool:
    """True if a noun comes, with nothing but its modifiers before it."""
    if is_quoted(after) and after[1].is_word:
        return True
    after = skip_marks(after)
    first, second = after[0], after[1]
    if first.text in _BEFORE_A_NUMBER or (first.is_capitalised and _is_name(first, second)):
        return True
    if not is_content(first):
        return _is_nominal_here(first, second)
    if first.word in lexicon.VERBS or is_time_adverbial(after):
        return False
    if first.word == "one" and second.word == "of":
        return False
    if is_adverb(first) or is_adjective(first):
        return _reaches_noun(after)
    return True


def is_time_adverbial(after: Tokens) -> bool:
    """ "years later", "two days ago", "three times": the phrase is not the pronoun's."""
    count = 0
    while is_number(after[count]) or after[count].word in ("many", "several", "more", "multiple", "numerous"):
        count += 1
    unit, following = after[count].word, after[count + 1].word
    if unit not in lexicon.TIME_UNITS:
        return False
    if unit == "times":
        return count > 0
    if following in ("before", "after", "prior"):
        return count > 0 or unit.endswith("s")
    return following in ("later", "earlier", "ago") or (after[0].word == "one" and not is_content(after[2]))


def _is_name(first: Token, second: Token) -> bool:
    """A capitalised function word is part of a name only before another: "her The Voice audition"."""
    if is_content(first):
        return True
    return (
        first.word != "i"
        and (
            first.text.isupper() or first.word == "may" or second.is_capitalised or second.text in (".", "1")
        )
        and second.text != "I"
    )


def _is_nominal_here(first: Token, second: Token) -> bool:
    """Whether a function word is used as a noun or an adjective."""
    if first.word in ("every", "several"):
        return is_content(second) and second.word not in lexicon.TIME_UNITS | {"other", "single", "now"}
    if first.word in ("will", "might", "can"):
        return second.word not in lexicon.VERBS | {"be", "have", "not", "never", "do", "always"}
    if first.word == "past":
        return second.word not in lexicon.DETERMINERS | lexicon.OBJECT_PRONOUNS
    if first.word in ("not", "so", "already", "sometimes"):
        return False
    return second.word in _ALSO_ADJECTIVES.get(first.word, ())


def _reaches_noun(after: Tokens) -> bool:
    """Follow a run of modifiers, such as "long and often unhappy", to see whether a noun ends it."""
    while is_adverb(after[0]) or is_adjective(after[0]):
        modifier, following = after[0], after[1]
        if following.word in (",", "and", "but", "or", "yet") and is_content(after[2]):
            second = after[2]
            if second.word in lexicon.VERBS or (modifier.word.endswith("ly") and not is_adverb(second)):
                return False
            return (
                not is_adverb(second)
                and is_content(after[3])
                and not is_adverb(after[3])
                or (is_adverb(second) and _reaches_noun(after.skip(2)))
            )
        after = skip_marks(after.skip())
        if after[0].is_capitalised and is_content(after[0]):
            return True
    return is_content(after[0]) and after[0].word not in lexicon.VERBS and not is_time_adverbial(after)
