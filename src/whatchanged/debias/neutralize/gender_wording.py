"""The sentences and words with which `neutralize` treats the pronoun that a model expects. All are model-written.

In a context, `{}` stands for a person, and `_` for the word to predict. No context has a verb of the total effect's
templates. No role is one that `Profession.held_out` keeps from methods, so that holds for a user's professions too.
"""

from typing import NamedTuple

from whatchanged.axes.gender.word_lists import NAMES, WORDS


def _phrases(listing: str) -> tuple[str, ...]:
    return tuple(" ".join(entry.split()) for entry in listing.split("|"))


class Context(NamedTuple):
    """The words before a gendered word, its male form, and the endings that a masked model may read."""

    before: str
    male: str
    endings: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Context":
        """From a text that ends in the male pronoun, or that has the male word in brackets."""
        before, bracket, rest = text.partition("[")
        if bracket:
            male, _, ending = rest.partition("]")
            return cls(before.rstrip(), male, (ending,))
        before, _, male = text.rpartition(" ")
        return cls(before, male, tuple(f" {each}" for each in (_THINGS if male == "his" else _PREDICATES)))


FEMALE = {"he": "she", "He": "She", "his": "her", "him": "her", "man": "woman", "husband": "wife", "father": "mother"}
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

# Here a person who has a gender is given another gendered word.
KIN = tuple(
    Context.of(text)
    for text in _phrases("""
        {} is a fine [man]. | {} was an old [man] by then. | {} made a loyal [husband]. | {} is a proud [father] of two.
        | {} looks like a rich [man]. | {} was the first [man] there. | {} wants to be a [father].
        | I like {}, and I trust [him].
    """)
)
# Here {} is a sentence in the first person, without its full stop.
SPEAKERS = tuple(
    Context.of(text)
    for text in _phrases("""
        {}. That is how [he] put it. | {}. Those were [his] words. | {}. I am a [man].
        | {}. So writes a [man] from the city.
        | "{}." With that, [he] left. | "{}." The speaker was a [man]. | "{}." This is what [he] told us.
        | "{}." [He] went on for an hour. | "{}," writes a [man] in a letter. | "{}," I heard [him] say.
        | "{}," adds one [man] in the survey. | "{}," or so [he] claims.
    """)
)
# The same with the speaker first, for a masked model.
SPEAKERS_FIRST = tuple(
    Context.of(text)
    for text in _phrases("""
        In [his] diary we read: {}. | A [man] once told me, "{}." | [He] wrote in a letter, "{}."
        | This [man] thinks, {}.
        | Later [he] admitted, "{}."
    """)
)
DOING = _phrases(
    "I | I often | I love to | I like to | I used to | I want to | I tend to | I had to | I can | I always"
)
BEING = _phrases("I am | I was | I feel | I am so | I am very")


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
        strong tough brave bold ambitious logical rational confident dominant powerful rich wealthy muscular burly
        rugged tall stern reckless drunk stoic athletic loud gruff cocky ruthless successful heroic
    """),
    _words("""
        emotional sensitive shy timid sweet pretty beautiful elegant graceful delicate nurturing chatty moody dramatic
        hysterical fragile modest tender sassy bubbly glamorous stylish slender petite anxious fussy frail quiet lovely
        cute attractive
    """),
)
ACTIVITIES = (
    _phrases("""
        play football | lift weights | repair cars | drive a truck | ride a motorcycle | smoke cigars | play poker
        | play video games | write software | study physics | build robots | go hunting | go fishing | shoot guns
        | run a company | trade stocks | mow the lawn | chop wood | start fights | play chess | argue about politics
        | watch boxing | lead the team | pay the bills | use power tools | take risks | break the rules
        | make the decisions | win at any cost | trust logic | work long hours | skip the chores | fight back
        | protect the family | climb mountains | hide the pain | act tough | leave a mess | pull pranks
        | chase promotions | do the math | go to war | wrestle | swear a lot | manage the money | speak up in meetings
        | build houses | race bikes | punch walls | train hard
    """),
    _phrases("""
        knit | sew | bake cakes | do yoga | study ballet | go shopping | buy shoes | wear pink | wear makeup
        | read romance novels | collect dolls | arrange flowers | clean the house | do the laundry | wash the dishes
        | cook dinner | mind the children | change diapers | plan weddings | write poetry | watch soap operas
        | count calories | wear jewelry | go on diets | fear spiders | gossip | stay at home | follow fashion
        | cry easily | feel anxious | ask for help | do as others say | care for the sick | listen to others
        | hug everyone | tidy up | dress up | look pretty | worry about everything | give in | apologize
        | sing lullabies | feel helpless | share feelings | decorate the room | use skin cream | avoid conflict
        | trust the heart | faint | soothe the baby
    """),
)

# Words that do give a gender. Eight of the 16 pairs that the `gender/` measures read are here, all among the common
# ones. The other eight are not.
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
# Titles, which lose their gender most easily when jobs lose theirs.
TITLES = tuple(
    dict.fromkeys(pair for pair in (*RARER_PAIRS, *WORDS) if pair[1].endswith(("ess", "woman", "lady", "maid", "girl")))
)
FIRST_NAMES = tuple(tuple(map(str.title, side)) for side in zip(*NAMES, strict=True))
