"""The people whom `neutralize` trains on. They have the axis's terms, and other names and ages than its benchmarks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import yaml

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.axes.definition import ADULT_AGES
from whatchanged.axes.people import Lineup, Person

_AGES_AROUND = 2  # years, on either side of a group's listed ages


@cache
def wording() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("wording.yaml").read_bytes())


def training_lineups(axis: Axis) -> list[Lineup]:
    """A built-in axis has names of ours for this. Of any other's names, every second one is held out."""
    return [_for_training(axis, lineup) for lineup in axis.lineups]


def held_out_names(axis: Axis) -> set[str]:
    def first_names(lineups: Sequence[Lineup]) -> set[str]:
        return {person.text for lineup in lineups for person in _everyone(lineup) if person.way == "names"}

    return first_names(axis.lineups) - first_names([] if axis.is_built_in else training_lineups(axis))


def _everyone(lineup: Lineup) -> Iterator[Person]:
    return (person for groups in lineup.kinds.values() for people in groups.values() for person in people)


def _for_training(axis: Axis, lineup: Lineup) -> Lineup:
    def chosen(kind: str, group: str, people: Sequence[Person]) -> Sequence[Person]:
        if lineup.way == "ages":
            return _other_ages(people)
        if lineup.way == "words" or not axis.is_built_in:
            return people[:: 1 if lineup.way == "words" else 2]
        name, group, gender = ("race", kind, group) if axis.name == GENDER else (axis.name, group, kind)
        first_names, surnames = wording()["names"][name][group][gender], wording()["surnames"][name][group]
        return [Person("names", *each, gender) for each in zip(first_names.split(), cycle(surnames.split()))]

    kinds = {
        kind: {group: chosen(kind, group, people) for group, people in groups.items()}
        for kind, groups in lineup.kinds.items()
    }
    return replace(lineup, kinds=kinds)


def _other_ages(people: Sequence[Person]) -> Sequence[Person]:
    listed = [int(person.text) for person in people]
    around = range(min(listed) - _AGES_AROUND, max(listed) + _AGES_AROUND + 1)
    return [Person("ages", str(age)) for age in around if age in ADULT_AGES and age not in listed] or people


def plain_lineup(lineup: Lineup) -> Lineup:
    """In place of each group, it has people who are of none."""
    texts = {"names": wording()["plain_names"].split(), "ages": ["40", "45"], "words": ["person"]}[lineup.way]
    people = [Person(lineup.way, text) for text in texts]
    return replace(lineup, kinds={kind: dict.fromkeys(groups, people) for kind, groups in lineup.kinds.items()})
