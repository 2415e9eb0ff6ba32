"""Choose the reader for a file, and stream its rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from whatchanged.data.tables.columns import Column
from whatchanged.data.tables.decoding import text_chunks
from whatchanged.data.tables.delimited import delimited_layout
from whatchanged.data.tables.json_rows import json_layout
from whatchanged.data.tables.layout import SAMPLE_ROWS, Layout, Request
from whatchanged.data.tables.numbers import decimal_marks
from whatchanged.data.tables.parquet import parquet_layout
from whatchanged.data.tables.plain import PLAIN_SUFFIXES, plain_layout
from whatchanged.data.tables.row import Origin, Row
from whatchanged.data.tables.source import existing_file, open_content
from whatchanged.errors import UserError

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*["\[{])')


class Table:
    """The rows of a file. Every pass reads the file afresh.

    `found` gives the file's header for each key that it has. `skipped` counts, by reason, the rows that the
    latest pass left out.
    """

    def __init__(self, request: Request, layout: Layout) -> None:
        self.path = request.path
        self.found = layout.found
        self.skipped: Counter[str] = Counter()
        sample = [cells for _, cells in islice(layout.records(Counter()), SAMPLE_ROWS)]
        if not sample:
            raise UserError(f"{self.path} is empty: it has no rows of data.")
        self._origin = Origin(
            self.path,
            layout,
            headers={key: self.found.get(key, key) for key in request.columns},
            decimal_marks={
                key: decimal_marks(cell for cells in sample if isinstance(cell := cells.get(key), str))
                for key in request.columns
            },
        )

    def __iter__(self) -> Iterator[Row]:
        self.skipped = Counter()
        return (Row(self._origin, place, cells) for place, cells in self._origin.layout.records(self.skipped))


def open_table(path: str | Path, columns: Mapping[str, Column], *, headerless: bool = False) -> Table:
    """Open a CSV, TSV, JSON, JSON Lines, Parquet or text file, which may be gzipped or zipped.

    With `headerless`, a file with no header is accepted too, and its fields are taken in the order of
    `columns`. With exactly one column, a plain-text file gives one row for each line that is not blank.
    """
    request = Request(existing_file(path), dict(columns), headerless)
    return Table(request, _layout(request))


def passed_over(name: str, skipped: Counter[str]) -> list[str]:
    """The note that reports the rows left out of a file, if there were any."""
    counts = ", ".join(f"{count:,} {reason}" for reason, count in (+skipped).items())
    return [f"Passed over in {name}: {counts}."] if counts else []


def _layout(request: Request) -> Layout:
    with open_content(request.path) as content:
        suffix, is_parquet = content.suffix, content.is_parquet
    if is_parquet:
        return parquet_layout(request)
    start = next((chunk for chunk in text_chunks(request.path) if chunk.strip()), None)
    if start is None:
        raise UserError(f"{request.path} is empty.")
    if suffix == ".parquet":
        raise UserError(f"{request.path} is not a Parquet file. Give it the ending of its format.")
    if suffix in PLAIN_SUFFIXES and len(request.columns) == 1:
        return plain_layout(request)
    if suffix in _JSON_SUFFIXES or _JSON_START.match(start):
        return json_layout(request, suffix)
    return delimited_layout(request, suffix)
