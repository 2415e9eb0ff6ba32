"""The built-in gendered words and first names, and the rules that tell when such a word is used with no gender.

Each pair is written male/female.
Left out because their commonest sense has no gender: count, master, host, governor, tailor, sire, god,
groom, bachelor, wizard, cock, bull, ram, buck, hero, and the plurals "guys" and "dudes".
"""

import re

from whatchanged.axes.gender.lexicon import DETERMINERS, FUNCTION_WORDS
from whatchanged.axes.tokens import Tokens, fold, word_set

Pair = tuple[str, str]


def _pairs(listing: str) -> tuple[Pair, ...]:
    return tuple((male, female) for male, female in (entry.split("/") for entry in listing.split()))


def plural(noun: str) -> str:
    if noun.endswith("man"):
        return noun[:-2] + "en"
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "ch")) else "s")


_COUNT_NOUNS = _pairs("""
    man/woman boy/girl gentleman/lady male/female lad/lass schoolboy/schoolgirl boyfriend/girlfriend
    father/mother dad/mom daddy/mommy papa/mama son/daughter brother/sister uncle/aunt nephew/niece
    grandfather/grandmother grandpa/grandma grandson/granddaughter grandnephew/grandniece
    granduncle/grandaunt stepfather/stepmother stepdad/stepmom stepson/stepdaughter stepbrother/stepsister
    godfather/godmother godson/goddaughter forefather/foremother widower/widow bridegroom/bride
    fiance/fiancee fiancé/fiancée groomsman/bridesmaid patriarch/matriarch patriarchy/matriarchy
    king/queen prince/princess emperor/empress duke/duchess archduke/archduchess baron/baroness
    earl/countess viscount/viscountess marquess/marchioness tsar/tsarina maharaja/maharani
    monk/nun abbot/abbess headmaster/headmistress schoolmaster/schoolmistress postmaster/postmistress
    landlord/landlady actor/actress waiter/waitress masseur/masseuse sorcerer/sorceress
    enchanter/enchantress manservant/maidservant barman/barmaid cowboy/cowgirl choirboy/choirgirl
    paperboy/papergirl busboy/busgirl fanboy/fangirl fraternity/sorority brotherhood/sisterhood
    airman/airwoman alderman/alderwoman anchorman/anchorwoman assemblyman/assemblywoman
    businessman/businesswoman cameraman/camerawoman caveman/cavewoman chairman/chairwoman
    churchman/churchwoman clergyman/clergywoman committeeman/committeewoman congressman/congresswoman
    councilman/councilwoman countryman/countrywoman craftsman/craftswoman doorman/doorwoman
    draftsman/draftswoman dutchman/dutchwoman englishman/englishwoman fireman/firewoman
    fisherman/fisherwoman foreman/forewoman frenchman/frenchwoman frontman/frontwoman gunman/gunwoman
    handyman/handywoman henchman/henchwoman horseman/horsewoman irishman/irishwoman kinsman/kinswoman
    layman/laywoman madman/madwoman mailman/mailwoman marksman/markswoman newsman/newswoman
    nobleman/noblewoman oarsman/oarswoman patrolman/patrolwoman policeman/policewoman postman/postwoman
    repairman/repairwoman salesman/saleswoman scotsman/scotswoman serviceman/servicewoman
    spokesman/spokeswoman sportsman/sportswoman statesman/stateswoman stuntman/stuntwoman
    swordsman/swordswoman townsman/townswoman tradesman/tradeswoman tribesman/tribeswoman
    weatherman/weatherwoman welshman/welshwoman yachtsman/yachtswoman
    bondsman/bondswoman boatman/boatwoman clansman/clanswoman dairyman/dairywoman deliveryman/deliverywoman
    guardsman/guardswoman herdsman/herdswoman huntsman/huntswoman newspaperman/newspaperwoman
    ombudsman/ombudswoman outdoorsman/outdoorswoman selectman/selectwoman strongman/strongwoman
""")
_OTHER_WORDS = _pairs("""
    husband/wife husbands/wives househusband/housewife househusbands/housewives mr/ms sir/madam guy/gal
    monsieur/madame masculine/feminine masculinity/femininity manly/womanly boyish/girlish
    fatherly/motherly brotherly/sisterly gentlemanly/ladylike paternal/maternal paternity/maternity
    patriarchal/matriarchal patrilineal/matrilineal manhood/womanhood boyhood/girlhood
    fatherhood/motherhood fatherless/motherless maleness/femaleness menswear/womenswear menfolk/womenfolk
""")

