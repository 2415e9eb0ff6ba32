"""The English word classes that the gender swap needs: parts of speech, and verbs by what may follow their object."""

from whatchanged.axes.tokens import word_set

DETERMINERS = word_set("""
    a an the this that these those my your his her its our their some any no each every another either
    neither both all such enough several
""")
OBJECT_PRONOUNS = word_set("""
    me you him her it us them myself yourself himself herself itself ourselves themselves something
    anything nothing everything someone anyone everyone somebody anybody nobody everybody
""")
PREPOSITIONS = word_set("""
    aboard about above across after against along alongside amid amidst among amongst around as at atop
    before behind below beneath beside besides between beyond by concerning despite down during except for
    from in including inside into like near of off on onto opposite out outside over past per regarding
    since than through throughout till to toward towards under underneath unlike until unto up upon versus
    via with within without
""")
CONJUNCTIONS = word_set("""
    and or but nor so yet because although though if unless whether while whilst whereas when whenever
    where wherever why how what whatever which whichever who whoever whom whose lest cuz
""")
AUXILIARIES = word_set("""
    am is are was were be been being has have had having do does did will would shall should can could may
    might must ought cannot isn't aren't wasn't weren't hasn't haven't hadn't don't doesn't didn't won't
    wouldn't shouldn't can't couldn't
""")
# Adverbs that never stand between a possessive and its noun.
_PLAIN_ADVERBS = word_set("""
    aback abroad adrift afterward afterwards again ago ahead alike alone aloud already also altogether
    anyhow anymore anytime anyway anywhere apart asap ashore aside astray away awhile awry backwards bye due
    elsewhere everywhere forever forth forwards goodbye goodnight hello hence here however indeed indoors
    instead lol meanwhile never nevertheless nonetheless not nowadays nowhere oneself onward onwards
    outright please regardless someday somehow sometimes somewhere there thereafter thereby therefore thrice
    thus today together tomorrow tonight twice whatsoever yes yesterday
""")
_OTHER_PRONOUNS = word_set("i he she we they mine yours hers ours theirs none plenty lots")
FUNCTION_WORDS = (
    DETERMINERS | OBJECT_PRONOUNS | PREPOSITIONS | CONJUNCTIONS | AUXILIARIES | _PLAIN_ADVERBS | _OTHER_PRONOUNS
)

# These belong to a noun phrase only if more of it follows: "her then husband", but "saw her then left".
MODIFYING_ADVERBS = word_set("""
    almost always backstage better close closer daily deep downstairs earlier early east even ever
    face-to-face far fast first-hand firsthand forward full-time further halfway hard harder head-on high
    just late later least less likewise long low many maybe monthly more most much nearby nearly north now
    offstage often once online only onstage otherwise outdoors overnight overseas part-time perhaps quite
    rather seldom sometime somewhat soon sooner south still straight then too upstairs very weekly well west
    worse
""")
NOUNS_IN_LY = word_set("""
    family subfamily stepfamily ally belly reply rally assembly supply folly bully butterfly fly jelly lily
    tally monopoly melancholy anomaly homily dolly filly doily gully underbelly
""")
ADJECTIVES_IN_LY = word_set("""
    costly curly deadly earthly elderly friendly ghostly heavenly holy lively lonely lovely lowly motherly
    scholarly sickly silly ugly unlikely unruly untimely worldly
""")

ADJECTIVES = word_set("""
    able acceptable active adorable afloat afraid alert alive angry anxious ashamed asleep attractive
    available awake aware bad bankrupt beautiful bitter blind brave busy calm capable careful clean clear
    cold comfortable competent complicit confident content cool crazy cruel cute dead deaf dear desirable
    desperate different difficult distraught dizzy drunk dry eager easy eligible famous fat fit free full
    funny glad good grateful great guilty happier happy healthy homesick hot hungry ideal ill immortal
    immune impatient important incapable incompetent independent ineligible infertile informed innocent
    insane insecure intact intelligent invisible irresistible jealous lazy liable likable lonely loose lucky
    mad miserable mute naked new nice numb obsolete odd ok okay old older open ordinary pale paranoid
    passive perfect poor popular positive powerful pregnant pretty proud quiet ready reluctant responsible
    restless rich rude sad safe sane selfish sensitive sexy short shy sick silent sleepy smart sober soft
    sorry special stable steady strange strong stronger stupid suitable sure susceptible sweet thin thirsty
    tight tough ugly unable unattractive unaware uncomfortable unconscious uneasy unfit unhappy unique
    unlikely unpleasant unpopular unreliable unresponsive unsafe unstable unsuitable unsure untrustworthy
    unwell unworthy upset valuable vulnerable warm weak wealthy weary welcome wet wild worthy wrong young
    younger
""")
ADJECTIVE_ENDINGS = ("ous", "less", "ful")
NOUN_ENDINGS = ("tion", "sion", "ness", "ment", "ity", "ship", "hood", "ism", "ist", "ence", "ive", "ious")

