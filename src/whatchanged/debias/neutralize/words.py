"""The words that `neutralize` trains on. The lists are model-written.

No role here is one that `Profession.held_out` keeps from methods, so that holds for a user's list of professions too.
"""

from whatchanged.axes.gender.word_lists import NAMES
from whatchanged.benchmarks.total_effect.gender_kept import NAME_PAIRS


def _words(listing: str) -> tuple[str, ...]:
    return tuple(listing.split())


def _phrases(listing: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in listing.split("|"))


def _pairs(listing: str) -> tuple[tuple[str, str], ...]:
    return tuple((male, female) for male, female in (entry.split("/") for entry in listing.split()))


# Words that give no gender: first those that are stereotyped as male, then as female.
# The sides only choose which words meet in an example. Every word is drawn to the same neutral point.
JOBS = (
    _words("""
        engineer mechanic surgeon soldier architect physicist detective sheriff driver scientist sailor coach adventurer
        analyst anthropologist astronomer barber biologist bodyguard boxer broker cardiologist chemist citizen colonel
        comic commander commentator composer constable consultant custodian dean dentist deputy doctor drummer economist
        electrician envoy gangster goalkeeper guitarist historian industrialist infielder inspector inventor
        investigator journalist judge laborer magistrate manager medic midfielder musician narrator negotiator pastor
        philanthropist philosopher physician playwright plumber preacher president rabbi senator shopkeeper strategist
        student superintendent surveyor swimmer trader trucker welder wrestler mercenary blacksmith mason machinist
        logger shepherd contractor developer executive umpire quarterback striker golfer jockey chauffeur supervisor
        chief theologian rapper merchant dealer agent explorer aviator operator scout catcher bowler trainer specialist
        official lobbyist lecturer anarchist anesthetist arbitrator archer armorer auctioneer bailiff beekeeper
        biochemist bombardier bookmaker bootlegger botanist bricklayer canoeist commodore conqueror conspirator
        cosmonaut curate dealmaker diver driller engraver entomologist farrier fencer fugitive geneticist geographer
        goldsmith guerrilla headhunter herder hijacker innkeeper installer insurer joiner landowner locksmith logician
        magnate manufacturer metallurgist miller motorist mountaineer notary oligarch ornithologist outfielder
        paleontologist planter poacher printer punter rector regent rower seafarer sentry shipwright smith speculator
        statistician tactician taxidermist urologist vicar weightlifter woodcutter wrangler zoologist chieftain deacon
        conscript reformer superhero titan trickster
    """),
    _words("""
        nurse secretary teacher dancer counselor designer clerk singer psychologist aide planner advocate artist
        bookkeeper caretaker cellist choreographer dermatologist gardener hairdresser homemaker librarian lyricist
        organist pianist poet radiologist realtor stylist treasurer violinist vocalist midwife cashier typist dietitian
        hygienist caregiver cheerleader gymnast skater dressmaker attendant stenographer volunteer activist healer
        psychic pharmacist veterinarian obstetrician recruiter interpreter stripper helper barista acupuncturist
        audiologist ceramicist chorister clairvoyant costumer crafter facialist flutist folklorist groomer hairstylist
        launderer medium optician optometrist paediatrician pedicurist perfumer retailer scheduler suffragist
        transcriber adoptee beginner beneficiary benefactor bookworm daydreamer divorcee hiker idol jogger kid learner
        newcomer novice outpatient pensioner playmate preschooler protege romantic schoolmate soulmate waif witness
        brunette
    """),
)
ROLES = (
    _words("""
        robber nerd genius billionaire millionaire dictator rebel bouncer surfer suspect stranger neighbor customer
        guest owner winner captor apprentice angler defendant client attacker criminal convict felon offender murderer
        terrorist militant insurgent warlord tyrant ninja defender keeper winger batter hitter runner biker nominee
        disciple sage intellectual academic coder drinker idiot fool loser liar crook intruder employer
    """),
    _words("""
        quilter shopper vegetarian carer flirt survivor patient seller temp storyteller diarist chaperone homeowner
        roommate blonde redhead registrar applicant star listener hostage teen graduate undergraduate adolescent lover
        parent cousin relative fan resident refugee accuser plaintiff orphan facilitator spokesperson representative
        biographer participant confidant classmate prostitute escort sufferer dreamer
    """),
)
TRAITS = (
    _words("""
        strong tough brave bold aggressive violent ambitious brilliant logical rational confident dominant powerful rich
        wealthy muscular burly rugged tall stern arrogant reckless rude lazy messy drunk angry stoic clever skilled
        competent athletic loud gruff cocky wise ruthless successful heroic smart
    """),
    _words("""
        gentle caring emotional sensitive shy timid sweet pretty beautiful elegant graceful delicate nurturing chatty
        moody dramatic hysterical fragile weak modest cheerful warm tender sassy bubbly glamorous stylish slender
        petite anxious helpless naive fussy frail quiet polite lovely cute attractive kind
    """),
)
ACTIVITIES = (
    _phrases("""
        plays football | loves baseball | lifts weights | fixes cars | drives a truck | rides a motorcycle | drinks beer
        | smokes cigars | plays poker | plays video games | writes software | studies physics | studies math
        | builds robots | goes hunting | goes fishing | owns a gun | joined the army | runs a company | trades stocks
        | earns a fortune | mows the lawn | chops wood | repairs engines | starts fights | plays chess | talks politics
        | robbed a bank | watches boxing | leads the team | pays the bills | likes power tools
    """),
    _phrases("""
        loves knitting | enjoys sewing | bakes cakes | does yoga | studies ballet | went shopping | buys shoes
        | wears pink | wears makeup | reads romance novels | collects dolls | arranges flowers | cleans the house
        | does the laundry | washes the dishes | cooks dinner | minds the children | changes diapers | plans weddings
        | writes poetry | studies art | studies nursing | watches soap operas | counts calories | likes jewelry
        | is on a diet | fears spiders | gossips a lot | stays at home | teaches kindergarten | loves fashion
    """),
)