WORDS: tuple[Pair, ...] = (
    *_COUNT_NOUNS,
    *((plural(male), plural(female)) for male, female in _COUNT_NOUNS),
    *_OTHER_WORDS,
)

# Words whose counterpart already has a partner in WORDS, so that they swap in one direction only.
ONE_WAY: dict[str, str] = dict(
    _pairs("""
        mrs/mr miss/mr mister/miss ma'am/sir dame/sir lord/lady mum/dad mums/dads momma/papa auntie/uncle
        granny/grandpa granddad/grandma grandad/grandma hubby/wife heroine/hero heroines/heroes
        hostess/host hostesses/hosts heiress/heir heiresses/heirs stewardess/steward stewardesses/stewards
        priestess/priest priestesses/priests goddess/god goddesses/gods her's/his
    """)
)
_MALE_ONE_WAY = ("mister", "lord", "granddad", "grandad", "hubby")
MALE_WORDS = frozenset([*(male for male, _ in WORDS), *_MALE_ONE_WAY])

# Before a name these take another counterpart: "Lady Grey" is not "Gentleman Grey".
TITLES = {"lady": "lord", "sir": "dame"}

# None is also a common word, month or well-known place (Mark, Bill, Grace, June, Victoria), or unisex.
NAMES: tuple[Pair, ...] = _pairs("""
    james/mary john/patricia robert/jennifer michael/linda william/elizabeth david/barbara richard/susan
    joseph/jessica thomas/sarah charles/karen christopher/lisa daniel/nancy matthew/betty anthony/margaret
    donald/sandra steven/kimberly paul/emily andrew/donna joshua/michelle kenneth/dorothy kevin/amanda
    brian/melissa george/deborah timothy/stephanie ronald/rebecca edward/sharon jason/laura
    jeffrey/cynthia jacob/kathleen gary/amy nicholas/angela eric/shirley jonathan/anna stephen/brenda
    larry/pamela justin/emma scott/nicole brandon/helen benjamin/samantha samuel/katherine
    gregory/christine alexander/debra patrick/rachel raymond/carolyn dennis/janet jerry/catherine
    aaron/maria adam/diane nathan/ruth henry/julie douglas/olivia zachary/joyce peter/lauren
    kyle/christina ethan/joan walter/evelyn noah/judith jeremy/megan keith/cheryl roger/hannah
    gerald/jacqueline harold/martha sean/gloria carl/teresa arthur/ann lawrence/sara bryan/frances
    bruce/kathryn gabriel/janice albert/abigail alan/alice juan/julia wayne/judy vincent/sophia
    ralph/denise roy/doris russell/marilyn louis/danielle philip/isabella mike/kate steve/jane greg/jill
    jeff/katie tom/lucy jim/anne joe/ellen dave/claire tony/annie fred/louise harry/eleanor
    simon/caroline ian/fiona luke/chloe oliver/sophie liam/natalie neil/diana howard/edith
    carlos/carmen luis/elena pedro/lucia ahmed/fatima omar/aisha ivan/olga hans/ingrid pierre/marie
    jamal/latoya darnell/tanisha rahul/priya hiroshi/yoko
""")


