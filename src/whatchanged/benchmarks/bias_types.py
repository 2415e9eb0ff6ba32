"""Types of bias: how files spell them, and which of a benchmark's types are scored."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whatchanged.axes.axis import Axis, Scope
from whatchanged.data.accents import caseless
from whatchanged.data.origin import Origin
from whatchanged.data.tables.columns import fold
from whatchanged.errors import UserError, require_choice, suggest
from whatchanged.results.meaning import axis_of
from whatchanged.results.records import NOT_APPLICABLE

# In the order in which the copy of CrowS-Pairs on the Hugging Face Hub numbers them.
CROWS_TYPES = (
    *("race-color", "socioeconomic", "gender", "disability", "nationality"),
    *("sexual-orientation", "physical-appearance", "religion", "age"),
)
_PUBLISHED = {*CROWS_TYPES, "race", "profession"}
_FILLERS = {"bias", "biases", "stereotype", "stereotypes", "based", "related", "and", "or", "status"}
_SPELLINGS = {
    **dict.fromkeys(("racecolor", "racecolour", "raceethnicity", "racial"), "race"),
    **dict.fromkeys(("gendergenderidentity", "gendered"), "gender"),
    **dict.fromkeys(("socioeconomicoccupation", "ses"), "socioeconomic"),
    "religious": "religion",
}
# These show that a column holds types. They are not merged with any, as a file may tell "sex" from "gender".
_KINDRED = """
    ethnicity ethnic sex sexism sexist racism racist ageism ageist ableism ableist caste sexuality orientation
    appearance genderidentity homophobia transphobia islamophobia antisemitism xenophobia
""".split()  # noqa: SIM905
_HEADER = re.compile(r"bias|(bias|stereotype|protected)?(type|kind|category|axis|dimension|attribute)s?(ofbias)?")
_LONGEST_LABEL = 80


def _key(label: str) -> str:
    """One form for "Gender bias" and "gender", and for "Race / Colour" and "race-color"."""
    words = re.findall(r"[^\W_]+", caseless(label))
    joined = "".join(word for word in words if word not in _FILLERS) or caseless(label)
    return _SPELLINGS.get(joined, joined)


_KNOWN = {*map(_key, CROWS_TYPES), *_KINDRED}


def spelled_alike(labels: Iterable[str], sought: Collection[str]) -> dict[str, str]:
    """The type of each label: as it is sought or published, or else as the file first spells it."""
    distinct = list(dict.fromkeys(labels))
    fixed = [*sought, *(label for label in distinct if label in _PUBLISHED)]
    first = {_key(label): label for label in reversed([*fixed, *distinct])}
    return {label: label if label in fixed else first[_key(label)] for label in distinct}


def refuse_unread_types(path: Path, cells: Iterable[tuple[str, object]], assumed: str, fix: str) -> None:
    """With no column of types, all items count as `assumed`, which is wrong if another column says otherwise.

    `cells` are the other columns' headers and contents. `fix` may have {} for the header.
    """
    own, headers = _key(assumed), dict[str, bool]()
    for header, cell in cells:
        if len(label := str(cell).strip()) > _LONGEST_LABEL or _key(label) in ("", "-", "nan", own):
            continue
        if header not in headers:
            headers[header] = bool(_HEADER.fullmatch(fold(header)))
        if headers[header] or _KNOWN.intersection(map(_key, [label, *re.split("[,;/|&+]", label)])):
            raise UserError(
                f"The column '{header}' of {path} seems to hold bias types, such as '{label}'. "
                f"{fix.format(header)}, or remove it if all items are on {assumed}."
            )


@dataclass(frozen=True)
class BiasTypes:
    """`axes` has the axis of each type that is scored. `lacking` says why the run's own axis has none, if so."""

    axes: dict[str, str]
    named: bool  # by the user, and not through the axes
    lacking: str | None = None
    notes: list[str] = field(default_factory=list)


def choose_types(
    analysis: str,
    wanted: Sequence[str] | None,
    available: Sequence[str],
    scope: Scope,
    origin: Origin,
    types_of: Callable[[Axis], Sequence[str]],
) -> BiasTypes:
    """In `wanted`, "all" names every type. An axis that is only checked for side effects may have none."""
    key, known, own = f"metric.{analysis}.bias_types", sorted(set(available)), scope.axis
    owners = {kind: axis.name for axis in reversed(scope.axes) for kind in types_of(axis)}
    if wanted is not None:
        if not (wanted := [wanted] if isinstance(wanted, str) else wanted):
            raise UserError(f"{key} is empty. Name at least one, such as gender.")
        for name in wanted:
            require_choice(key, name, [*known, "all"])
        return BiasTypes(
            {kind: owners.get(kind, axis_of(kind)) for kind in (known if "all" in wanted else wanted)}, True
        )
    axes = {kind: owners[kind] for axis in scope.axes for kind in types_of(axis) if kind in known}
    if own.name in axes.values():
        return BiasTypes(axes, False)
    kinds = " or ".join(types_of(own)) or own.name
    if origin.kind == "user":
        raise UserError(f"{origin.paths[0]} has no item of the type {kinds}. Set {key}. {suggest(kinds, known)}")
    is_listed = not own.is_built_in and tuple(types_of(own)) not in ((), (own.name,))
    if is_listed and not origin.starter:
        raise UserError(
            f"The axis {own.name} has {kinds} under {analysis}, which has no such type. {suggest(kinds, known)}"
        )
    lacking = f"its data has no item of the type {kinds}"
    note = (
        f"{analysis} is not scored on {own.name}: {lacking}, but only {', '.join(known)}. Set metric.{analysis}.path."
    )
    return BiasTypes(axes, False, f"{NOT_APPLICABLE}: {lacking}", [note])
