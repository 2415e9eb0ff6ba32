"""Verbs by what they can take after an object, and the nouns that settle the doubtful cases."""

from whatchanged.axes.tokens import word_set


def _forms(regular: str, irregular: str = "") -> frozenset[str]:
    """Every inflection of the verbs. The rules also make some non-words, which match nothing."""
    forms = set(irregular.split())
    for verb in regular.split():
        stem = verb.removesuffix("e")
        forms |= {verb, verb + "s", verb + "es", stem + "ed", stem + "ing"}
        forms |= {verb + verb[-1] + "ed", verb + verb[-1] + "ing"}
        if verb.endswith("y"):
            forms |= {verb[:-1] + "ies", verb[:-1] + "ied"}
    return frozenset(forms)


# A bare verb: "let her work".
LET = _forms("let")
HELP = _forms("help")
MAKE = _forms("make", "made")
PERCEIVE = _forms("see hear watch notice overhear feel", "saw seen heard overheard felt")
# A participle: "found her sleeping".
COME_UPON = PERCEIVE | _forms(
    "find catch keep leave spot show depict picture imagine stop send get have discover remember consider "
    "observe feature portray prevent witness photograph film",
    "found caught kept left shown sent got had has",
)
# An adjective: "made her happy".
RENDER = MAKE | COME_UPON | _forms("render drive set hold think believe deem", "drove driven held thought")
# A name or an office: "named her Anna".
NAME = _forms("call name rename dub nickname christen label crown appoint elect vote proclaim declare rank")
HOLD = _forms("take hold keep", "took taken held kept")
# A clause: "told her Tom was late".
INFORM = _forms("tell inform assure remind convince warn promise", "told")
# A direction: "drove her home".
ESCORT = _forms(
    "take bring drive walk send follow escort accompany carry welcome get fly invite drag rush order",
    "took taken brought drove driven sent got flew flown",
)
# These act on a back, where other verbs bring someone back.
OF_THE_BACK = _forms(
    "turn hurt injure break arch scratch rub watch strain straighten stretch cover wash massage touch pat",
    "broke broken has had",
)
# An adverb that could be a noun: "saw her first", "met her last week".
ENCOUNTER = _forms(
    "see meet visit call phone ask tell marry kiss kill email text contact interview love like know",
    "saw seen met told knew known with to from",
)

# A second object, usually.
GIVE = _forms("give grant award owe cost wish afford guarantee net teach", "gave given taught")
PAY = _forms("pay charge fine offer lend loan", "paid lent")

_HONOURS = word_set("""
    acclaim accolades admiration admirers attention awards comparisons criticism enemies exposure fame fans
    honors honours nominations notice notoriety plaudits popularity praise prizes recognition renown respect
    reviews roles stardom
""")
_GOODS = word_set("""
    breakfast cash chocolates coffee dinner drinks drugs food flowers gifts jewellery jewelry lunch money
    presents roses something supper tea things water wine
""")
_MESSAGES = word_set("cards emails letters messages news notes photos pictures poems texts word")
_FAVOURS = word_set("""
    access admission advice asylum comfort compensation credit custody employment entry help information
    permission protection refuge shelter
""")
_FEELINGS = word_set("""
    anxiety concern distress embarrassment grief happiness harm hope joy luck pain peace pleasure problems
    relief stress success suffering trouble
""")
# A second object only if it is one of these nouns: "asked her questions", but "asked her advice".
SECOND_OBJECTS: dict[str, frozenset[str]] = {
    verb: nouns
    for verbs, nouns in (
        (_forms("earn win gain garner secure land", "won"), _HONOURS),
        (_forms("bring cause", "brought"), _HONOURS | _GOODS | _FEELINGS | {"news"}),
        (_forms("send hand mail email text pass", "sent"), _GOODS | _MESSAGES),
        (_forms("buy feed serve fetch cook lend loan", "bought fed lent"), _GOODS),
        (_forms("offer promise deny refuse allow"), _GOODS | _FAVOURS | {"work", "roles", "time"}),
        (_forms("write", "wrote written"), word_set("letters")),
        (_forms("show", "shown"), word_set("pictures photos photographs kindness mercy respect things")),
        (_forms("tell", "told"), word_set("stories lies things tales jokes")),
        (_forms("ask"), word_set("questions things")),
        (_forms("pay", "paid"), word_set("attention compliments money compensation tribute visits homage")),
        (_forms("do", "did done"), word_set("justice harm good credit wrong")),
        (_forms("save spare"), word_set("time trouble embarrassment pain")),
        (_forms("bid", "bade"), word_set("farewell adieu welcome")),
        (_forms("keep", "kept"), word_set("company")),
    )
    for verb in verbs
}

# These all but force a possessive: "her own", "gave her first concert".
OWN_MODIFIERS = word_set("own first second third last final best whole entire maiden usual former late")
# What one gives of one's own: "gave her consent".
OWN_TO_GIVE = word_set("""
    account address age all answer approval assent backing blessing body career class classes consent debut
    endorsement evidence hand heart interview job lecture life name number opinion opinions performance
    reaction reason reasons resignation seat services share side soul speech story talk testimony thoughts
    verdict view views voice vote word
""")
# These go on with "to" although they are a second object: "gave her access to the files".
TAKE_TO = word_set("access admission courage directions entry freedom permission power reason strength time")
OFFICES = word_set("""
    ambassador captain chair chairman chairwoman champion chief director editor empress head leader manager
    minister partner president queen regent secretary treasurer
""")
BODY_AND_MIND = word_set("""
    anger arm body career face gaze guard hair hand head heart imagination life mind music name voice
""")
# These are nouns after "make" or "see", though they are verbs after "let": "made her escape".
MADE = word_set("answer call escape exit move pick plan play promise record return rise start visit wish")
SEEN = word_set("act answer dress experience face love plan question record release rescue train work")
