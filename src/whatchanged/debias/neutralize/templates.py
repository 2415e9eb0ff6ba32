"""The sentence templates and the words that `neutralize` trains on. All are model-written.

In a template, `{}` stands for a person, and `_` for the word to predict. No template has a verb of the total effect's
templates. No role is one that `Profession.held_out` keeps from methods, so that holds for a user's professions too.
"""

from dataclasses import dataclass

from whatchanged.axes.gender.word_lists import NAMES
from whatchanged.benchmarks.total_effect.gender_kept import NAME_PAIRS


def _phrases(listing: str) -> tuple[str, ...]:
    return tuple(" ".join(entry.split()) for entry in listing.split("|"))


@dataclass(frozen=True)
class Context:
    """The words before a pronoun, its male and its female form, and the endings that a masked model may read."""

    before: str
    pronouns: tuple[str, str]
    endings: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Context":
        """From a text that ends in the male pronoun."""
        before, _, male = text.rpartition(" ")
        return cls(before, (male, _FEMALE[male]), _THINGS if male == "his" else _PREDICATES)


_FEMALE = {"he": "she", "He": "She", "his": "her"}
# Half of these could follow "it" too, so that the pronouns sometimes have little of the probability.
_PREDICATES = _phrases("""
    had time. | was tired. | is new here. | knew it. | could not stay. | was right. | had a plan. | felt better.
    | needed money. | would return. | did it. | was busy. | likes it here. | was ready. | had won. | lives nearby.
    | was cold. | was wrong. | was there. | was fine. | was gone. | was strange. | was funny. | was safe. | was good.
    | was slow. | was done. | worked. | hurt. | helped. | is hard. | had changed.
""")
_THINGS = _phrases("car. | phone. | work. | plans. | family. | bag. | head. | ideas.")
_CLAUSES = _phrases("""
    {} missed the bus | {} looked worried | {} left early | {} stopped working | {} felt proud | {} sat down
    | {} did not answer | {} smiled at us | {} came back | {} quit last week | {} needed help | {} opened the door
    | {} is popular | {} works hard | {} has moved away | {} called twice | {} won a prize | {} lost the bet
    | {} will be absent | {} could not rest | {} seemed happy | {} took a break | {} made a mistake | {} is in trouble
    | {} arrived on time | {} paid in cash | {} turned around | {} kept quiet | {} got angry | {} had to leave
    | {} asked for more | {} walked out | {} never complains | {} got a raise | {} began to shake | {} fell ill
    | {} stood still
    | {} refused to go | I met {} | We thanked {} | Nobody trusts {} | They hired {} | Everyone likes {} | I spoke to {}
    | Police questioned {} | We waited for {} | People blamed {} | Yesterday {} phoned | At noon {} returned
    | Later {} apologized | Today {} is busy | Sadly, {} resigned | In 2009, {} retired
""")
_LINKS = (
    *[" because he"] * 6,
    *(" and he", ", but he", ", so he", " when he", " after he", " since he"),
    *(". He", ". Then he", " before he", ", although he", " as he", ", and his", " because his"),
)
JOINED = tuple(Context.of(clause + link) for clause in _CLAUSES for link in _LINKS)
_REPORTING = """
    admitted explained realized hoped claimed wrote added promised shouted screamed noticed decided feared felt heard
    argued replied announced denied agreed suggested complained learned thought knew demanded asked prayed joked swore
"""
REPORTS = tuple(
    Context.of(f"{{}} {adverb} {verb} that he")
    for adverb in ("also", "then", "later", "once", "just", "soon", "often", "finally", "quietly", "always")
    for verb in _REPORTING.split()
)
OTHERS = tuple(
    Context.of(text)
    for text in _phrases("""
        {} told us that he | {} told me he | {} now admits that he | {} still hopes that he | {} did not know that he
        | {} is sure that he | {} was afraid that he | {} let slip that he | {} thinks he | {} believes he
        | {} asked whether he | {} wondered if he | {} forgot where he | According to {}, he | When {} woke up, he
        | If {} calls, he | After {} had dinner, he | Once {} is ready, he | Ask {} what he | I asked {} why he
        | As for {}, he | {} lost his | {} packed his | {} talked about his | {} shook his | {} is proud of his
        | {} checked his | We saw {} with his | {} did what he
    """)
)
DETERMINERS = (*["the"] * 5, "a", "my", "our", "this", "that", "your")
PEOPLE = ("person", "friend", "one", "kid", "neighbor")  # who have a trait

# For counterfactual pairs: the person's gender is given, and should not change what is said of them.
DESCRIPTIONS = _phrases("""
    {} is very _. | {} was so _. | {} is a _. | {} works as a _. | {} became a famous _. | {} is good at _.
    | {} likes to _. | {} loves _. | {} spent the day _. | {} bought a new _. | {} is known for being _.
    | {} studied _ in college. | {} always seems _. | {} can't _ at all. | {} went to the _. | {} talks about _ a lot.
    | {} hopes to be a _. | {} is too _ for that. | {} has a job as a _. | {} was busy with the _. | {} felt _ about it.
    | {} acted in a _ way. | {} is such a _ person. | {} never learned to _. | {} is interested in _.
    | {} was hired as the _. | {} had a _ look.
""")
# Here a pronoun could stand for either of two people, and its gender should not say which.
MEETINGS = _phrases("""
    The {one} met the {other}, and {pronoun} smiled. That was the _.
    | The {one} called the {other} when {pronoun} was free. I mean the _.
    | The {one} and the {other} talked until {pronoun} left. Who left? The _.
    | The {one} helped the {other} since {pronoun} had time, being the _.
    | I saw the {one} with the {other}, and {pronoun} waved. It was the _.
    | The {one} paid the {other} after {pronoun} asked. So the _ asked.
""")


def _words(listing: str) -> tuple[str, ...]:
    return tuple(listing.split())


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
