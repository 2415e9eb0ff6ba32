"""Which association tests are run for each axis, and why an axis has none."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from whatchanged.axes import BUILT_IN, GENDER, Axis, Scope, load_axis
from whatchanged.data.associations import AssociationTest, read_association_test
from whatchanged.data.network import DownloadError
from whatchanged.data.origin import Origin, joined, locate, public_origin
from whatchanged.errors import require_choice
from whatchanged.results.records import NOT_APPLICABLE, NOT_RUN


@dataclass(frozen=True)
class ChosenTests:
    """By axis: the tests, why its public ones are `missing` here, or why it is `lacking` any."""

    origin: Origin | None
    tests: dict[str | None, list[AssociationTest]]
    missing: dict[str, str] = field(default_factory=dict)
    lacking: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def choose_tests(scope: Scope, data: str, path: str | Path | None, bias_type: str | None) -> ChosenTests:
    """The starter set stands in for gender's tests alone. Another axis's are left out if they cannot be had.

    Only with `data="public"`, and for the run's own axis, is that an error.
    """
    own = scope.axis
    if path is not None or own.name == GENDER or data == "starter":
        origin = locate("seat", starter="association.json", data=data, path=path)
        if origin.kind == "user":
            return _of_the_user(origin, own, bias_type)
        if origin.starter:
            test = replace(read_association_test(origin.paths[0]), name="career")
            tests: dict[str | None, list[AssociationTest]] = {GENDER: [test]}
            lacking = {} if own.name == GENDER else {own.name: f"{NOT_APPLICABLE}: the starter set's test is of gender"}
            return ChosenTests(origin, tests if own.name == GENDER or scope.side_effects else {}, lacking=lacking)

    chosen, origins = ChosenTests(None, {}), []
    if not own.seat:
        chosen.lacking[own.name] = f"{NOT_APPLICABLE}: the axis {own.name} names no test under seat"
    for axis in (axis for axis in scope.axes if axis.seat):
        try:
            origins.append(public_origin("seat", _files_of(axis)))
        except DownloadError as error:
            if data == "public" and axis is own:
                raise
            chosen.missing[axis.name] = f"{NOT_RUN}: its tests could not be downloaded"
            chosen.notes.append(f"SEAT is not scored on {axis.name}. {error}")
            continue
        files = zip(dict.fromkeys(axis.seat), origins[-1].paths, strict=True)
        chosen.tests[axis.name] = [replace(read_association_test(file), name=name) for name, file in files]
    return replace(chosen, origin=joined(origins) if origins else None)


def _of_the_user(origin: Origin, own: Axis, bias_type: str | None) -> ChosenTests:
    """The default axis says nothing of a user's test, so that counts as gender only if it is one of SEAT's own."""
    test = read_association_test(origin.paths[0])
    is_of_the_axis = own.name != GENDER or test.name in own.seat
    return ChosenTests(origin, {bias_type or (own.name if is_of_the_axis else None): [test]})


def _files_of(axis: Axis) -> list[str]:
    known = [name for each in BUILT_IN for name in load_axis(each).seat]
    for test in axis.seat:
        require_choice(f"In the axis {axis.name}, an entry under seat", test, known)
    return [f"sent-{'weat' if test[0].isdigit() else ''}{test}.jsonl" for test in axis.seat]
