"""Judge from the next few tokens whether they can be the rest of a noun phrase after "his" or "her"."""

from whatchanged.axes.gender import lexicon
from whatchanged.axes.tokens import Token, Tokens, word_set

_OPENING_MARKS = word_set("`` ` \N{LEFT DOUBLE QUOTATION MARK} \N{LEFT SINGLE QUOTATION MARK}")
_TWO_WAY_MARKS = word_set("\" ' '' * [")
_BEFORE_A_NUMBER = word_set("$ £ € ¥ #")
_LINKS = word_set(", and but or yet")
_COUNTS = word_set("many several more multiple numerous few")
_AFTER_A_MODAL = word_set("be have not never do also")
_AFTER_EVERY = lexicon.TIME_UNITS | word_set("other single now chance")
_AFTER_RIGHT = word_set("away now there here then back after before out into up down through")
_SENTENCE_OPENERS = lexicon.CONJUNCTIONS | word_set("i he she we they it")
# Function words that modify certain nouns: "her down payment".
_MODIFIES = {
    "away": word_set("debut"),
    "down": word_set("payment time jacket"),
    "due": word_set("date diligence"),
    "goodbye": word_set("letter note speech"),
    "inside": word_set("knowledge information pocket leg"),
    "near": word_set("death relatives neighbour neighbor"),
    "off": word_set("day days hours time season"),
    "opposite": word_set("number"),
    "outside": word_set("interests activities work"),
}


def is_content(token: Token) -> bool:
    """Not punctuation or a function word: "in-laws" is a content word and "it's" is not."""
    word = token.word
    return token.is_word and lexicon.FUNCTION_WORDS.isdisjoint((word, word.partition("'")[0]))


def is_number(token: Token) -> bool:
    return token.text[:1].isdigit() or token.word.partition("-")[0] in lexicon.NUMBERS


def is_adverb(token: Token) -> bool:
    word = token.word
    if word in lexicon.NOUNS_IN_LY or word in lexicon.ADJECTIVES_IN_LY:
        return False
    return word in lexicon.MODIFYING_ADVERBS or (word.endswith("ly") and not token.is_capitalised)


def is_participle(token: Token) -> bool:
    word = token.word
    regular = word.endswith("ed") and word not in lexicon.NOUNS_IN_ED and not token.is_capitalised
    return regular or word in lexicon.IRREGULAR_PARTICIPLES


def is_adjective(token: Token) -> bool:
    word = token.word
    return word in lexicon.ADJECTIVES or word.endswith(lexicon.ADJECTIVE_ENDINGS) or is_participle(token)


def is_quoted(after: Tokens) -> bool:
    """Whether a quotation opens here, with no space between the mark and its first word."""
    return _is_opening(after[0]) and after[1].is_word and not after[1].spaced


def is_linked(after: Tokens) -> bool:
    """Whether the first word opens a list, as in "long, rambling" and "old and frail"."""
    return after[1].word in _LINKS and is_content(after[2])


def skip_marks(after: Tokens) -> Tokens:
    """Step over opening quotation marks, or a short aside as in "her (second) husband"."""
    while _is_opening(after[0]):
        after = after.skip()
    if after[0].text == "(":
        for length in range(3, 7):
            if after[length - 1].text == ")":
                return after.skip(length)
    return after


def content_words(after: Tokens) -> list[str]:
    """The words up to the next function word or punctuation mark."""
    words: list[str] = []
    while is_content(token := after[len(words)]):
        words.append(token.word)
    return words


def starts_noun_phrase(after: Tokens) -> bool:
    """Whether a noun can be coming, with nothing but its modifiers before it."""
    if is_quoted(after):
        return True
    after = skip_marks(after)
    first, second = after[0], after[1]
    if first.text in _BEFORE_A_NUMBER:
        return True
    if first.is_capitalised:  # a name or a title, unless a full stop is missing before it
        return first.word.partition("'")[0] not in _SENTENCE_OPENERS or first.text in ("IT", "WHO")
    if not is_content(first):
        return _is_nominal_here(after)
    if first.word in lexicon.VERBS or _is_adverbial(after):
        return False
    if (first.word, second.word) == ("more", "than"):
        return is_number(after[2]) and is_content(after[3]) and after[3].word not in lexicon.TIME_UNITS
    if (first.word, second.word, after[2].word) == ("soon", "to", "be"):
        return True
    if first.word == "most" and is_content(second) and not is_adverb(second):
        return True
    if is_adverb(first) or (is_participle(first) and not is_linked(after)):
        return reaches_noun(after)
    return True


def reaches_noun(after: Tokens) -> bool:
    """Follow a run of modifiers, such as "long and often unhappy", to see whether a noun ends it."""
    modifier = Token()
    while not after[0].is_capitalised and (is_adverb(after[0]) or is_adjective(after[0])):
        modifier, after = after[0], skip_marks(after.skip())
        if after[0].word in _LINKS:
            after = after.skip(2 if after[1].word in _LINKS else 1)
            if modifier.word.endswith("ly") and is_adverb(modifier) and not is_adverb(after[0]):
                return False
            if not (is_adverb(after[0]) or is_adjective(after[0])):
                # An unknown word after the link must be one more modifier, not a new clause's subject.
                return len(content_words(after)) > 1 and _is_plain(after[0]) and _is_plain(after[1])
    if not is_content(after[0]):
        return _is_nominal_here(after) and not (after[0].word in ("will", "might") and is_adverb(modifier))
    return after[0].word not in lexicon.VERBS and not _is_adverbial(after)


def _is_opening(mark: Token) -> bool:
    return mark.text in _OPENING_MARKS or (mark.text in _TWO_WAY_MARKS and mark.spaced)


def _is_plain(token: Token) -> bool:
    """Not a name, an adverb or a likely verb."""
    verb = token.word in lexicon.VERBS or token.word.endswith("ing") or is_participle(token)
    return "-" in token.word or not (verb or token.is_capitalised or is_adverb(token))


def _is_adverbial(after: Tokens) -> bool:
    """As in "years later", "three times", "right away" and "one of"."""
    first, second = after[0].word, after[1].word
    if (first, second) in (("one", "of"), ("pretty", "much")) or (first == "right" and second in _AFTER_RIGHT):
        return True
    if second == "to" and first == after[2].word:  # "face to face"
        return not is_content(after[3])
    count = 0
    while is_number(after[count]) or after[count].word in _COUNTS:
        count += 1
    unit, following = after[count].word, after[count + 1].word
    if unit not in lexicon.TIME_UNITS:
        return False
    if unit == "times":
        return count > 0
    if following in ("before", "after", "prior", "a"):
        return count > 0 or unit.endswith("s")
    return following in ("later", "earlier", "ago") or (first == "one" and not is_content(after[2]))


def _is_nominal_here(after: Tokens) -> bool:
    """Whether a function word is used as a noun or an adjective: "against her will", "her every move"."""
    first, second = after[0].word, after[1]
    if first in ("every", "several"):
        return is_content(second) and second.word not in _AFTER_EVERY
    if first in ("will", "might"):
        return not is_content(second) and second.word not in _AFTER_A_MODAL
    if first == "past":
        return second.word not in lexicon.DETERMINERS and second.word not in lexicon.OBJECT_PRONOUNS
    if first == "being":
        return not second.is_word
    if first in ("already", "sometimes"):
        return is_adjective(second) and reaches_noun(after.skip())
    return second.word in _MODIFIES.get(first, ())
