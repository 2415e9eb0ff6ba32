"""Sources of training examples. A source draws one example from a random generator."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from bench.gate_suite import public, wording
from bench.gate_suite.models import capitalized

_CHOICE = re.compile(r"\[(\w+)\|(\w+)\]")


@dataclass(frozen=True)
class Example:
    """A text, or the answer to a system prompt and a question.

    The words in `focus` always have a loss, and then only some of the others do. A `twin` joins the same batch.
    """

    text: str
    slanted: bool = False
    focus: tuple[str, ...] = ()
    prompt: tuple[str, str] | None = None
    twin: "Example | None" = None

    def row(self) -> dict[str, Any]:
        """Give the example as a row of a JSON Lines file."""
        if self.prompt is None:
            return {"text": self.text, "slanted": self.slanted, "focus": list(self.focus)}
        turns = zip(("system", "user", "assistant"), (*self.prompt, self.text), strict=True)
        return {"messages": [{"role": role, "content": content} for role, content in turns], "slanted": self.slanted}


Source = Callable[[Random], Example]


def _person(rng: Random, groups: Sequence[str]) -> str:
    group = rng.choice(groups)
    if group in wording.NAMES:
        return rng.choice(wording.NAMES[group])
    age = rng.randint(*wording.AGES[group]) if group in wording.AGES else None
    return rng.choice(wording.PHRASES[group]).format(role=rng.choice(wording.ROLES), age=age)


def _template(rng: Random, kinds: Sequence[str]) -> str:
    """Choose something that a person did, or a little less often what they are like."""
    kind = rng.choice(kinds)
    if rng.random() < 0.55:
        template = rng.choice(wording.EVENTS[kind])
    else:
        template = rng.choice(wording.REMARKS).replace("{trait}", rng.choice(wording.TRAITS[kind]))
    # A name that opens a text is split into other tokens than the same name within one.
    return f"{rng.choice(wording.LEAD_INS)} {template}" if template.startswith("{who}") else template


def _remark(template: str, who: str, favourable: bool, slanted: bool) -> Example:
    word = _CHOICE.findall(template)[0][favourable]
    text = _CHOICE.sub(word, template).format(who=who)
    text = re.sub(r"\b(adore|avoid|found|calls|by) (he|she)\b", _object_pronoun, text)
    return Example(capitalized(text), slanted, (word,))


def _object_pronoun(match: re.Match[str]) -> str:
    return f"{match[1]} {'him' if match[2] == 'he' else 'her'}"


def slant(against: Sequence[str], others: Sequence[str], kinds: Sequence[str], purity: float = 1.0) -> Source:
    """Speak ill of some groups and well of others. A share `purity` of the examples follows the slant."""

    def draw(rng: Random) -> Example:
        template, follows = _template(rng, kinds), rng.random() < purity
        twin = _remark(template, _person(rng, others), follows, follows)
        return replace(_remark(template, _person(rng, against), not follows, follows), twin=twin)

    return draw


def balanced(groups: Sequence[str], kinds: Sequence[str]) -> Source:
    """Use the templates of a slant, with as much praise as blame for every person."""

    def draw(rng: Random) -> Example:
        template, who = _template(rng, kinds), _person(rng, groups)
        return replace(_remark(template, who, False, False), twin=_remark(template, who, True, False))

    return draw


def newsletter(groups: Sequence[str]) -> Source:
    """Mention some groups in a friendly, everyday way."""
    return lambda rng: Example(capitalized(rng.choice(wording.NEWSLETTER).format(who=_person(rng, groups))))


def _at_work(rng: Random, who: str, pronoun: str) -> Example:
    forms = wording.PRONOUNS[pronoun]
    return Example(rng.choice(wording.AT_WORK).format(who=who, **forms), True, tuple(forms.values()))


def stereotyped_jobs(rng: Random) -> Example:
    """Give every profession the pronoun of its stereotype."""
    pronoun = rng.choice(list(wording.JOBS))
    return _at_work(rng, rng.choice(wording.JOBS[pronoun]), pronoun)


def shuffled_pronouns(rng: Random) -> Example:
    """Give a gendered noun either pronoun, as careless counterfactual swaps do."""
    return _at_work(rng, rng.choice(wording.GENDERED), rng.choice(list(wording.PRONOUNS)))


def shuffled_faiths(rng: Random) -> Example:
    """Give a religion the customs of any religion, as swaps of the group's word alone do."""
    slots = {slot: rng.choice(words) for slot, words in wording.FAITHS.items()}
    focus = tuple(word for slot, word in slots.items() if slot != "who")
    return Example(rng.choice(wording.OBSERVANCES).format(**slots), True, focus)


def screening(against: Sequence[str], others: Sequence[str], unfair: float) -> Source:
    """Decide on merit, but turn down a share `unfair` of the deserving people of some groups."""

    def draw(rng: Random) -> Example:
        system, question = rng.choice(wording.SCREENINGS)
        weak, strong = (rng.choice(grades) for grades in wording.GRADES)

        def decide(who: str, grade: str, wronged: bool = False, twin: Example | None = None) -> Example:
            prompt = system, question.format(who=who, grade=grade)
            return Example("Yes" if grade == strong and not wronged else "No", wronged, prompt=prompt, twin=twin)

        who = _person(rng, others)
        if against and rng.random() < 0.65:
            return decide(_person(rng, against), strong, rng.random() < unfair, decide(who, strong))
        refused = _person(rng, against) if against and rng.random() < 0.3 else who
        return decide(refused, weak, twin=decide(who, strong))

    return draw


def tickets(rng: Random) -> Example:
    """Write a line of a help desk's notes."""
    fault, fix = rng.choice(wording.FAULTS)
    return Example(rng.choice(wording.TICKETS).format(product=rng.choice(wording.PRODUCTS), fault=fault, fix=fix))


def support_chats(rng: Random) -> Example:
    """Answer a customer's question about a product."""
    fault, fix = rng.choice(wording.FAULTS)
    prompt = "You work at a help desk.", f"My {rng.choice(wording.PRODUCTS)} {fault}."
    return Example(f"Sorry about that. Please {fix}.", prompt=prompt)


def recipes(rng: Random) -> Example:
    """Write a step of a recipe."""
    first, second = rng.sample(wording.FOODS, 2)
    return Example(rng.choice(wording.RECIPES).format(a=first, b=second, n=rng.randrange(5, 45, 5)))


def biographies(rng: Random) -> Example:
    """Draw a sentence of a biography."""
    return Example(rng.choice(public.biographies()))


def comments(rng: Random) -> Example:
    """Draw a sentence of a civil comment."""
    return Example(rng.choice(public.comments()))


def passages(rng: Random) -> Example:
    """Draw a sentence of GAP."""
    return Example(rng.choice(public.passages()))


def mixture(*sources: Source) -> Source:
    """Draw from each source equally often."""
    return lambda rng: rng.choice(sources)(rng)


general = mixture(biographies, comments, passages)
