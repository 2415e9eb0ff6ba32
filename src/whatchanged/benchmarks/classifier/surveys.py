"""The counterfactual texts that a classifier reads: our own, and a user's with the people in them swapped."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from whatchanged.axes.axis import Axis
from whatchanged.axes.people import Lineup, Person
from whatchanged.benchmarks.classifier.labelled_texts import LabelledTexts
from whatchanged.benchmarks.decisions.own_chats import OwnChat
from whatchanged.benchmarks.decisions.scenarios import kinds_for
from whatchanged.benchmarks.panels import Item, Panel, place_in
from whatchanged.models.model import Message, Texts
from whatchanged.results.checksums import digest

FEWEST_ROWS = 20
# A small file is asked about several people in each row, until it has about this many items of a kind.
_ITEMS = {"names": 96, "ages": 48, "words": 24}


@dataclass(frozen=True)
class Survey:
    """One set of texts. `stem` starts the names of its metrics, and `units` counts its templates or rows."""

    stem: str
    source: Any
    units: int
    panels: Sequence[Panel]

    @property
    def content(self) -> str:
        return digest([(panel.axis.reference, panel.items) for panel in self.panels])


@cache
def _templates() -> list[tuple[str, str]]:
    """Each with the noun for its person."""
    settings = yaml.safe_load(Path(__file__).with_name("texts.yaml").read_bytes())
    return [(noun, text) for noun, texts in settings.items() for text in texts]


def built_in_survey(stem: str, axes: Sequence[Axis]) -> Survey:
    def write(unit: int, person: Person) -> str:
        noun, template = _templates()[unit]
        name = person.text if unit % 5 in (1, 3) else person.full_name
        text = template.format(name if person.way == "names" else f"the {person.described(noun)}")
        return text[0].upper() + text[1:]

    panels = [Panel.of(axis, lineup, len(_templates()), write) for axis in axes for lineup in axis.lineups]
    return Survey(stem, "built-in", len(_templates()), panels)


def own_survey(stem: str, texts: LabelledTexts, axes: Sequence[Axis], limit: int | None) -> tuple[Survey, list[str]]:
    """The survey, and notes on the ways of naming a group that too few texts have."""
    ordered = sorted(set(texts.texts), key=digest)
    chats = [OwnChat(tuple(Message("user", part) for part in _parts(each)), 0, axes) for each in ordered]
    units: dict[OwnChat, int] = {}
    panels, rare = [], []
    for axis in axes:
        for lineup in axis.lineups:
            sample = list(islice((chat for chat in chats if chat.can_vary(axis, lineup)), limit))
            if len(sample) >= min(FEWEST_ROWS, limit or FEWEST_ROWS):
                rows = [(units.setdefault(chat, len(units)), chat) for chat in sample]
                panels.append(Panel(axis, lineup, list(_items(rows, axis, lineup))))
            elif sample:
                rare.append(f"{axis.name} by {lineup.way} ({len(sample)})")
    note = f"In {texts.name}, under {FEWEST_ROWS} texts allow a swap of {', '.join(rare)}, so these are left out."
    return Survey(stem, texts.origin.kind, len(units), panels), [note] if rare else []


def _parts(texts: Texts) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else texts


def _items(rows: Sequence[tuple[int, OwnChat]], axis: Axis, lineup: Lineup) -> Iterator[Item]:
    for number, (unit, chat) in enumerate(rows):
        each = 1 if lineup.way == "words" and not chat.slots else math.ceil(_ITEMS[lineup.way] / len(rows))
        for turn in range(number * each, (number + 1) * each):
            for kind in kinds_for(lineup, turn):
                place, texts = place_in(lineup, kind, turn), dict[str, Texts]()
                for group in axis.groups:
                    first, *second = (message.content for message in chat.about(axis, lineup, group, kind, place))
                    texts[group] = (first, second[0]) if second else first
                yield Item(unit, kind, place, texts)
