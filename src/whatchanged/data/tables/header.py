"""Find the separator and the header in the first lines of a delimited file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from whatchanged.data.tables.columns import count_matches, is_header, missing_column
from whatchanged.data.tables.layout import Request
from whatchanged.data.tables.plain import PLAIN_SUFFIXES
from whatchanged.data.tables.splitting import split_line
from whatchanged.errors import UserError

SEARCHED_LINES = 50
SPACES = " "

_SEPARATORS = ("\t", ";", ",", "|")
_EXCEL_HINT = re.compile(r'"?sep=.?"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    """`titles` counts the lines above the header, or above the data when `names` is None."""

    separator: str
    titles: int
    names: list[str] | None


def find_heading(request: Request, lines: Sequence[str], suffix: str) -> Heading:
    usual = "\t" if suffix in (".tsv", ".tab") else ","
    spaces = request.headerless and suffix in PLAIN_SUFFIXES
    separators = dict.fromkeys([usual, *_SEPARATORS, *([SPACES] if spaces else [])])
    grids = {separator: [_split(line, separator) for line in lines] for separator in separators}
    data_separator = _commonest_separator(lines) or (SPACES if spaces else usual)

    for index in range(len(lines)):
        matching = [mark for mark, grid in grids.items() if is_header(request.columns, grid[index])]
        if not matching:
            continue
        separator = max(matching, key=lambda mark: len(grids[mark][index]))
        names = grids[separator][index]
        # "text editor" at the top of a list of phrases is no header.
        if separator == SPACES and count_matches(request.columns, names) < len(names):
            continue
        if _are_titles(request, grids[separator][:index], names):
            return Heading(separator, index, names)

    if request.headerless:
        titles = next((index for index, line in enumerate(lines) if not _is_remark(line)), len(lines))
        return Heading(data_separator, titles, None)
    raise _no_header(request, grids[data_separator])


def _split(line: str, separator: str) -> list[str]:
    return line.split() if separator == SPACES else split_line(line, separator)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_remark(line: str) -> bool:
    return not line.strip() or line.startswith("# ") or bool(_EXCEL_HINT.fullmatch(line))


def _commonest_separator(lines: Sequence[str]) -> str | None:
    """A tie goes to the rarer character in text and numbers: "nurse;0,5" is split at the semicolon."""
    data = [line.strip(" \n") for line in lines if not _is_remark(line)]
    counts = {mark: sum(len(split_line(line, mark)) > 1 for line in data) for mark in _SEPARATORS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _are_titles(request: Request, above: Sequence[list[str]], names: list[str]) -> bool:
    """Guards against a row of data that spells the names, as "male,female" does in a list of word pairs."""
    filled = [cells for cells in above if _filled(cells) and not _is_remark(cells[0] or "-")]
    if all(_filled(cells) < _filled(names) for cells in filled):
        return True
    if request.headerless:
        return False
    set_apart = not _filled(above[-1])
    return set_apart or count_matches(request.columns, names) > 1 or len(filled) == len(names) == 1


def _no_header(request: Request, grid: Sequence[list[str]]) -> UserError:
    """With no full match, the line that looks most like a header says what the file has instead."""
    widths = [len(cells) for cells in grid if _filled(cells)]
    several = 2 * sum(width > 1 for width in widths) > len(widths)
    candidates = [cells for cells in grid if _filled(cells) > several] or [[]]
    partial = [cells for cells in candidates if not is_header(request.columns, cells)] or [[]]
    names = max(partial, key=lambda cells: count_matches(request.columns, cells))
    absent = [column for column in request.columns.values() if not column.positions(names)]
    return missing_column(request.path, max(absent, key=lambda column: column.required), names)
