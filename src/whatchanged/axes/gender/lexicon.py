"""Word classes, as far as they are needed to see whether a noun phrase starts at a word."""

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
