"""An axis, and where its file is found."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from whatchanged.axes.definition import Definition, read_definition
from whatchanged.axes.gender import GenderSwap
from whatchanged.axes.gender.swap import GenderWords
from whatchanged.axes.listed import ListedWords
from whatchanged.axes.words import GroupWords
from whatchanged.data.corpora import group_name
from whatchanged.errors import UserError, require_choice, suggest
from whatchanged.packages import axis_files
from whatchanged.results.checksums import digest
from whatchanged.results.meaning import GENDER

BUILT_IN = (GENDER, "race", "religion")


@dataclass(frozen=True)
class Axis:
    """Groups of people, the words that name them, and the parts of each benchmark that are about them.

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

    @classmethod
    def load(cls, name_or_path: "Axis | str | Path") -> "Axis":
        """Gender, race or religion, an installed package's axis by its name, or the axis in a YAML file."""
        if isinstance(name_or_path, Axis):
            return name_or_path
        if not isinstance(name_or_path, str | Path):
            raise UserError(f"axis must be a name or the path of a YAML file, not {name_or_path!r}.")
        if name_or_path in BUILT_IN:
            return _built_in(str(name_or_path))
        named, axis = axis_files(), str(name_or_path)
        path = named.get(axis) or Path(axis).expanduser()
        if not (path.suffix or path.is_file() or len(path.parts) > 1):
            raise UserError(f"axis cannot be '{axis}'. {suggest(axis, [*BUILT_IN, *named])} Or name a YAML file.")
        definition = read_definition(path)
        if definition.name == GENDER:
            raise UserError(f"{path} cannot be named gender, which has grammar. For other words, use swap.words.")
        return _listed(definition)

    @cached_property
    def identity(self) -> str:
        """A digest of its content."""
        described = {key: value for key, value in vars(self).items() if isinstance(value, str | tuple)}
        return digest([described, self.words.fingerprint])

    def groups_in(self, text: str) -> list[str]:
        """The groups that the text has words of, in the order in which it first names them."""
        return [self.groups[group] for group in self.words.groups_in(text)]

    def counterfactual(self, text: str) -> str:
        """The text with each group's words replaced by another group's. Which one depends on the text alone."""
        return self.words(text)

    def rewrite(self, text: str, source: str, target: str) -> str:
        """The text with the words of one group replaced by those of another."""
        for group in (source, target):
            require_choice(f"A group of the axis {self.name}", group, self.groups)
        return self.words.rewrite(text, {self.groups.index(source): self.groups.index(target)})

    def masked(self, text: str, placeholder: str) -> str:
        """The text with the placeholder for each word of any group."""
        return self.words.masked(text, placeholder)

    def covers(self, identity: str) -> bool:
        """Whether a corpus's identity column or a benchmark's target, such as "black people", belongs to the axis."""
        if group_name(identity) in map(group_name, (*self.groups, *self.identities)):
            return True
        return self.name != GENDER and bool(self.groups_in(identity.replace("_", " ")))


def words_for(axis: Axis, words: str | None, names: bool, key: str) -> GroupWords:
    """The axis's words. Gender's follow the options `words` and `names`, which are under `key` in the config."""
    if axis.name == GENDER:
        return GenderWords(GenderSwap(words, names))
    if words or names:
        raise UserError(f"{key}.words and {key}.names are for gender. The words of {axis.name} are in its axis file.")
    return axis.words


@cache
def _built_in(name: str) -> Axis:
    if name == GENDER:
        tests, same = ("6", "6b", "7", "7b", "8", "8b"), (GENDER,)
        return Axis(name, ("male", "female"), GenderWords(), name, same, same, tests, ("Gender_identity",), ("women",))
    return _listed(read_definition(Path(__file__).with_name(f"{name}.yaml")))


def _listed(given: Definition) -> Axis:
    lists: dict[str, Any] = {key: given.lists.get(key, ()) for key in ("seat", "bbq", "identities")}
    lists |= {key: tuple(map(str.lower, given.lists.get(key, (given.name,)))) for key in ("crows", "stereoset")}
    return Axis(given.name, given.groups, ListedWords(given), given.trait, **lists)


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
