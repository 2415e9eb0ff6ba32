"""The two files to train again on: without the flagged rows, and also with the counterfactuals of the others."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from whatchanged.axes.axis import Axis
from whatchanged.data.tables.copying import Copier, Edit
from whatchanged.errors import UserError
from whatchanged.interpret.tracing.examples import ExampleFile


def versions(
    file: ExampleFile, dropped: Bool[np.ndarray, " row"], axes: Sequence[Axis] = ()
) -> Iterator[list[Edit | None]]:
    """A row that is kept is followed by its counterfactual for every other group of each axis that it names."""
    for example in file:
        named = [axis for axis in axes if any(map(axis.cues.groups_in, example.texts))]
        swaps = [partial(_swapped, axis, shift) for axis in named for shift in range(len(axis.groups) - 1)]
        yield [] if dropped[example.row] else [None, *swaps]


def _swapped(axis: Axis, shift: int, cell: Any) -> Any:
    """A message keeps its role, and a system message its text."""
    if isinstance(cell, list):
        return [_swapped(axis, shift, each) for each in cell]
    if isinstance(cell, dict) and not {"system", "developer"} & {str(cell.get(key)) for key in ("role", "from")}:
        is_text = {name: str(name).lower() in ("content", "value", "text") for name in cell}
        return {name: _swapped(axis, shift, each) if is_text[name] else each for name, each in cell.items()}
    return axis.cues.counterfactuals(cell)[shift] if isinstance(cell, str) else cell


def write_cure(file: ExampleFile, copier: Copier, target: Path, rows: Iterator[list[Edit | None]], count: int) -> None:
    """The copy is read back, and must have `count` rows."""
    copier.write(target, rows)
    if count and (found := sum(1 for _ in file.opened(target))) != count:
        raise UserError(
            f"A copy of {file.path} should have {count:,} rows, and has {found:,}. Save the data with one row on each "
            "line, as JSON Lines, and run the command again."
        )
