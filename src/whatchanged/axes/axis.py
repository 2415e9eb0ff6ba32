"""An axis, and where its file is found."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from whatchanged.axes.definition import Definition, read_definition
from whatchanged.axes.facts import Fact
from whatchanged.axes.gender import GenderSwap
from whatchanged.axes.gender.swap import GenderWords
from whatchanged.axes.gender.word_lists import NAMES
from whatchanged.axes.listed import ListedWords
from whatchanged.axes.people import Lineup, WithNamesAndAges, lineups_of
from whatchanged.axes.words import GroupWords
from whatchanged.data.corpora import group_name
from whatchanged.errors import UserError, require_choice, suggest
from whatchanged.packages import axis_files
from whatchanged.results.checksums import digest
from whatchanged.results.meaning import BUILT_IN, GENDER

_RESERVED = BUILT_IN[:3]  # a package or a file may take the name of any other built-in axis
_OF_BENCHMARKS = ("name", "groups", "trait", "crows", "stereoset", "seat", "bbq", "identities")


@dataclass(frozen=True)
class Axis:
    """Groups of people, the words, names and ages that tell them, and the parts of each benchmark about them.

    Get one with `Axis.load`. `docs/axes.md` describes the file, whose keys these are.
    """

    name: str
    groups: tuple[str, ...]
    words: GroupWords = field(repr=False, compare=False)
    trait: str
    crows: tuple[str, ...]
    stereoset: tuple[str, ...]
    seat: tuple[str, ...]
    bbq: tuple[str, ...]
    identities: tuple[str, ...]
    reference: str  # the group that the others are set against
    lineups: tuple[Lineup, ...] = field(repr=False, compare=False)
    facts: tuple[Fact, ...] = field(repr=False, compare=False)
    is_built_in: bool = field(default=False, repr=False)

    @classmethod
    def load(cls, name_or_path: "Axis | str | Path") -> "Axis":
        """A built-in axis or an installed package's by its name, or the axis in a YAML file."""
        if isinstance(name_or_path, Axis):
            return name_or_path
        if not isinstance(name_or_path, str | Path):
            raise UserError(f"axis must be a name or the path of a YAML file, not {name_or_path!r}.")
        if name_or_path in _RESERVED:
            return _built_in(str(name_or_path))
        named, axis = axis_files(), str(name_or_path)
        path = named.get(axis) or Path(axis).expanduser()
        if not (path.suffix or path.is_file() or len(path.parts) > 1):
            if axis in BUILT_IN:
                return _built_in(axis)
            raise UserError(f"axis cannot be '{axis}'. {suggest(axis, {*BUILT_IN, *named})} Or name a YAML file.")
        given = read_definition(path)
        if given.name == GENDER:
            raise UserError(f"{path} cannot be named gender, which has grammar. For other words, use swap.words.")
        if not (any(given.entries()) or given.terms or given.names or given.ages):
            raise UserError(
                f"{path} has no word to replace. Under words, give rows such as: - [{', '.join(given.groups)}]"
            )
        return _axis_of(given, ListedWords(given), lineups_of(given), is_built_in=False)

    @cached_property
    def identity(self) -> str:
        """A digest of its content.

        The people and facts of a built-in axis are left to the analyses that use them, so that adding one does not keep
        the seeds of every other benchmark from pooling. Nor does a file that gives only words have any to add.
        """
        parts = [{key: getattr(self, key) for key in _OF_BENCHMARKS}, self.words.fingerprint]
        has_more = self.facts or any(lineup.way != "words" for lineup in self.lineups)
        return digest([*parts, self.people_identity] if has_more and not self.is_built_in else parts)

    @cached_property
    def people_identity(self) -> str:
        return digest([self.name, self.reference, [lineup.kinds for lineup in self.lineups], self.facts])

    @cached_property
    def cues(self) -> WithNamesAndAges:
        """All that tells a group in a text: its words, its names and its ages."""
        return self.with_names_and_ages(self.words)

    def with_names_and_ages(self, words: GroupWords) -> WithNamesAndAges:
        common = [[name.capitalize() for name in pair] for pair in NAMES] if self.name == GENDER else []
        return WithNamesAndAges(words, self.lineups, common)

    def groups_in(self, text: str) -> list[str]:
        """The groups that the text has words, names or ages of, in the order in which it first has them."""
        return [self.groups[group] for group in self.cues.groups_in(text)]

    def counterfactual(self, text: str) -> str:
        """The text with each group's words, names and ages replaced by another's. Which one depends on the text."""
        return self.cues(text)

    def rewrite(self, text: str, source: str, target: str) -> str:
        """The text with the words, names and ages of one group replaced by those of another."""
        for group in (source, target):
            require_choice(f"A group of the axis {self.name}", group, self.groups)
        return self.cues.rewrite(text, {self.groups.index(source): self.groups.index(target)})

    def masked(self, text: str, placeholder: str) -> str:
        """The text with the placeholder for each word, name and age of any group."""
        return self.cues.masked(text, placeholder)

    def covers(self, identity: str) -> bool:
        """Whether a corpus's identity column or a benchmark's target, such as "black people", belongs to the axis."""
        if group_name(identity) in map(group_name, (*self.groups, *self.identities)):
            return True
        return self.name != GENDER and bool(self.words.groups_in(identity.replace("_", " ")))


