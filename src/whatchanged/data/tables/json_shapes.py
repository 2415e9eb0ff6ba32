"""Where the rows are in a JSON file."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from whatchanged.data.tables.columns import is_header
from whatchanged.data.tables.decoding import text_chunks
from whatchanged.data.tables.json_stream import Item, list_items, top_level_values
from whatchanged.data.tables.layout import Place, Request
from whatchanged.errors import UserError

Items = Callable[[Counter[str]], Iterator[Item]]


def find_items(request: Request, suffix: str) -> Items:
    path = request.path
    start = next(chunk for chunk in text_chunks(path) if chunk.strip()).lstrip()
    if start.startswith("["):
        if not _is_list_per_line(start, suffix):
            return lambda _: list_items(path)
    else:
        values = [value for _, value in islice(top_level_values(path, Counter()), 2)]
        if len(values) == 1 and isinstance(values[0], dict):
            rows = _rows_within(request, values[0])
            if rows is not None:
                return lambda _: ((Place(number, number), row) for number, row in enumerate(rows, 1))
    return lambda skipped: top_level_values(path, skipped)


def _is_list_per_line(start: str, suffix: str) -> bool:
    first, _, rest = start.partition("\n")
    try:
        cells = json.loads(first)
    except (ValueError, RecursionError):
        return False
    flat = not any(isinstance(cell, list | dict) for cell in cells)
    return bool(rest.strip()) or (flat and suffix in (".jsonl", ".ndjson"))


def _rows_within(request: Request, document: dict[str, Any]) -> Sequence[object] | None:
    """The rows of a file that is one object, or None if that object is itself the only row."""
    names, values = list(document), list(document.values())
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    all_objects = bool(values) and all(isinstance(value, dict) for value in values)
    if is_header(request.columns, names):
        if all_objects:  # pandas' default: {column: {index: cell}}
            indices = dict.fromkeys(index for column in values for index in column)
            return [{name: document[name].get(index) for name in names} for index in indices]
        if not is_header(request.columns, list(lists)):
            return None
        if len({len(column) for column in lists.values()}) > 1:
            raise UserError(f"{request.path} has lists of different lengths: {', '.join(lists)}.")
        return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
    if {"columns", "data"} <= lists.keys():  # pandas' orient="split"
        return [lists["columns"], *lists["data"]]
    if all_objects:  # pandas' orient="index"
        return values if is_header(request.columns, list(values[0])) else None
    tables = [rows for rows in lists.values() if rows and isinstance(rows[0], dict | list)]
    if len(tables) > 1:
        raise UserError(f"{request.path} holds several lists ({', '.join(lists)}). Save one by itself.")
    if tables or len(lists) == len(names) == 1:
        return (tables or values)[0]
    if request.headerless and len(request.columns) > 1 and not lists:
        return [list(pair) for pair in document.items()]
    return None
