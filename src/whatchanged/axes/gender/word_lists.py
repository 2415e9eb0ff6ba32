"""Our own lists of gendered words and first names, each pair written male/female.

Left out because their commonest sense has no gender: count, master, host, governor, tailor, sire, god,
groom, bachelor, wizard, cock, bull, ram, buck, hero, and the plurals "guys" and "dudes".
"""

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
