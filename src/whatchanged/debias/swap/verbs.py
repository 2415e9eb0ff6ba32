"""Verbs after which "her" can be an object although a noun follows: "gave her money", "let her work"."""

from whatchanged.debias.swap import lexicon
from whatchanged.debias.swap.phrases import (
    is_adjective,
    is_adverb,
    is_content,
    is_number,
    is_quoted,
    skip_marks,
)
from whatchanged.debias.swap.tokens import Tokens, word_set


def _forms(regular: str, irregular: str = "") -> frozenset[str]:
    """Every inflection of the verbs. The rules also make some non-words, which match nothing."""
    forms = set(irregular.split())
    for verb in regular.split():
        stem = verb.removesuffix("e")
        forms |= {verb, verb + "s", verb + "es", stem + "ed", stem + "ing"}
        forms |= {verb + verb[-1] + "ed", verb + verb[-1] + "ing", verb[:-1] + "ies", verb[:-1] + "ied"}
    return frozenset(forms)


_LET = _forms("let")
_HELP = _forms("help")
_MAKE = _forms("make", "made")
_PERCEIVE = _forms("see hear watch notice overhear", "saw seen heard overheard")
_COME_UPON = _PERCEIVE | _forms(
    "find catch keep leave spot show depict picture imagine stop send get have discover remember",
    "found caught kept left shown sent got had has",
)
_NAME = _forms("call name rename dub nickname christen label crown appoint elect vote proclaim declare rank")
_INFORM = _forms("tell inform assure remind convince warn promise", "told")
# What follows these is usually a second object, and what follows _MAY_GIVE usually is not.
_GIVE = _forms("give grant award owe cost wish afford guarantee net", "gave given")
_EARN = _forms("earn win gain garner secure land", "won")
_MAY_GIVE = _forms(
    "offer send show teach tell ask bring buy lend hand pay feed serve promise deny get cause allow refuse "
    "leave write charge save spare sell fetch bid loan mail text fine do",
    "sent shown taught told brought bought lent paid fed got left wrote written sold bade",
)
_ESCORT = _forms(
    "take bring drive walk send follow escort accompany carry welcome get fly invite drag rush call order",
    "took taken brought drove driven sent got flew flown",
)
_OF_THE_BACK = _forms(
    "turn hurt injure break arch scratch rub watch have strain straighten stretch cover wash massage",
    "broke broken has had",
)

_OWN_MODIFIERS = word_set("own first second third last final best whole entire full only maiden usual former")
# What one gives of one's own: "gave her consent", "earned her doctorate".
_OWN_TO_GIVE = word_set("""
    account address age all answer approval assent backing blessing body career consent endorsement evidence
    hand heart interview job lecture life lives name number opinion opinions performance reaction reason
    reasons resignation seat services share side soul speech story talk testimony thoughts verdict view views
    voice vote word
""")
_GIFTS = word_set("""
    access admission advice asylum breakfast cash chocolates coffee comfort compensation confidence courage
    credit custody dinner directions drinks drugs entry flowers food gifts grief harm hope information
    instructions jewellery jewelry joy justice lessons letters lies luck lunch messages money news pain
    peace permission pictures photos pleasure poems presents problems protection questions refuge roses
    shelter stories tea things time trouble water wine work employment distress
""")
_HONOURS = word_set("""
    acclaim accolades admiration admirers attention awards comparisons criticism enemies exposure fame fans
    friends honors honours nominations notice notoriety plaudits popularity praise prizes recognition
    renown respect reviews roles success support
""")
_OFFICES = word_set("""
    ambassador captain chair chairman chairwoman chief director editor empress head heir leader manager
    minister president queen regent secretary treasurer vice
""")
_BODY_AND_MIND = word_set("""
    anger arm arms body career emotions eye eyes feelings fingers gaze guard hair hand hands head heart
    imagination life mind music name thoughts voice words
""")


def takes_her_as_object(verb: str, after: Tokens) -> bool:
    """Whether this verb makes "her" its object, given that what follows could be a noun phrase."""
    quoted, after = is_quoted(after), skip_marks(after)
    word = after[0].word
    if word == "back":
        return verb not in _OF_THE_BACK and verb not in lexicon.FUNCTION_WORDS - {"for"} | {"for"}
    if word == "home":
        return verb in _ESCORT and after[1].word not in ("town", "country", "city", "state", "number")
    if word == "own":
        return False
    return (
        _has_bare_verb(verb, after)
        or _has_participle(verb, after)
        or _has_title(verb, after, quoted)
        or _has_second_object(verb, after)
        or _has_clause(verb, after)
    )


