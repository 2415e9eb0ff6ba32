"""Whether the quotes in a tab-separated file are syntax, as a spreadsheet writes them, or text."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from whatchanged.data.tables.splitting import strict_reader
from whatchanged.errors import UserError

# A writer that quotes never leaves a single quote in the middle of a field.
_LONE_QUOTE = re.compile(r'[^"\t\n]"[^"\t\n]')


def uses_quoting(path: Path, lines: Iterator[str], first_line: int, width: int) -> bool:
    """Read the rows as if quoted, until one of them makes sense in only one way.

    Doubled quotes alone settle nothing: Jigsaw's comments have them as text.
    """
    raw: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            raw.append(line.removesuffix("\n"))
            yield line

    number, doubtful_line, bare_quotes, doubled_quotes = first_line, None, False, False
    try:
        for fields in strict_reader(remembered(), "\t"):
            pieces = [line.split("\t") for line in raw if line.strip()]
            if len(raw) > 1:
                if width > 1 and all(len(cells) == width for cells in pieces):
                    return False
                if len(fields) == width > 1 and not _could_be_rows(fields, pieces):
                    return True
                doubtful_line = doubtful_line or number
            elif '"' in raw[0]:
                if len(pieces[0]) != len(fields):
                    return len(pieces[0]) != width or len(fields) == width
                kept = [field == cell for field, cell in zip(fields, pieces[0], strict=True) if '"' in field]
                bare_quotes = bare_quotes or any(kept)
                doubled_quotes = doubled_quotes or not all(kept)
            number += len(raw)
            raw.clear()
    except csv.Error:
        return doubled_quotes and not (bare_quotes or any(map(_LONE_QUOTE.search, lines)))
    if doubtful_line and not (bare_quotes or doubled_quotes):
        raise UserError(
            f"{path}, line {doubtful_line}: a quote opens here and closes on a later line, which may be one "
            "row or several. Save the file as CSV or JSON Lines."
        )
    return not bare_quotes


def _could_be_rows(fields: list[str], pieces: list[list[str]]) -> bool:
    """Rows merged by two stray quotes leave tabs inside a field, and have one on every line."""
    return any("\t" in field for field in fields) and all(len(cells) > 1 for cells in pieces)
