"""Word classes, as far as they are needed to see whether a noun phrase starts at a word."""

from whatchanged.debias.swap.tokens import word_set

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
    not never again ago ahead alike alone aloud already also altogether anymore anyway anywhere apart ashore
    aside asap away abroad afterward afterwards awhile backwards due elsewhere everywhere forever forth
    forwards goodbye goodnight hello hence here however indeed indoors instead later-on lol meanwhile
    nevertheless nonetheless nowhere oneself outright please regardless somehow sometimes somewhere there
    thereafter thereby therefore thrice thus today together tomorrow tonight twice whatsoever yes yesterday
""")
_OTHER_PRONOUNS = word_set("i he she we they mine yours hers ours theirs none plenty lots")
FUNCTION_WORDS = (
    DETERMINERS
    | OBJECT_PRONOUNS
    | PREPOSITIONS
    | CONJUNCTIONS
    | AUXILIARIES
    | _PLAIN_ADVERBS
    | _OTHER_PRONOUNS
)

# These belong to a noun phrase only if more of it follows: "her then husband", but "saw her then left".
MODIFYING_ADVERBS = word_set("""
    then now once still often always ever soon later earlier early late very too quite rather somewhat
    almost nearly just even more most less least much many far further well long only close closer hard
    harder better worse straight forward upstairs downstairs outdoors overseas overnight online offstage
    onstage backstage sometime otherwise seldom perhaps maybe fast deep high low daily weekly monthly
    firsthand halfway sooner
""")
NOUNS_IN_LY = word_set("""
    family subfamily stepfamily ally belly reply rally assembly supply folly bully butterfly fly jelly lily
    tally monopoly melancholy anomaly homily dolly filly doily gully underbelly
""")

ADJECTIVES = word_set("""
    able afraid alive angry anxious ashamed asleep attractive awake aware bad beautiful blind brave busy
    calm captive clean cold comfortable complicit confident crazy dead deaf dear different dizzy drunk dry
    eager eligible famous fit free full glad guilty happier happy healthy hostage hot hungry ideal ill
    immortal immune important independent ineligible innocent insane intact invisible irresistible jealous
    lonely loose lucky mad miserable naked new nice obsolete ok okay open perfect poor popular pregnant
    pretty prisoner proud quiet ready responsible rich rude sad safe short sick silent sleepy smart sorry
    special strong stronger stupid suitable sure tight ugly unable unaware uncomfortable uneasy unfit unhappy
    unique unpopular unsuitable unsure unwell unworthy upset vulnerable warm weak wealthy welcome wet wild
    worthy wrong young younger older old
""")
ADJECTIVE_ENDINGS = ("ous", "less", "ful")

# Verb forms that are hardly ever nouns.
VERBS = word_set("""
    accept achieve adapt adjust admit agree allow appear apply arrive ask avoid bake become begin believe
    borrow breathe bring build buy carry choose come complete confess continue cope create decide defend
    deliver develop die discover drown earn eat enjoy enter establish explain fail feel fill find forget
    forgive gain get give go grow hear hide identify improve investigate join keep kill know learn let
    listen live locate lose make manage marry meet navigate obtain organise organize overcome perform
    prepare prove pursue put raise reach read realise realize receive recover regain relax remain remember
    rescue retrieve save say see seek seem sell send settle sing sit solve speak spend succeed suffer
    survive take teach tell think understand wait wear weep write
    ate became began came chose drew drove fell felt flew forgot gave gone got grew knew ran sang sat
    spoke stood took threw went wore wrote said told met brought bought kept made sent taken given seen
    appears asks becomes begins comes dies gets gives goes knows makes says seems tells
""")
# Bare verbs that are also nouns, read as verbs after "let her" and its like.
VERBS_OR_NOUNS = word_set("""
    act answer attack blush break call change check clean climb cook cross cry dance deal doubt dress drink
    drive drop end escape exit face fall fight finish flee fly focus gasp giggle handle heal hold jump land
    laugh lead leave lie look move pack pass pay pick plan play pose practice promise pull push quit rest
    return ride rise run scream search secure set shine shout sign sleep smile sound stand start stay step
    stop struggle study swear swim talk train travel try turn use visit walk want watch win wonder work worry
""")
IRREGULAR_PARTICIPLES = word_set("""
    beaten born bound broken built caught chosen done drawn driven fallen forgotten found frozen heard held
    hidden hurt known laid lost paid shaken sold stolen struck stuck sworn taught thrown torn won written
""")
NOUNS_IN_ED = word_set("""
    bed beloved betrothed breed creed deathbed deed feed greed hatred intended kindred need seed shed sled
    speed steed red hundred
""")
NOUNS_IN_ING = word_set("""
    acting beginning being belonging blessing building calling casting ceiling clothing coaching cooking
    darling drawing duckling earring ending evening feeling footing founding funding hearing king knitting
    learning living making meaning meeting modeling modelling morning offering offspring opening painting
    passing ranking rating reasoning recording ring ruling saving schooling sewing showing sibling
    songwriting spelling spring standing stocking string suffering swing teaching thing timing training
    understanding undoing upbringing wedding wellbeing wing wording writing handwriting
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