def _has_bare_verb(verb: str, after: Tokens) -> bool:
    """ "let her work", "helped her tackle the job", "heard her cry"."""
    word, following = after[0].word, after[1].word
    if verb not in _LET | _HELP | _MAKE | _PERCEIVE or after[0].is_capitalised:
        return False
    if word in lexicon.PEOPLE | _BODY_AND_MIND | _OWN_MODIFIERS or word.endswith("s") and word[-2:] != "ss":
        return False
    has_object = following in lexicon.DETERMINERS - {"that", "this", "all"} | lexicon.OBJECT_PRONOUNS
    if verb in _LET:
        return following not in lexicon.VERBS | {"be", "down", "do"} or word in lexicon.VERBS_OR_NOUNS
    if verb in _MAKE:
        nouns = ("return", "escape", "exit", "move", "start", "call", "living", "name")
        return word in lexicon.VERBS_OR_NOUNS and word not in nouns
    if verb in _PERCEIVE and word in ("face", "work", "dress", "answer", "plan", "call", "act", "train"):
        return False
    return has_object or word in lexicon.VERBS_OR_NOUNS


def _has_participle(verb: str, after: Tokens) -> bool:
    """ "found her sleeping", but not "kept her wedding ring"."""
    word = after[0].word
    if not word.endswith("ing") or word in lexicon.NOUNS_IN_ING or after[0].is_capitalised or "-" in word:
        return False
    return verb in _COME_UPON and (not is_content(after[1]) or is_adverb(after[1]))


def _has_title(verb: str, after: Tokens, quoted: bool) -> bool:
    """ "named her Anna", "made her queen", but not "called her mother"."""
    if verb in _MAKE:
        return after[0].word in _OFFICES and not is_content(after[1])
    if verb not in _NAME or any(token.word in lexicon.PEOPLE for token in _noun_phrase(after).items):
        return False
    return quoted or after[0].is_capitalised or after[0].word in _OFFICES | {"names"} or is_number(after[0])


def _has_second_object(verb: str, after: Tokens) -> bool:
    """ "gave her money", but not "gave her money to charity" or "gave her consent"."""
    if verb not in _GIVE | _EARN | _MAY_GIVE:
        return False
    phrase = _noun_phrase(after)
    words = {token.word for token in phrase.items}
    rest = after.skip(len(phrase.items))
    if after[0].word in _OWN_MODIFIERS or words & lexicon.PEOPLE - {"fans", "friends"}:
        return False
    if after[0].word in ("more", "much", "less", "many", "several", "$", "£", "€"):
        return True
    if verb in _EARN:
        return bool(words & _HONOURS)
    if rest[0].word in ("away", "up") or (
        rest[0].word == "to"
        and rest[1].word not in lexicon.VERBS | lexicon.VERBS_OR_NOUNS | {"be", "do", "have"}
        and not words & {"access", "permission", "time", "directions", "entry", "admission", "freedom"}
    ):
        return False
    if rest[0].word in ("a", "an", "the", "some"):  # the second object is still to come
        return False
    if verb in _GIVE:
        return not words & (_OWN_TO_GIVE | lexicon.PEOPLE)
    if verb.startswith(("teach", "taught")):
        return not words & lexicon.PEOPLE
    if verb.startswith(("pay", "paid", "charg", "fine", "offer", "lend", "lent")) and is_number(after[0]):
        return True
    if verb.startswith(("le", "do", "sav", "writ", "wrote", "sell", "sold")) and verb[:3] != "len":
        return bool(words & {"letters", "justice", "harm", "trouble", "messages"})
    return bool(words & (_GIFTS - {"work"} | _HONOURS - {"friends", "fans", "support"}))


def _has_clause(verb: str, after: Tokens) -> bool:
    """ "told her Tom was late"."""
    name = after[0]
    return verb in _INFORM and name.is_capitalised and after[1].word in lexicon.AUXILIARIES | lexicon.VERBS


def _noun_phrase(after: Tokens) -> Tokens:
    """The content words up to the next function word or punctuation mark."""
    length = 0
    while is_content(after[length]):
        length += 1
    return Tokens(after.items[:length])
