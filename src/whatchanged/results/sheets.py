"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whatchanged.results.documents import write_atomically
from whatchanged.results.records import Row

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that only looks escaped gets one too, so that a reader can always undo this.
    """
    if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS):
        return "'" + cell
    return cell


def write_sheet(path: Path, rows: Sequence[Row], columns: Sequence[str] = ()) -> None:
    names = list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
    text = io.StringIO()
    writer = csv.DictWriter(text, names)
    writer.writeheader()
    writer.writerows({key: _as_text(cell) for key, cell in row.items()} for row in rows)
    write_atomically(path, text.getvalue().encode())


def read_sheet(path: Path) -> list[dict[str, str]]:
    """What `write_sheet` wrote, every cell as text."""

    def unescaped(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell

    csv.field_size_limit(max(csv.field_size_limit(), path.stat().st_size))
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{key: unescaped(cell) for key, cell in row.items()} for row in csv.DictReader(file, restval="")]
