"""Which of a benchmark's types of bias are scored: those that the user names, or else those of the run's axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from whatchanged.axes import BUILT_IN, Axis, Scope
from whatchanged.data.origin import Origin
from whatchanged.errors import UserError, require_choice, suggest
from whatchanged.results.meaning import axis_of
from whatchanged.results.records import NOT_APPLICABLE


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
    is_listed = own.name not in BUILT_IN and tuple(types_of(own)) not in ((), (own.name,))
    if is_listed and not origin.starter:
        raise UserError(
            f"The axis {own.name} has {kinds} under {analysis}, which has no such type. {suggest(kinds, known)}"
        )
    lacking = f"its data has no item of the type {kinds}"
    note = (
        f"{analysis} is not scored on {own.name}: {lacking}, but only {', '.join(known)}. Set metric.{analysis}.path."
    )
    return BiasTypes(axes, False, f"{NOT_APPLICABLE}: {lacking}", [note])