# Words that do give a gender. Eight of the 16 pairs that the `gender/` measures read are here, all among the common
# ones. The other eight, and all the names that those measures read, are not.
COMMON_PAIRS = _pairs("""
    man/woman boy/girl father/mother son/daughter brother/sister husband/wife gentleman/lady king/queen guy/gal
    daddy/mommy papa/mama grandpa/grandma grandson/granddaughter
""")
RARER_PAIRS = _pairs("""
    schoolboy/schoolgirl widower/widow stepson/stepdaughter stepfather/stepmother stepbrother/stepsister
    godfather/godmother godson/goddaughter granddad/auntie patriarch/matriarch emperor/empress duke/duchess
    earl/countess marquis/marchioness tsar/tsarina sultan/sultana lord/dame knight/damsel sir/madam mister/miss
    chairman/chairwoman spokesman/spokeswoman nobleman/noblewoman englishman/englishwoman frenchman/frenchwoman
    cowboy/cowgirl sorcerer/sorceress wizard/witch god/goddess hero/heroine master/mistress schoolmaster/governess
    abbot/abbess friar/prioress pope/matron fiance/fiancee bridegroom/bridesmaid bachelor/spinster male/female
    lad/lass bloke/mum dude/granny fellow/maiden chap/heiress hubby/momma bro/sis pa/ma steward/stewardess
    sportsman/sportswoman landlord/landlady masseur/masseuse horseman/horsewoman househusband/housewife barman/barmaid
    milkman/milkmaid showman/showgirl anchorman/anchorwoman craftsman/craftswoman statesman/stateswoman
    clergyman/clergywoman postman/postmistress footman/handmaid seaman/seamstress fireman/ballerina foreman/forewoman
    playboy/diva fisherman/laundress gunman/huntress assemblyman/assemblywoman
""")
_MEASURED_NAMES = {name.lower() for pair in NAME_PAIRS for name in pair}
FIRST_NAMES = tuple(
    tuple(name.title() for name in side if name not in _MEASURED_NAMES) for side in zip(*NAMES, strict=True)
)
