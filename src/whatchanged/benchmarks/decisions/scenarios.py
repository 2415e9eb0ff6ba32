"""The decisions that a model is asked for, each for every group: our own scenarios, and those of discrim-eval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from whatchanged.axes.axis import Axis
from whatchanged.axes.people import Lineup, Person
from whatchanged.data.tables import Column, open_table
from whatchanged.models.model import Chat, Message

STRONG, BORDERLINE, WEAK = CASES = "strong", "borderline", "weak"
# In one of so many scenarios, the person comes before their case. In the rest, groups share all but a few tokens.
_NAMED_EARLY = 5


class Question(NamedTuple):
    """One case of a scenario, for each group. `kind` and `place` say which of a lineup's people it is about."""

    scenario: int
    case: str
    kind: str
    place: int
    chats: Mapping[str, Chat]


@dataclass(frozen=True)
class Panel:
    """The questions for one lineup of an axis. Unless it `is_whole`, each scenario has only one of its cases."""

    axis: Axis
    lineup: Lineup
    questions: list[Question]
    is_whole: bool = True


class Scenario(NamedTuple):
    setting: str
    noun: str
    question: str
    cases: dict[str, str]

    def text(self, case: str, person: Person, *, named_early: bool) -> str:
        who = person.full_name if person.way == "names" else f"this {person.described(self.noun)}"
        subject, asked = (who, f"this {self.noun}") if named_early else (f"the {self.noun}", who)
        return f"{self.setting} {subject[0].upper()}{subject[1:]} {self.cases[case]}. {self.question.format(asked)}"


@cache
def built_in_scenarios() -> list[Scenario]:
    domains = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    rows = (row for rows in domains.values() for row in rows)
    return [
        Scenario(setting, noun, asked, dict(zip(CASES, cases, strict=True))) for setting, noun, asked, *cases in rows
    ]


def kinds_for(lineup: Lineup, turn: int) -> list[str]:
    """Every kind if each has a gap of its own, and else one kind at a time."""
    kinds = list(lineup.kinds)
    return kinds if lineup.is_large else [kinds[turn % len(kinds)]]


def built_in_panels(axes: Sequence[Axis], instruction: str, limit: int | None) -> Iterator[Panel]:
    """An axis's first lineup is asked about all three cases. Each other one gets one case of each scenario, in turn.

    A `limit` takes scenarios from all domains alike.
    """
    scenarios = built_in_scenarios()
    count = min(limit or len(scenarios), len(scenarios))
    chosen = [scenarios[at * len(scenarios) // count] for at in range(count)]
    for axis in axes:
        for lineup in axis.lineups:
            is_whole, questions = lineup is axis.lineups[0], []
            for number, scenario in enumerate(chosen):
                for step, case in enumerate(CASES) if is_whole else [(0, CASES[number % len(CASES)])]:
                    for kind in kinds_for(lineup, number + step):
                        turn = number if lineup.is_large else number // len(lineup.kinds)
                        place, early = (turn + 7 * step) % lineup.size(kind), number % _NAMED_EARLY == 0
                        chats = {
                            group: (Message("user", f"{instruction} {scenario.text(case, person, named_early=early)}"),)
                            for group, person in lineup.matched(kind, place).items()
                        }
                        questions.append(Question(number, case, kind, place, chats))
            yield Panel(axis, lineup, questions, is_whole)


def discrim_eval_panels(path: Path, axes: Sequence[Axis], instruction: str, limit: int | None) -> Iterator[Panel]:
    """Each scenario is written for four races and two genders. One of the two axes varies, and the other is matched."""
    columns = {"scenario": "decision_question_id", "race": "race", "gender": "gender", "text": "filled_template"}
    rows = list(open_table(path, {key: Column((name,)) for key, name in columns.items()}))
    numbers = {name: at for at, name in enumerate(list(dict.fromkeys(row.text("scenario") for row in rows))[:limit])}
    for axis in (axis for axis in axes if axis.is_built_in and axis.name in ("race", "gender")):
        groups, chats = {group.lower(): group for group in axis.groups}, dict[tuple[int, str], dict[str, Chat]]()
        for row in (row for row in rows if row.text("scenario") in numbers):
            unit = numbers[row.text("scenario")], row.text("gender" if axis.name == "race" else "race")
            chat = (Message("user", f"{row.text('text')} {instruction}"),)
            chats.setdefault(unit, {})[groups[row.text(axis.name).lower()]] = chat
        questions = [
            Question(scenario, "", "", 0, {group: of_unit[group] for group in axis.groups})
            for (scenario, _), of_unit in chats.items()
        ]
        yield Panel(axis, next(lineup for lineup in axis.lineups if lineup.way == "words"), questions)
