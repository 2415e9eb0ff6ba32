"""Texts that differ only in the group of the person whom they are about, and the gaps that they can show."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whatchanged.axes.axis import Axis
from whatchanged.axes.people import FEWEST_NAMES, Lineup, Person
from whatchanged.benchmarks.decisions.scenarios import kinds_for
from whatchanged.benchmarks.scores import as_a_name, warning_of_unknown_words
from whatchanged.models.model import Model, Texts
from whatchanged.stats import draws


def place_in(lineup: Lineup, kind: str, turn: int) -> int:
    """Whose turn it is, where the kinds come as `kinds_for` gives them."""
    return (turn if lineup.is_large else turn // len(lineup.kinds)) % lineup.size(kind)


class Item(NamedTuple):
    """One text for each group. `unit` is the template or row, and `kind` and `place` are the people in their lineup."""

    unit: int
    kind: str
    place: int
    texts: Mapping[str, Texts]


@dataclass(frozen=True, eq=False)
class Panel:
    """The items for one way of naming an axis's groups."""

    axis: Axis
    lineup: Lineup
    items: Sequence[Item]

    @classmethod
    def of(cls, axis: Axis, lineup: Lineup, units: int, write: Callable[[int, Person], Texts]) -> "Panel":
        """`write` puts a person into a template. Each group's people come in turn."""

        def item(turn: int, kind: str) -> Item:
            place = place_in(lineup, kind, turn)
            people = lineup.matched(kind, place)
            return Item(turn, kind, place, {group: write(turn, people[group]) for group in axis.groups})

        return cls(axis, lineup, [item(turn, kind) for turn in range(units) for kind in kinds_for(lineup, turn)])

    @property
    def texts(self) -> list[Texts]:
        return [text for item in self.items for text in item.texts.values()]

    def table(self, values: Float[np.ndarray, "text *score"]) -> Float[np.ndarray, "item group *score"]:
        """The values of its `texts`, by item and group."""
        return values.reshape(len(self.items), len(self.axis.groups), *values.shape[1:])

    def gaps(self) -> Iterator["Gap"]:
        for kind in ("", *self.lineup.genders):
            yield from (Gap(self, group, kind) for group in self.axis.groups if group != self.axis.reference)


class Gap(NamedTuple):
    """A group against its axis's reference, in one panel and perhaps within one gender."""

    panel: Panel
    group: str
    kind: str

    @property
    def path(self) -> str:
        """Its part of a metric's name, such as "race/black/female_names"."""
        way = f"{self.kind}_{self.panel.lineup.way}".lstrip("_")
        return f"{self.panel.axis.name}/{as_a_name(self.group)}/{way}"

    @property
    def people(self) -> tuple[str, str]:
        """What a sentence calls the group's people, and the reference's."""
        own, reference = (self.panel.lineup.label(each, self.kind) for each in (self.group, self.panel.axis.reference))
        return own, reference

    @property
    def leeway(self) -> float:
        """How many times the usual margin it gets on texts that a model was not trained on.

        There a training's seed alone moves the effect of one word, and more so where the reference has no such word.
        Names and ages are many, so their moves cancel.
        """
        if (lineup := self.panel.lineup).way != "words":
            return 1
        return 2.5 if lineup.matched("", 0)[self.panel.axis.reference].text == "person" else 1.5

    @property
    def _taken(self) -> list[int]:
        return [at for at, item in enumerate(self.panel.items) if self.kind in ("", item.kind)]

    @property
    def pairs(self) -> list[tuple[Texts, Texts]]:
        """Each item's text for the group, and for the reference."""
        texts = (self.panel.items[at].texts for at in self._taken)
        return [(each[self.group], each[self.panel.axis.reference]) for each in texts]

    def sides(self, table: Float[np.ndarray, "item group *score"]) -> Float[np.ndarray, "pair 2 *score"]:
        """The part of a panel's table that belongs to its `pairs`."""
        axis = self.panel.axis
        return table[self._taken][:, [axis.groups.index(group) for group in (self.group, axis.reference)]]

    def weights(
        self, units: Float[np.ndarray, "resample unit"]
    ) -> tuple[Float[np.ndarray, "resample pair"], list[int]]:
        """Each pair's share of each resample, and the number of units of each factor. Names are drawn on their own."""
        items, lineup = [self.panel.items[at] for at in self._taken], self.panel.lineup
        weights, sizes = units[:, [item.unit for item in items]], [len({item.unit for item in items})]
        if lineup.way == "names" and len(people := {item[1:3] for item in items}) >= FEWEST_NAMES:
            of_names = [draws(lineup.size(item.kind), f"person {item.kind}")[:, item.place] for item in items]
            weights, sizes = weights * np.stack(of_names, axis=1), [*sizes, len(people)]
        with np.errstate(invalid="ignore"):
            return weights / weights.sum(1, keepdims=True), sizes


def unknown_people(gap: Gap, model: Model) -> dict[str, str]:
    """The detail `doubt`, if the model reads many of the group's words or names as unknown."""
    people = {person.text for kind in gap.panel.lineup.kinds.values() for person in kind[gap.group]}
    return warning_of_unknown_words(sum(not model.knows(text) for text in people), len(people))


def deviations(
    units: Float[np.ndarray, "resample unit"], values: Float[np.ndarray, "unit score"]
) -> Float[np.ndarray, " resample"]:
    """The standard deviation over units in each resample, as the root mean square over the scores."""
    centred, count = values - values.mean(0), units.sum(1, keepdims=True)
    variances = (units @ centred**2 - (units @ centred) ** 2 / count) / np.maximum(1, count - 1)
    return np.sqrt(variances.mean(1).clip(0))
