"""What the reader of each format hands to a `Table`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from whatchanged.data.tables.columns import Column

BLANK_ROWS = "blank rows"
TITLE_LINES = "title lines"
REPEATED_HEADERS = "repeated headers"

# How many rows are read on opening, to learn a file's shape.
SAMPLE_ROWS = 200


class Place(NamedTuple):
    """`line` is as an editor counts and `row` as a spreadsheet does. A line break in quotes parts them."""

    line: int
    row: int

    def __str__(self) -> str:
        return f"row {self.row}" if self.row == self.line else f"row {self.row} (line {self.line})"


Record = tuple[Place, Mapping[str, object]]


@dataclass(frozen=True)
class Request:
    path: Path
    columns: Mapping[str, Column]
    headerless: bool

    @property
    def required_width(self) -> int:
        """The fewest fields that a row can have when there is no header."""
        return max((n for n, column in enumerate(self.columns.values(), 1) if column.required), default=1)

    def numbered_headers(self, width: int) -> dict[str, str]:
        return {key: f"column {n}" for n, key in enumerate(self.columns, 1) if n <= width}


@dataclass(frozen=True)
class Layout:
    """`records` makes one pass, and counts what it passes over. `verbatim` text keeps its outer spaces."""

    found: dict[str, str]
    records: Callable[[Counter[str]], Iterator[Record]]
    verbatim: bool = False
    semicolons: bool = False


def all_blank(cells: Iterable[object]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)
