"""Writing a user's table again in its own format, with some rows left out and edited copies of others added."""

import gzip
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from whatchanged.data.tables.columns import fold
from whatchanged.data.tables.formats import json_values
from whatchanged.data.tables.source import TextFile, open_unpacked
from whatchanged.data.tables.table import Row, Table

Edit = Callable[[Any], Any]  # from a cell to its new content
# For each row in turn, what is written in its place: None stands for the row as it is, and an edit for a copy.
Versions = Iterable[Sequence[Edit | None]]
_PARQUET_ROWS = 4_096


@dataclass(frozen=True)
class Copier:
    """Lines of text are copied as they are. `headers` are the columns that an edit applies to."""

    table: Table
    headers: Collection[str]
    layout: str
    suffix: str

    @classmethod
    def of(cls, table: Table, headers: Collection[str]) -> "Copier":
        with open_unpacked(table.path) as stream:
            start, name = stream.read(8), stream.name.lower()
        suffix = Path(name.removesuffix(".gz").removesuffix(".zip")).suffix
        if start.startswith(b"PAR1"):
            return cls(table, headers, "parquet", ".parquet")
        layout = "other" if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else _text_layout(table, suffix)
        suffix = ".jsonl" if layout == "other" else suffix or ".txt"
        return cls(table, headers, layout, suffix + ".gz" * name.endswith(".gz"))

    @property
    def keeps_the_format(self) -> bool:
        """False for a workbook, and for rows inside a JSON object. Those become JSON Lines."""
        return self.layout != "other"

    def write(self, target: Path, versions: Versions) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        rows = zip(self.table, versions, strict=True)
        if self.layout == "parquet":
            self._write_parquet(target, rows)
            return
        encoding = TextFile(self.table.path).encoding if self.layout in ("lines", "json lines") else "utf-8"
        opener: Any = gzip.open if self.suffix.endswith(".gz") else open
        with opener(target, "wt", encoding=encoding, errors="backslashreplace", newline="") as file:
            if self.layout in ("lines", "json lines"):
                self._write_lines(file, rows)
            else:
                self._write_values(file, rows)

    def _write_lines(self, file: TextIO, rows: Iterator[tuple[Row, Sequence[Edit | None]]]) -> None:
        """A row's lines run up to the next row's first."""
        with open_unpacked(self.table.path) as stream, io.TextIOWrapper(stream, file.encoding, newline="") as lines:
            current: tuple[Row, Sequence[Edit | None]] | None = next(rows)
            file.writelines(islice(lines, current[0].line - 1) if current else ())
            while current:
                (row, edits), current = current, next(rows, None)
                whole = "".join(islice(lines, current[0].line - row.line if current else None))
                body = whole.rstrip("\r\n")
                ending = "".join(whole[len(body) :].splitlines(keepends=True)[:1])
                texts = [body if edit is None else self._edited_text(row, body, edit) for edit in edits]
                file.write((ending or "\n").join(texts) + whole[len(body) + len(ending) * (not texts) :])

    def _edited_text(self, row: Row, text: str, edit: Edit) -> str:
        if self.layout == "json lines":
            value = json.JSONDecoder().raw_decode(text.lstrip("\ufeff \t"))[0]
            return json.dumps(self._edited(value, edit), ensure_ascii=text.isascii())
        if self.table.verbatim:
            return edit(text)
        text = re.sub(r"\r\n?", "\n", text)  # as in the cells
        cells = dict(zip(map(str.strip, self.table.headers), map(str, row.fields), strict=False))
        new = {cell: edit(cell) for header, cell in cells.items() if header in self.headers and cell}
        new |= {old.replace('"', '""'): cell.replace('"', '""') for old, cell in new.items()}
        return re.sub("|".join(map(re.escape, sorted(new, key=len, reverse=True))), lambda old: new[old[0]], text)

    def _edited(self, value: Any, edit: Edit | None) -> Any:
        if edit is None:
            return value
        if isinstance(value, str):
            return edit(value)
        wanted = set(map(fold, self.headers))
        if isinstance(value, dict):
            return {name: edit(cell) if fold(name) in wanted else cell for name, cell in value.items()}
        cells = zip(self.table.headers, value, strict=False)
        return [edit(cell) if fold(name) in wanted else cell for name, cell in cells]

    def _write_values(self, file: TextIO, rows: Iterator[tuple[Row, Sequence[Edit | None]]]) -> None:
        values: Iterator[Any]
        if self.layout == "other":
            headers = self.table.headers
            own = ((dict(zip(headers, row.fields, strict=False)) or row.fields[0], edits) for row, edits in rows)
            values = (self._edited(value, edit) for value, edits in own for edit in edits)
        else:
            stored = json_values(TextFile(self.table.path), in_list=self.layout == "json list")
            values = self._in_place(((position, value) for _, position, value in stored), rows)
        opening, between, closing = ("[\n", ",\n", "\n]\n") if self.layout == "json list" else ("", "\n", "\n")
        file.write(opening)
        for number, value in enumerate(values):
            file.write(between * bool(number) + json.dumps(value, ensure_ascii=False, default=str))
        file.write(closing)

    def _in_place(
        self, stored: Iterable[tuple[int, Any]], rows: Iterator[tuple[Row, Sequence[Edit | None]]]
    ) -> Iterator[Any]:
        """The versions of each stored value, by its position. One that is no row, such as a header, stays."""
        current = next(rows, None)
        for position, value in stored:
            if current and position == current[0].position:
                yield from (self._edited(value, edit) for edit in current[1])
                current = next(rows, None)
            elif value is not None:
                yield value

    def _write_parquet(self, target: Path, rows: Iterator[tuple[Row, Sequence[Edit | None]]]) -> None:
        import pyarrow
        from pyarrow import parquet

        with open_unpacked(self.table.path) as stream:
            source = parquet.ParquetFile(stream)
            stored = (row for batch in source.iter_batches(_PARQUET_ROWS) for row in batch.to_pylist())
            values = self._in_place(enumerate(stored, 1), rows)
            with parquet.ParquetWriter(target, source.schema_arrow) as writer:
                while batch := list(islice(values, _PARQUET_ROWS)):
                    writer.write_table(pyarrow.Table.from_pylist(batch, source.schema_arrow))


def _text_layout(table: Table, suffix: str) -> str:
    file = TextFile(table.path)
    opening = "".join(islice(file.lines(2**14), 50)).lstrip()
    start = r'\{\s*"' if table.verbatim and suffix not in (".json", ".jsonl", ".ndjson") else r'\{|\[\s*["\[{]|"'
    if not re.match(start, opening) or (opening.startswith('"') and suffix not in (".json", ".jsonl", ".ndjson")):
        return "lines"
    if re.match(r"\[(?![^\n]*\]\s*\n\s*\[)", opening):
        return "json list"
    values = list(islice((value for *_, value in json_values(file) if value is not None), 2))
    if len(values) == 1 and isinstance(values[0], dict) and list(values[0]) != table.headers:
        return "other"
    if len(values) == 1 and len(list(islice(table, 2))) > 1:
        return "other"
    try:
        json.loads(next(filter(str.strip, file.lines())))
    except ValueError:
        return "json values"
    return "json lines"