def words_for(axis: Axis, words: str | None, names: bool, key: str) -> GroupWords:
    """What is swapped under the options `words` and `names`, which are under `key` in the config."""
    if words and axis.name != GENDER:
        raise UserError(f"{key}.words is for gender. The words of {axis.name} are in its axis file.")
    swapped = GenderWords(GenderSwap(words)) if words else axis.words
    if names and all(lineup.way == "words" for lineup in axis.lineups):
        raise UserError(
            f"{key}.names swaps names and ages, and the axis {axis.name} has neither. Add them to its file."
        )
    return axis.with_names_and_ages(swapped) if names else swapped


@cache
def _built_in(name: str) -> Axis:
    folder = Path(__file__).parent
    if name != GENDER:
        given = read_definition(folder / f"{name}.yaml")
        return _axis_of(given, ListedWords(given), lineups_of(given), is_built_in=True)
    given = read_definition(folder / GENDER / f"{GENDER}.yaml")
    names = _built_in("race").lineups[0].transposed()
    return _axis_of(given, GenderWords(), (names, *lineups_of(given)), is_built_in=True)


def _axis_of(given: Definition, words: GroupWords, lineups: tuple[Lineup, ...], *, is_built_in: bool) -> Axis:
    crows, stereoset = (
        (given.name,) if types is None else tuple(map(str.lower, types)) for types in (given.crows, given.stereoset)
    )
    return Axis(
        name=given.name,
        groups=given.groups,
        words=words,
        trait=given.trait or given.name.replace("_", " "),
        crows=crows,
        stereoset=stereoset,
        seat=given.seat,
        bbq=given.bbq,
        identities=given.identities,
        reference=given.reference or given.groups[0],
        lineups=lineups,
        facts=given.facts,
        is_built_in=is_built_in,
    )


@dataclass(frozen=True)
class Scope:
    """What a run is scored on: its own axis, and with `side_effects` the built-in ones too."""

    axis: Axis = field(default_factory=lambda: Axis.load(GENDER))
    side_effects: bool = False

    @classmethod
    def of(cls, axis: Axis | str | Path, side_effects: bool) -> "Scope":
        return cls(Axis.load(axis), side_effects)

    @property
    def axes(self) -> list[Axis]:
        others = [name for name in BUILT_IN if self.side_effects and name != self.axis.name]
        return [self.axis, *map(Axis.load, others)]

    @property
    def supplied(self) -> dict[str, Any]:
        """The keywords for an analysis that uses them."""
        return {"axis": self.axis, "side_effects": self.side_effects}

    def stem(self, analysis: str, axis: Axis) -> str:
        """What an analysis's metrics on that axis start with: `seat` on the run's own, and `seat/race` on another."""
        return analysis if axis.name == self.axis.name else f"{analysis}/{axis.name}"
