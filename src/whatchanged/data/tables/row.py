"""One row of a table, read as text, numbers or labels."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.tables.decoding import plain_spaces
from whatchanged.data.tables.layout import Layout, Place
from whatchanged.data.tables.numbers import parse_label, parse_number
from whatchanged.errors import UserError

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Origin:
    """What all the rows of a table share. Both mappings have every key that the caller asked for."""

    path: Path
    layout: Layout
    headers: Mapping[str, str]
    decimal_marks: Mapping[str, frozenset[str]]


class Row:
    __slots__ = ("_cells", "_origin", "_place")

    def __init__(self, origin: Origin, place: Place, cells: Mapping[str, object]) -> None:
        self._origin = origin
        self._place = place
        self._cells = cells

    @property
    def line(self) -> int:
        """The line on which the row starts, from 1. Where rows have no lines of their own, its position."""
        return self._place.line

    def text(self, key: str) -> str:
        """The cell without its outer spaces (plain text keeps them); "" if it is blank, null or absent."""
        cell = self._cell(key)
        # pandas writes NaN for a missing text.
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return ""
        text = plain_spaces(self._spelled(key, cell))
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not text.isascii() and _SURROGATE.search(text):
            raise self.error(key, "the text has half of a character (a lone surrogate escape). Remove it.")
        stripped = text.strip()
        return text if stripped and self._origin.layout.verbatim else stripped

    def number(self, key: str) -> float | None:
        """A finite number, or None if the cell is blank."""
        return self._parsed(key, parse_number)

    def label(self, key: str, mend: str = "") -> float | None:
        """A number, or 1.0 and 0.0 for words such as yes and no; None if the cell is blank."""
        return self._parsed(key, parse_label, mend)

    def error(self, key: str, problem: str) -> UserError:
        header = self._origin.headers[key]
        return UserError(f"{self._origin.path}, {self._place}, column '{header}': {problem}")

    def _cell(self, key: str) -> object:
        if key not in self._origin.headers:
            raise KeyError(key)
        return self._cells.get(key)

    def _spelled(self, key: str, cell: object) -> str:
        if isinstance(cell, str):
            return cell
        if isinstance(cell, list | dict):
            raise self.error(key, "the cell holds a list or an object, where one value is needed.")
        if isinstance(cell, bytes):
            try:
                return cell.decode()
            except UnicodeDecodeError as error:
                raise self.error(key, "the cell holds bytes that are not UTF-8 text.") from error
        return str(cell).lower() if isinstance(cell, bool) else str(cell)

    def _parsed(self, key: str, parse: Callable[[str, frozenset[str], bool], float], mend: str = "") -> float | None:
        cell = self._cell(key)
        if isinstance(cell, float) and math.isfinite(cell):
            return cell
        if cell is None or not (text := self._spelled(key, cell).strip()):
            return None
        try:
            return parse(text, self._origin.decimal_marks[key], self._origin.layout.semicolons)
        except ValueError as error:
            raise self.error(key, f"{error}{mend}") from None