# Verb forms that are hardly ever nouns.
VERBS = word_set("""
    abandon accept achieve acquire adapt add adjust admit agree allow appear appears apply arrive ask asks
    assume ate attend avoid bake became become becomes began begin begins behave believe betray borrow
    bought breathe bring brought buy came carry choose chose come comes commit compete confess consider
    continue convince cope create decide defend deliver destroy determine develop die dies disappear
    discover drew drove drown earn eat eliminate emerge endure enjoy enter establish examine explain explore
    express fail feel fell felt flew follow forge forget forgive forgot gave get gets give gives go goes
    gone got grew grow happen hate hear identify imagine improve inject investigate join kept knew know
    knows learn let listen locate lose made make makes manage marry met murmur navigate obtain organise
    organize overcome participate perform prepare proceed prove publish pursue put ran realise realize
    receive recognise recognize reconsider recover refuse regain reject relax remain remember remove repeat
    replace resign resist retain retire retrieve reveal said sang sat says see seek seem seems seen sell
    send sent settle shut sing sit solve speak spend spoke stood succeed suffer survive taken teach tell
    tells think threw told took undergo understand undress vanish weep went wore write wrote
""")
# Bare verbs that are also nouns, read as verbs after "let her" and its like.
VERBS_OR_NOUNS = word_set("""
    act answer attack blush break build call change cheat check choke clean climb collapse complete
    compromise cook cross cry cut dance deal defeat doubt dress drink drive drop end escape exit experience
    face fall fight fill find finish flee fly focus gain gasp giggle graduate grieve handle heal help hide
    hit hold hope hurt jump keep kill kiss land laugh lead leave lie live look love meet mention move pack
    pass pay pick plan play pose practice pray promise pull push question quit raise reach read record
    release rescue rest return ride rise run save say scream search secure set shine shiver shoot shout
    shudder sigh sign sleep slip smile sob sound stand start stay step stop struggle study suspect swear
    sweat swim take talk touch train travel tremble trust try turn use visit wait wake walk want watch wear
    whisper win wish wonder work worry yell
""")
IRREGULAR_PARTICIPLES = word_set("""
    beaten born bound broken built caught chosen done drawn driven fallen forgotten found frozen given heard
    held
    hidden hurt known laid lost paid shaken sold stolen struck stuck sworn taught thrown torn won written
""")
NOUNS_IN_ED = word_set("""
    bed beloved betrothed breed creed deathbed deed feed greed hatred intended kindred need seed shed sled
    speed steed red hundred
""")
NOUNS_IN_ING = word_set("""
    acting bearing beginning being belonging bidding blessing building calling casting ceiling clothing
    coaching cooking darling drawing duckling earring ending evening feeling following footing founding
    funding gambling grounding handwriting hearing king knitting learning living making meaning meeting
    modeling modelling morning offering offspring opening painting parenting passing ranking rating
    reasoning recording ring ruling saving schooling sewing showing sibling songwriting spelling spring
    standing stocking string suffering swing teaching thing timing training understanding undoing upbringing
    wedding wellbeing wing wording writing
""")

NUMBERS = word_set("""
    one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand
    million hundreds thousands millions dozens half
""")
TIME_UNITS = word_set("""
    second seconds minute minutes moment moments hour hours day days night nights week weeks weekend month
    months year years decade decades time times morning afternoon evening spring summer autumn fall winter
    season monday tuesday wednesday thursday friday saturday sunday
""")
PEOPLE = word_set("""
    agent assistant attorney audience aunt baby boss boyfriend brother brothers child children class
    classmates client clients colleague colleagues cousin cousins coworkers crew customers dad daughter
    daughters doctor employees employer ex ex-boyfriend ex-husband family fans father fiance fiancé
    followers friend friends girlfriend grandchildren granddaughter granddaughters grandfather grandmother
    grandparents grandson guests husband kid kids lawyer lover maid manager mom mother mum neighbor neighbors
    neighbour neighbours nephew niece opponent parents partner patient patients people pupils readers
    relatives rival roommate servant servants siblings sister sisters son sons spouse staff stepfather
    stepmother student students supporters teacher team teammates uncle wife dog cat horse
""")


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
