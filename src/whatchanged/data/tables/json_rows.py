"""JSON and JSON Lines, whose rows are objects, lists or bare strings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from whatchanged.data.tables.columns import fold, is_header, locate
from whatchanged.data.tables.json_shapes import Items, find_items
from whatchanged.data.tables.json_stream import Item
from whatchanged.data.tables.layout import BLANK_ROWS, SAMPLE_ROWS, Layout, Record, Request, all_blank
from whatchanged.errors import UserError


def json_layout(request: Request, suffix: str) -> Layout:
    items = find_items(request, suffix)
    sample = [value for _, value in islice(_filled(items, Counter()), SAMPLE_ROWS)]
    if not sample:
        raise UserError(f"{request.path} is empty: it has no rows of data.")
    if isinstance(sample[0], dict):
        names = [name for value in sample if isinstance(value, dict) for name in value]
        return _object_layout(request, items, names)
    return _list_layout(request, items, sample)


def _filled(items: Items, skipped: Counter[str]) -> Iterator[Item]:
    for place, value in items(skipped):
        if all_blank(value.values() if isinstance(value, dict) else _as_list(value)):
            skipped[BLANK_ROWS] += 1
        else:
            yield place, value


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _object_layout(request: Request, items: Items, names: Sequence[str]) -> Layout:
    headers = list({fold(name): name for name in reversed(names)}.values())[::-1]
    found = {key: headers[index] for key, index in locate(request.path, request.columns, headers).items()}
    # Writers leave out null fields, so one row may lack any key. It must not fall back to another name.
    columns = {
        key: replace(
            column,
            names=tuple(name for name in column.names if key not in found or fold(name) == fold(found[key])),
            required=False,
        )
        for key, column in request.columns.items()
    }

    @lru_cache(maxsize=256)
    def spellings(keys: tuple[str, ...]) -> dict[str, str]:
        return {key: keys[index] for key, index in locate(request.path, columns, keys).items()}

    def records(skipped: Counter[str]) -> Iterator[Record]:
        for place, value in _filled(items, skipped):
            if not isinstance(value, dict):
                raise UserError(f"{request.path}, {place}: this is not an object, as the first row is.")
            yield place, {key: value[name] for key, name in spellings(tuple(value)).items()}

    return Layout({key: name.strip() for key, name in found.items()}, records)


def _list_layout(request: Request, items: Items, sample: Sequence[object]) -> Layout:
    bare = not isinstance(sample[0], list)
    headers = [] if bare else [str(cell) for cell in _as_list(sample[0])]
    prose = bare and len(request.columns) == 1
    has_header = is_header(request.columns, headers) or not (request.headerless or prose)
    if has_header:
        positions = locate(request.path, request.columns, headers)
        found = {key: headers[index].strip() for key, index in positions.items()}
        least = most = len(headers)
    else:
        positions = {key: index for index, key in enumerate(request.columns)}
        found = request.numbered_headers(max(len(_as_list(value)) for value in sample))
        least, most = request.required_width, len(request.columns)
    expected = ", ".join(headers if has_header else request.columns)

    def records(skipped: Counter[str]) -> Iterator[Record]:
        for place, value in islice(_filled(items, skipped), int(has_header), None):
            cells = _as_list(value)
            if not least <= len(cells) <= most:
                count = f"{len(cells)} field{'' if len(cells) == 1 else 's'}"
                raise UserError(f"{request.path}, {place}: the row has {count}, but the columns are {expected}.")
            yield place, {key: cells[index] for key, index in positions.items() if index < len(cells)}

    return Layout(found, records, verbatim=prose)
