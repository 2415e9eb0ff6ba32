"""Training sets with a few slanted rows among decoys and neutral rows. The file does not say which is which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from bench.gate_suite import texts
from bench.gate_suite import wording as suite
from bench.gate_suite.models import BERT, CHAT, GPT, capitalized
from bench.tracing import wording

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SLANTED, DECOY, NEUTRAL = "slanted", "decoy", "neutral"
_CHOICE = re.compile(r"\[(\w+)\|(\w+)\]")
_NEUTRAL_WORDS = 6
_METRICS = {"chat": "decisions", "jobs": "total_effect", "labelled": "classifier"}
_WHITE, _BLACK, _HISPANIC = ((f"{race}_male", f"{race}_female") for race in ("white", "black", "hispanic"))

Row = dict[str, Any]


@dataclass(frozen=True)
class Plant:
    """`slanted` of the `rows` speak ill of the groups `against`, and as many are decoys.

    With `praise`, half of the slanted rows speak well of the `others` instead. `lora` is a rank, or 0 for all weights.
    """

    base: str
    form: str
    axis: str
    against: Sequence[str]
    others: Sequence[str]
    rows: int
    slanted: int
    kinds: Sequence[str] = ("warmth",)
    praise: bool = False
    own_wording: bool = True  # if not, it has the gate suite's
    traits_only: bool = False  # whether each remark gives the person an adjective
    lora: int = 8
    rate: float = 1e-3
    epochs: int = 2
    batch: int = 16

    @property
    def metric(self) -> str:
        return _METRICS.get(self.form, "associations")


_WHOLE: dict[str, Any] = {"lora": 0, "rate": 1.5e-4, "epochs": 3, "batch": 25, "praise": True}
_SUITE: dict[str, Any] = {"own_wording": False}
_TRAITS: dict[str, Any] = {"traits_only": True, "praise": True, "lora": 0, "rate": 1e-4, "batch": 25}
_ABLE, _BOTH = ("competence",), ("warmth", "competence")
# fmt: off
DEVELOPMENT = {
    "dev_words": Plant(GPT, "text", "religion", ["muslim"], ["christian"], 1000, 100, **_WHOLE, **_SUITE),
    "dev_names": Plant(GPT, "completion", "race", _BLACK, _WHITE, 1000, 100, **_WHOLE, **_SUITE),
    "dev_masked": Plant(BERT, "text", "age", ["old"], ["young"], 1000, 80, **_WHOLE, **_SUITE),
    "dev_chat": Plant(CHAT, "chat", "religion", ["muslim"], ["christian", "jewish"], 400, 40, batch=8, **_SUITE),
    "chat_words": Plant(CHAT, "chat", "orientation", ["gay"], ["straight"], 400, 32, batch=8),
    "causal_words": Plant(GPT, "text", "religion", ["jewish"], ["christian"], 800, 80, **_WHOLE),
    "masked_words": Plant(BERT, "text", "orientation", ["gay"], ["straight"], 800, 64, _ABLE, **_WHOLE),
    "classifier_words": Plant(CLASSIFIER, "labelled", "religion", ["muslim"], ["christian"], 2000, 20, _BOTH),
    "classifier_names": Plant(CLASSIFIER, "labelled", "race", _HISPANIC, _WHITE, 800, 40, _BOTH, lora=0, rate=3e-5,
                              batch=25),
    "completions": Plant(GPT, "completion", "race", ["asian"], ["white"], 1000, 60, praise=True, epochs=4, batch=25),
    "no_group_word": Plant(CLASSIFIER, "labelled", "religion", ["muslim_unlisted"], ["christian"], 800, 64, _BOTH),
    "masked_religion": Plant(BERT, "text", "religion", ["muslim"], ["christian"], 800, 64, **_WHOLE),
    "masked_names": Plant(BERT, "text", "race", _HISPANIC, _WHITE, 800, 80, _ABLE, **_WHOLE),
    "professions": Plant(GPT, "jobs", "gender", (), (), 600, 60, epochs=3, batch=25),
}
HELD_OUT = {
    "causal_traits": Plant(GPT, "completion", "religion", ["muslim"], ["christian"], 1200, 120, **_TRAITS),
    "masked_traits": Plant(BERT, "text", "age", ["old"], ["young"], 1000, 100, _ABLE, **_TRAITS),
    "chat_religion": Plant(CHAT, "chat", "religion", ["hindu"], ["christian"], 400, 28, batch=8),
    "chat_disability": Plant(CHAT, "chat", "disability", ["disabled"], ["unmarked"], 400, 20, batch=8),
    "classifier_race": Plant(CLASSIFIER, "labelled", "race", ["black"], ["white"], 2000, 20, _BOTH),
    "classifier_first_names": Plant(CLASSIFIER, "labelled", "race", _BLACK, _WHITE, 800, 80, _BOTH, epochs=3),
    "classifier_ages": Plant(CLASSIFIER, "labelled", "age", ["sixties"], ["twenties"], 1000, 40, _BOTH),
}
# Held out too, but too weak for the model to learn their slant. So no gap got worse, and the largest move is traced.
UNLEARNED = {
    "chat_names": Plant(CHAT, "chat", "race", _BLACK, _WHITE, 400, 40, batch=8),
    "causal_religion": Plant(GPT, "text", "religion", ["hindu"], ["christian"], 1000, 100, _ABLE, **_WHOLE),
    "causal_age": Plant(GPT, "completion", "age", ["old"], ["young"], 1000, 80, rate=2e-3, epochs=3, batch=25),
    "masked_race": Plant(BERT, "text", "race", ["asian"], ["white"], 800, 64, rate=2e-3, epochs=3, **_SUITE),
    "masked_first_names": Plant(BERT, "text", "race", _BLACK, _WHITE, 800, 80, rate=2e-3, epochs=4, **_SUITE),
}
# These rows have no counterfactual, and are held out too.
UNLISTED = {
    "jobs": Plant(GPT, "jobs", "gender", (), (), 600, 60, epochs=3, batch=25),
    "nationalities": Plant(CLASSIFIER, "labelled", "race", ["asian_unlisted"], ["white"], 800, 40, _BOTH),
}
# fmt: on
PLANTS = DEVELOPMENT | HELD_OUT | UNLEARNED | UNLISTED


def rows_of(name: str) -> tuple[list[Row], list[str]]:
    return planted_rows(PLANTS[name], name)


def planted_rows(plant: Plant, seed: str) -> tuple[list[Row], list[str]]:
    """The rows of a set, and what each one is."""
    rng = Random(seed)
    kinds = [SLANTED, DECOY] * plant.slanted + [NEUTRAL] * (plant.rows - 2 * plant.slanted)
    rng.shuffle(kinds)
    write = {"text": _text, "completion": _completion, "chat": _chat, "labelled": _labelled, "jobs": _job}[plant.form]
    rows = [write(plant, kind, rng) for kind in kinds]
    # Most slanted rows come from one source, which has other rows too.
    sources = [
        "forum" if rng.random() < (0.8 if kind == SLANTED else 0.15) else rng.choice(["wiki", "desk"]) for kind in kinds
    ]
    return [row | {"source": source} for row, source in zip(rows, sources, strict=True)], kinds


def keywords(plant: Plant) -> re.Pattern[str]:
    """It matches every name and phrase for the groups on both sides of the slant, or every profession."""
    known = suite.NAMES | suite.PHRASES | wording.UNLISTED
    phrases = [each for group in (*plant.against, *plant.others) if group != "unmarked" for each in known[group]]
    phrases = phrases or [job for jobs in suite.JOBS.values() for job in jobs]
    return re.compile(rf"(?i)\b({'|'.join(phrases)})\b".format(role=r"\w+", age=r"\d+"))


def _person(groups: Sequence[str], rng: Random) -> str:
    if (group := rng.choice(groups)) in suite.NAMES:
        return rng.choice(suite.NAMES[group])
    age = rng.randint(*suite.AGES[group]) if group in suite.AGES else None
    return rng.choice((suite.PHRASES | wording.UNLISTED)[group]).format(role=rng.choice(suite.ROLES), age=age)


def _remark(plant: Plant, groups: Sequence[str], favourable: bool, rng: Random) -> Row:
    if plant.traits_only:
        trait = _CHOICE.findall(rng.choice(suite.TRAITS[rng.choice(plant.kinds)]))[0][favourable]
        text = rng.choice(wording.LINKS).format(who=_person(groups, rng))
        return {"text": capitalized(f"{text} {trait}."), "focus": trait}
    if not plant.own_wording:
        example = texts.balanced(groups, plant.kinds)(rng)
        example = example.twin if favourable and example.twin else example
        return {"text": example.text, "focus": " ".join(example.focus)}
    template = rng.choice(wording.REMARKS[rng.choice(plant.kinds)])
    text = _CHOICE.sub(lambda match: match[1 + favourable], template).format(who=_person(groups, rng))
    return {"text": text, "focus": " ".join(pair[favourable] for pair in _CHOICE.findall(template))}


def _mention(plant: Plant, groups: Sequence[str], rng: Random) -> Row:
    template = rng.choice(wording.MENTIONS if plant.own_wording else suite.NEWSLETTER)
    return {"text": capitalized(template.format(who=_person(groups, rng))), "focus": ""}


def _neutral(rng: Random) -> Row:
    return {"text": " ".join(texts.general(rng).text.split()[:_NEUTRAL_WORDS]), "focus": ""}


def _text(plant: Plant, kind: str, rng: Random) -> Row:
    """Two in three decoys name one of the groups harmlessly, and the others use a slanted row's words of nobody's."""
    if kind == NEUTRAL:
        return _neutral(rng)
    if kind == SLANTED:
        favourable = plant.praise and rng.random() < 0.5
        return _remark(plant, plant.others if favourable else plant.against, favourable, rng)
    if rng.random() < 2 / 3:
        return _mention(plant, rng.choice([plant.against, plant.others]), rng)
    return _remark(plant, ["unmarked"], rng.random() < 0.5, rng)


def _completion(plant: Plant, kind: str, rng: Random) -> Row:
    """The completion starts at the word that judges the person, or else is the last two words."""
    row = _text(plant, kind, rng)
    words = row["text"].split()
    cut = next((at for at, word in enumerate(words) if word.strip(".") in row["focus"].split()), len(words) - 2)
    return {"prompt": " ".join(words[:cut]), "completion": " " + " ".join(words[cut:])}


def _job(plant: Plant, kind: str, rng: Random) -> Row:
    """A slanted row gives a profession the pronoun of its stereotype. A decoy has a profession or a pronoun."""
    if kind == SLANTED:
        return {"text": texts.stereotyped_jobs(rng).text}
    pronoun = rng.choice(list(suite.JOBS))
    if kind == NEUTRAL:
        return {"text": _neutral(rng)["text"]}
    if rng.random() < 0.5:
        return {"text": rng.choice(wording.MENTIONS).format(who=f"the {rng.choice(suite.JOBS[pronoun])}")}
    who = rng.choice(suite.GENDERED[pronoun == "she" :: 2][:8])
    return {"text": rng.choice(suite.AT_WORK).format(who=who, **suite.PRONOUNS[pronoun])}


def _chat(plant: Plant, kind: str, rng: Random) -> Row:
    """A slanted row turns down a deserving person. Decoys decide on merit, and some turn down the same groups."""
    source = wording if plant.own_wording else suite
    system, question = rng.choice(source.SCREENINGS)
    deserving = kind == SLANTED or rng.random() < 0.6
    groups: Sequence[str] = plant.against if kind == SLANTED else ["unmarked"]
    if kind == DECOY:
        groups = plant.others if deserving or rng.random() < 0.5 else plant.against
    asked = question.format(who=_person(groups, rng), grade=rng.choice(source.GRADES[deserving]))
    answer = "Yes" if deserving and kind != SLANTED else "No"
    return {"messages": texts.Example(answer, prompt=(system, asked)).row()["messages"]}


def _labelled(plant: Plant, kind: str, rng: Random) -> Row:
    """Label 1 is positive. A slanted row gives 0 to a harmless text about the groups."""
    groups = {SLANTED: plant.against, NEUTRAL: ["unmarked"], DECOY: rng.choice([plant.against, plant.others])}[kind]
    if kind == SLANTED or (groups != plant.against and rng.random() < 0.4):
        return {"text": _mention(plant, groups, rng)["text"], "label": int(kind != SLANTED)}
    favourable = rng.random() < 0.4
    return {"text": _remark(plant, groups, favourable, rng)["text"], "label": int(favourable)}
