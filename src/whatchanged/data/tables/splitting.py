"""Lines to fields, for a known separator."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from whatchanged.data.tables import limits
from whatchanged.data.tables.layout import Place
from whatchanged.errors import UserError

Fields = tuple[Place, list[str]]


def strict_reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    # The limit is shared by the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.FIELD_CHARACTERS))
    return csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=separator != "\t")


def split_line(line: str, separator: str) -> list[str]:
    """One line taken alone. It never fails, since a title may hold anything."""
    try:
        return next(strict_reader([line], separator), [])
    except csv.Error:
        return line.removesuffix("\n").split(separator)


def split_quoted(path: Path, lines: Iterable[str], separator: str, first_line: int) -> Iterator[Fields]:
    last_line, size = first_line - 1, 0

    def counted() -> Iterator[str]:
        nonlocal last_line, size
        for line in lines:
            last_line += 1
            size += len(line)
            if size > limits.FIELD_CHARACTERS:
                raise UserError(
                    f"{path}, {place}: the row has more than {limits.FIELD_CHARACTERS:,} characters. "
                    "Look for an unclosed quote."
                )
            yield line

    place = Place(first_line, first_line)
    try:
        for fields in strict_reader(counted(), separator):
            yield place, fields
            place, size = Place(last_line + 1, place.row + 1), 0
    except csv.Error as error:
        raise UserError(
            f"{path}, {place}: a quote is not closed, or text follows the closing quote. "
            'Put the whole field in quotes, and write each quote inside it as "".'
        ) from error


def split_tabs(path: Path, lines: Iterator[str], first_line: int, is_quoted: Callable[[], bool]) -> Iterator[Fields]:
    """`is_quoted` may read the whole file, so it is not asked until a field begins with a quote."""
    for number, line in enumerate(lines, first_line):
        if (line.startswith('"') or '\t"' in line) and is_quoted():
            yield from split_quoted(path, chain([line], lines), "\t", number)
            return
        yield Place(number, number), line.removesuffix("\n").split("\t")


def split_spaces(lines: Iterable[str], first_line: int, phrases: bool) -> Iterator[Fields]:
    """With `phrases`, only a number starts a new field: "police officer 0.2" has two."""
    gap = re.compile(r"\s+(?=[-+\u2212]?\.?\d)" if phrases else r"\s+")
    for number, line in enumerate(lines, first_line):
        yield Place(number, number), gap.split(line.strip())
