"""The records of each format: a line number, a row number and the cells. Row 0, if there is one, is the header."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from whatchanged.data.tables.columns import Columns, find_header, fold, is_header, is_remark
from whatchanged.data.tables.source import LIMITS, TextFile, open_unpacked, require_within
from whatchanged.errors import UserError


def choose_reader(
    path: Path, columns: Columns, headerless: bool, part: str, whole_rows: bool
) -> Callable[[], Iterator[tuple]]:
    with open_unpacked(path) as stream:
        start, suffix = stream.read(32), Path(stream.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix
    if start.startswith((b"%PDF-", b"version https://git-lfs")):
        raise UserError(f"{path} is a PDF or a Git LFS pointer. Save its text as .txt, or run `git lfs pull`.")
    if start.startswith(b"PAR1\x15") or suffix == ".parquet":
        return lambda: _parquet_records(path, None if whole_rows else columns)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return lambda: _workbook_records(path, columns)
    file, plain = TextFile(path), suffix in ("", ".txt", ".text", ".md", ".raw", ".tokens")
    opening, prose = "".join(islice(file.lines(2**14), 50)).lstrip(), plain and len(columns) == 1
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\{\s*"' if prose else r'\{\s*"|\[\s*["\[{]', opening):
        in_list = bool(re.match(r"\[(?![^\n]*\]\s*\n\s*\[)", opening))  # one list, and not a list on each line
        return lambda: _json_records(file, in_list, columns, part if headerless else None)
    csv.field_size_limit(max(csv.field_size_limit(), LIMITS["line"]))
    top = list(islice(file.lines(LIMITS["header"]), 50))
    separator, titles, names = _split_header(top, columns, headerless, "\t" if suffix == ".tsv" else ",")
    if prose and (len(names) < 2 or f"{separator} " in top[titles]):  # "mind, body, soul" is no header
        return lambda: _numbered(line.removesuffix("\n") for line in file.lines())
    if plain and headerless and not separator:  # if only one field is required, it may be a phrase
        gap = r"(?<!^#)\s+" if sum(column.required for column in columns.values()) > 1 else r"\s+(?=[-+.\d])"
        return lambda: _numbered(re.split(gap, line.strip()) for line in file.lines())
    return lambda: _delimited_records(file, separator or ",", titles, len(names) or len(columns))


def _numbered(rows: Iterable[Any], first: int = 1) -> Iterator[tuple]:
    return ((number, number, row) for number, row in enumerate(rows, first))


def _split_header(top: list[str], columns: Columns, headerless: bool, usual: str) -> tuple[str, int, list[str]]:
    """The separator that splits a line into the wanted names, the index of that line, and its names."""
    headers, uses = [], {"": 0}
    for mark in "\t;,|":
        grid = [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in top]
        uses[mark] = sum(len(cells) > 1 and not is_remark(cells) for cells in grid)
        if (index := find_header(grid, columns, headerless)) is not None:
            headers.append((mark, index, grid[index]))
    no_header = max(uses, key=uses.__getitem__), 0, list[str]()  # the separator that most lines have, or ""
    return min(headers, key=lambda header: (header[1], -len(header[2]), header[0] != usual), default=no_header)


def _delimited_records(file: TextFile, separator: str, titles: int, width: int) -> Iterator[tuple]:
    lines, line, position = file.lines(), titles + 1, titles + 1
    yield from _numbered([title.strip(f'"\n{separator}')] for title in islice(lines, titles))
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and _quotes_are_text(file, titles, width) else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            yield line, position, cells
            line, position = titles + reader.line_num + 1, position + 1
    except csv.Error as error:
        problem = f'a quote is not closed, or text follows it ({error}). Quote the whole field, with "" for " inside'
        raise UserError(f"{file.path}, row {position}: on line {line}, {problem}.") from error


def _quotes_are_text(file: TextFile, titles: int, width: int) -> bool:
    """Spreadsheets quote the cells of a TSV file, and never leave a stray quote. Most other programs quote nothing."""
    stray, quoted = 0, False
    for number, line in islice(enumerate(file.lines(), 1), titles, None):
        quoted = quoted or '""' in line or (number == titles + 1 and line.startswith('"'))
        if '"' in re.sub(r'(?<![^\t])"([^"\t]|"")*+"(?![^\t\n])', "", line):  # outside the cells that are quoted whole
            if (within_a_cell := re.search(r'[^"\t\n]"[^"\t\n]', line)) or line.count("\t") + 1 != width:
                return bool(within_a_cell)  # otherwise, a quoted cell holds a tab or a line break
            stray = stray or number
    if stray and (quoted if width > 1 else not quoted):  # with one column, a quoted line break looks like a stray quote
        raise UserError(f"{file.path}, line {stray}: a quote is not closed. Is it one row or several? Save as CSV.")
    return bool(stray) and not quoted


def json_values(file: TextFile, in_list: bool = False) -> Iterator[tuple]:
    """The values that follow one another in a file, or the items of its one list. Neither is held whole."""
    text, line, count, failed_at, problem, decoder = "", 1, 0, 0, "", json.JSONDecoder()
    for piece in chain(file.lines(2**16), [""]):
        text += piece
        while not piece or len(text) > 2 * failed_at:  # waiting for twice the text keeps a long value linear in time
            start = len(text) - len(text.lstrip(", \t\n").removeprefix("[" if in_list and not count else "").lstrip())
            try:
                value, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                failed_at, reason = len(text), getattr(error, "msg", "too deeply nested, or too long a number")
                problem = f"line {line + getattr(error, 'lineno', 1) - 1}: this is not valid JSON ({reason})"
                break
            first, count = line + text.count("\n", 0, start), count + 1
            yield from _numbered([] if in_list else [None] * (first - line - (count > 1)))  # blank lines
            yield (first if first > 1 else count), (count if in_list else first), value
            text, line, failed_at = text[end:], line + text.count("\n", 0, end), 0
        require_within("document", len(text), f"{file.path}, {problem}, or one value")
    if text[start:].strip() != ("]" if in_list else ""):
        raise UserError(f"{file.path}, {problem}. Correct it, or copy the file again if it is cut short.")


def _json_records(file: TextFile, in_list: bool, columns: Columns, part: str | None) -> Iterator[tuple]:
    values = list(islice(filter(None, (value for *_, value in json_values(file, in_list))), 2))
    one_object = not in_list and len(values) == 1 and isinstance(values[0], dict)
    rows = _rows_within(file.path, values[0], columns, part) if one_object else None
    sample, records = (_numbered(rows) if rows else json_values(file, in_list) for _ in range(2))
    names = list({name: None for *_, row in islice(sample, 10_000) if isinstance(row, dict) for name in row})
    alike: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        alike.setdefault(fold(name), []).append(at)
    places = {name: alike[fold(name)] for name in names}
    yield from _numbered([names] if names else [], 0)
    for line, position, row in records:
        if isinstance(row, dict):  # only its own keys are visited, as each row may have other ones
            cells = [None] * len(names)
            for name, cell in row.items():
                for at in places[name] if name in places else alike.get(fold(name), []):
                    cells[at] = row.get(names[at], cell)
            row = cells
        yield line, position, row


def _rows_within(path: Path, document: dict[str, Any], columns: Columns, part: str | None) -> Any:
    """The rows of a file that is one object, or None if that object is itself the only row."""
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    objects = {name: value for name, value in document.items() if isinstance(value, dict)}
    by_column = {name: dict(enumerate(cells)) for name, cells in lists.items()} or objects
    if is_header(list(by_column), columns):  # a list for each column, or pandas' orient="columns"
        if len(set(map(len, by_column.values()))) > 1:
            raise UserError(f"{path} has columns of different lengths: {', '.join(by_column)}.")
        return [{name: cells.get(at) for name, cells in by_column.items()} for at in next(iter(by_column.values()))]
    if {"columns", "data"} <= lists.keys():  # pandas' orient="split"
        return [lists["columns"], *lists["data"]]
    if is_header(list(document), columns):
        return None
    if not lists:  # pandas' orient="index", or pairs as {"he": "she"}
        return list(objects.values()) or (None if part is None else list(map(list, document.items())))
    tables = {name: rows for name, rows in lists.items() if rows and isinstance(rows[0], dict | list)}
    return lists[part] if part in lists else _only_table(path, tables or lists)


def _only_table(path: Path, tables: dict[str, list[Any]]) -> list[Any]:
    if len(tables) > 1:
        raise UserError(f"{path} holds several lists or sheets ({', '.join(tables)}). Save one by itself.")
    return next(iter(tables.values()), [])


def _workbook_records(path: Path, columns: Columns) -> Iterator[tuple]:
    from python_calamine import CalamineError, CalamineWorkbook

    with open_unpacked(path, CalamineError) as stream, CalamineWorkbook.from_filelike(stream) as book:
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    fitting = {name: rows for name, rows in sheets.items() if any(is_header(row, columns) for row in rows[:50])}
    for number, row in enumerate(
        _only_table(path, fitting or {name: rows for name, rows in sheets.items() if rows}), 1
    ):
        yield number, number, [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]


def _parquet_records(path: Path, columns: Columns | None) -> Iterator[tuple]:
    """Read a Parquet file's `columns`, and leave its other cells blank."""
    from pyarrow import ArrowException, parquet

    with open_unpacked(path, ArrowException) as stream:
        # Small reads of several columns go back and forth, and each step back in an archive unpacks it again.
        file = parquet.ParquetFile(stream, buffer_size=2**20 if hasattr(stream, "raw") else 0, pre_buffer=False)
        names = file.schema_arrow.names
        wanted = columns and sorted({name for column in columns.values() for name in column.matches(names)})
        rows = (row for batch in file.iter_batches(512, columns=wanted, use_threads=False) for row in batch.to_pylist())
        yield from _numbered(chain([names], (list(map(row.get, names)) for row in rows)), 0)
