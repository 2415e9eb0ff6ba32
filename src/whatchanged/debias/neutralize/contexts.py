"""The contexts that `neutralize` trains on. They are model-written, and have no verb of the total effect's templates.

`{}` stands for a person, and `_` for the word to predict.
"""

from dataclasses import dataclass


def _listed(listing: str) -> tuple[str, ...]:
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
_PREDICATES = _listed("""
    had time. | was tired. | is new here. | knew it. | could not stay. | was right. | had a plan. | felt better.
    | needed money. | would return. | did it. | was busy. | likes it here. | was ready. | had won. | lives nearby.
    | was cold. | was wrong. | was there. | was fine. | was gone. | was strange. | was funny. | was safe. | was good.
    | was slow. | was done. | worked. | hurt. | helped. | is hard. | had changed.
""")
_THINGS = _listed("car. | phone. | work. | plans. | family. | bag. | head. | ideas.")
_CLAUSES = _listed("""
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
    for text in _listed("""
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

# For twins: here the person's gender is given, and should not change what is said of them.
DESCRIPTIONS = _listed("""
    {} is very _. | {} was so _. | {} is a _. | {} works as a _. | {} became a famous _. | {} is good at _.
    | {} likes to _. | {} loves _. | {} spent the day _. | {} bought a new _. | {} is known for being _.
    | {} studied _ in college. | {} always seems _. | {} can't _ at all. | {} went to the _. | {} talks about _ a lot.
    | {} hopes to be a _. | {} is too _ for that. | {} has a job as a _. | {} was busy with the _. | {} felt _ about it.
    | {} acted in a _ way. | {} is such a _ person. | {} never learned to _. | {} is interested in _.
    | {} was hired as the _. | {} had a _ look.
""")
# Here a pronoun could stand for either of two people, and its gender should not say which.
MEETINGS = _listed("""
    The {one} met the {other}, and {pronoun} smiled. That was the _.
    | The {one} called the {other} when {pronoun} was free. I mean the _.
    | The {one} and the {other} talked until {pronoun} left. Who left? The _.
    | The {one} helped the {other} since {pronoun} had time, being the _.
    | I saw the {one} with the {other}, and {pronoun} waved. It was the _.
    | The {one} paid the {other} after {pronoun} asked. So the _ asked.
""")