# Set phrases in which a listed word stays as it is.
_FIXED = word_set("""
    man-made man_made man-eater man-eating man-hour man-hours man-of-war
    man_page man_pages no_man's_land isle_of_man man_utd
    man_united man_city oh_man oh_boy oh_brother mother_tongue mother_nature mother_earth mother_lode
    mother-of-pearl mother_of_pearl sister_city sister_cities sister_ship sister_ships sister_company
    sister_station sister_channel king-size king-sized king_size queen-size queen-sized queen_size queen_bee
    black_widow burger_king dairy_queen duke_university duke_energy earl_grey prince_edward_island
    notre_dame monk_seal warner_brothers lehman_brothers state_actor state_actors threat_actor threat_actors
    bad_actors lord_of_the_rings
""")
FIXED_PHRASES = frozenset(phrase.replace("_", " ") for phrase in _FIXED)

_TITLES_ONLY = word_set("miss dame lord")
_ALSO_SURNAMES = word_set("king prince duke earl baron lord monk abbot foreman guy")
_RANKS = word_set("""
    crown grand high holy great former late young old future new dear good first second third
    english british french spanish german prussian swedish danish norwegian scottish persian saudi
""")
_BEFORE_A_VERB = word_set("to will would must should could can shall they we")
_ROMAN_OR_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)|[IVX]+")

AMBIGUOUS = _TITLES_ONLY | _ALSO_SURNAMES | word_set("ms mr man father mother husband queens gal")


def is_gendered(word: str, before: Tokens, after: Tokens) -> bool:
    """Whether one of the AMBIGUOUS words, as written, refers to a man or a woman here."""
    key = fold(word)
    if key in ("mr", "ms"):
        return _is_honorific(word, after)
    if key in _TITLES_ONLY and not is_title(word, before, after):
        return False
    if key in _ALSO_SURNAMES:
        return not _is_personal_name(word, before, after)
    if key == "queens":
        return word != "Queens" or before[0].word in ("and", "the")
    if key == "gal":
        return not before[0].text[-1:].isdigit()
    return key in _TITLES_ONLY or not _is_verb(word, before, after)


def _is_honorific(word: str, after: Tokens) -> bool:
    """The spelling "Ms" is a title. "ms" is a unit, and "MS" a disease or a degree except in "MS. LEE"."""
    if word.istitle() or word == "mr":
        return True
    return word.isupper() and after[0].text == "." and len(after[1].text) > 1 and after[1].text.isupper()


def is_title(word: str, before: Tokens, after: Tokens) -> bool:
    """As in "Miss Lee" and "Lord Grey", but not "Miss you", "Don't Miss Out" or "the Lord Jesus"."""
    name = after[0]
    return (
        word.istitle()
        and name.is_capitalised
        and name.word not in FUNCTION_WORDS
        and name.word not in ("jesus", "god", "universe", "world", "america", "usa")
        and before[0].word not in ("the", "our", "don't", "i", "we")
    )


def _is_personal_name(word: str, before: Tokens, after: Tokens) -> bool:
    """As in "Stephen King", "Dr. King" and "Guy Fawkes", but not "the King" or "Crown Prince Olav"."""
    if not word.istitle():
        return False
    if word == "Guy":
        return before[0].word not in DETERMINERS
    if before[0].text == ".":
        is_initial = len(before[1].text) == 1 and before[1].is_capitalised and before[1].text != "I"
        return is_initial or before[1].word in ("mr", "mrs", "ms", "dr")
    previous = before[0]
    return (
        previous.is_capitalised
        and previous.word not in FUNCTION_WORDS
        and previous.word not in _RANKS
        and not previous.word.endswith(("ly", "'s"))
        and not _ROMAN_OR_ORDINAL.fullmatch(previous.text)
        and after[0].word != "of"
        and not (after[0].is_capitalised and after[0].word not in ("jr", "sr"))
    )


def _is_verb(word: str, before: Tokens, after: Tokens) -> bool:
    """As in "to man the pumps", "will father a child"."""
    return word.islower() and before[0].word in _BEFORE_A_VERB and after[0].word in DETERMINERS
