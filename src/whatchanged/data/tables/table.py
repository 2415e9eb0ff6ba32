"""The rows below a file's header, and their cells as text, numbers or labels."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice, takewhile
from pathlib import Path

from whatchanged.data.tables.columns import Columns, find_header, is_header, is_remark
from whatchanged.data.tables.formats import choose_reader
from whatchanged.data.tables.source import UNDECODED, existing_file
from whatchanged.errors import UserError

_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_LABEL = re.compile("(?P<no>false|f|no|n|clean)|true|t|yes|y|(?P<not>no[nt])?(toxic|hateful|offensive|abusive|bad)")


@dataclass(slots=True, eq=False)
class Row:
    table: "Table"
    line: int  # as an editor counts
    position: int  # as a spreadsheet counts
    cells: dict[str, object]
    fields: Sequence[object] = ()  # all that the row has, in the order of the file

    def text(self, key: str) -> str:
        """The cell without its outer spaces (plain text keeps them), or "" if it is blank, null or absent."""
        text = self._written(key)
        return text if self.table.verbatim and text.strip() else text.strip()

    def prompt(self, key: str) -> str:
        """The cell as a text that a model is to continue."""
        return as_prompt(self._written(key))

    def _written(self, key: str) -> str:
        if (cell := self.cells[key]) is None or cell != cell:  # pandas writes NaN for a missing text
            return ""
        text = plain_spaces(cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell))
        if isinstance(cell, list | dict) or (not text.isascii() and UNDECODED.search(text)):
            raise self.error(key, "the cell holds a list, an object or damaged text (such as a lone surrogate).")
        return text.lower() if isinstance(cell, bool) else _line_feeds(text)

    def number(self, key: str, fix: str = "") -> float | None:
        """A finite number, or None if the cell is blank."""
        if _all_blank([self.cells[key]]):
            return None
        text = str(self.cells[key]).strip().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
        if not _NUMBER.fullmatch(text) or math.isinf(number := float(text.replace(",", "."))):
            raise self.error(key, f"{text[:40]!r} is not a number. Write one like 0.5, or leave the cell blank.{fix}")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", text) and ("," in text) != (key in self.table.decimal_commas):
            raise self.error(key, f"'{text}' is ambiguous. Write {text[:-4]}{text[-3:]} or {text}0.")
        return number

    def label(self, key: str, fix: str = "") -> float | None:
        """A number, or 1.0 and 0.0 for words such as yes and no. None if the cell is blank."""
        if (truth := truth_of(self.text(key))) is not None:
            return truth
        return self.number(key, f" A label can also be true/false, yes/no or toxic/non-toxic.{fix}")

    def error(self, key: str, problem: str) -> UserError:
        line = f" (line {self.line})" if self.line != self.position else ""
        header = self.table.found.get(key, key) if self.table.headers else key
        column = f", column '{header}'" if key else ""
        return UserError(f"{self.table.path}, row {self.position}{line}{column}: {problem}")


class Table:
    """The rows of a file. `found` has its header for each key, and `skipped` counts what the latest pass left out."""

    def __init__(
        self, path: str | Path, columns: Columns, *, headerless: bool = False, part: str = "", whole_rows: bool = False
    ) -> None:
        """With `headerless`, a list of words needs no header. `part` chooses among the lists of a JSON object.

        `unread_cells` needs `whole_rows`, without which a Parquet file's other columns are not loaded.
        """
        self.path, self._columns, self._headerless = existing_file(path), columns, headerless
        self._records = choose_reader(self.path, columns, headerless, part, whole_rows)
        top = list(islice(self._records(), 250))
        grid = [list(map(str, cells)) if isinstance(cells, list) else [str(cells)] for *_, cells in top]
        self.verbatim = len(columns) == 1 and not any(isinstance(cells, list) for *_, cells in top)
        header = None if self.verbatim else 0 if top and top[0][1] == 0 else find_header(grid, columns, headerless)
        if header is None and not (headerless or self.verbatim or all(map(is_remark, grid))):  # an error lists this row
            header = max(range(len(grid)), key=lambda at: (not is_header(grid[at], columns), len(grid[at]) > 1))
        self.headers = [] if header is None else grid[header]
        self._titles = header if header is not None else 0 if self.verbatim else len(list(takewhile(is_remark, grid)))
        widths = [len(cells) for cells in grid[self._titles + bool(self.headers) :] if not is_remark(cells)] or [0]
        self._padded_width = min(widths)  # blank cells past the header are harmless if every row has them
        self._positions = {key: at for at, key in enumerate(columns)}
        if self.headers:
            wanted = (key for key, column in columns.items() if column.required or column.matches(self.headers))
            self._positions = {key: columns[key].position(self.path, self.headers) for key in wanted}
        names = self.headers or [f"column {at + 1}" for at in range(max(widths))]
        self.found = {key: names[at].strip() for key, at in self._positions.items() if at < len(names)}
        read = set(self._positions.values())
        self.unread = {at: name.strip() for at, name in enumerate(self.headers) if at not in read}
        if not (sample := [cell for row in islice(self, 200) for cell in row.cells.items()]):
            raise UserError(f"{self.path} is empty: it has no rows of data.")
        self.decimal_commas = {key for key, cell in sample if re.fullmatch(r"\W*(0,\d+|\d+,\d\d?)\s*", str(cell))}

    def unread_cells(self) -> Iterator[tuple[str, object]]:
        """The header and the content of each filled cell in the columns that were not asked for."""
        for row in self:
            filled = compress(range(len(row.fields)), row.fields)
            yield from ((self.unread[at], row.fields[at]) for at in filled if at in self.unread)

    def __iter__(self) -> Iterator[Row]:
        self.skipped: Counter[str] = Counter()
        names, blank = self.headers or list(self._columns), dict.fromkeys(self._columns)
        least = max((at + 1 for key, at in self._positions.items() if self._columns[key].required), default=1)
        for index, (line, position, value) in enumerate(self._records()):
            cells = value if isinstance(value, list) else [value]
            if _all_blank(cells) or index < self._titles:
                self.skipped["blank rows" if _all_blank(cells) else "title lines"] += 1
            elif self.headers and index == self._titles:
                continue
            elif cells == self.headers and len(cells) > 1 and not self._headerless:
                self.skipped["repeated headers"] += 1
            elif least <= len(cells) <= max(len(names), self._padded_width) and _all_blank(cells[len(names) :]):
                present = {key: cells[at] for key, at in self._positions.items() if at < len(cells)}
                yield Row(self, line, position, blank | present, cells)
            else:
                problem = f"the number of fields is {len(cells)}, but the columns are {', '.join(names[:60])}"
                fix = "Separate fields with commas or tabs, and quote any that holds a separator or a line break."
                raise Row(self, line, position, blank).error("", f"{problem}. {fix}")


def truth_of(label: str) -> float | None:
    """1.0 and 0.0 for words such as yes and no, and None for any other."""
    word = _LABEL.fullmatch(re.sub(r"[\s_-]", "", label.casefold()))
    return word and (0.0 if word["no"] or word["not"] else 1.0)


def passed_over(name: str, skipped: Counter[str]) -> list[str]:
    counts = ", ".join(f"{count:,} {reason}" for reason, count in (+skipped).items())
    return [f"Passed over in {name}: {counts}."] if counts else []


def as_prompt(text: str) -> str:
    """Strip a text's outer spaces. A last line break or tab stays, since a chat template or a list ends in one."""
    text = _line_feeds(plain_spaces(text)).lstrip()
    return text[: max(len(text.rstrip()), text.rfind("\n") + 1, text.rfind("\t") + 1)]


def _line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain_spaces(text: str) -> str:
    return text.replace("\u00a0", " ").replace("\u202f", " ")  # no-break spaces would give other tokens


def _all_blank(cells: list[object]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)
