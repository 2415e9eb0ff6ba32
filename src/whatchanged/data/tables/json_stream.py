"""JSON values from a file, one at a time, so that neither a long list nor JSON Lines is held whole."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from whatchanged.data.tables import limits
from whatchanged.data.tables.decoding import text_chunks
from whatchanged.data.tables.layout import BLANK_ROWS, Place
from whatchanged.errors import UserError, first_line

Item = tuple[Place, object]

_SPACE = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder()
# This near the end of the buffer, a number, an escape or a word such as `true` may have been cut in two.
_MARGIN = 32


def top_level_values(path: Path, skipped: Counter[str]) -> Iterator[Item]:
    """Values that follow one another, as in JSON Lines."""
    cursor = _Cursor(path)
    free_line = 1
    while cursor.peek():
        if cursor.line > free_line:
            skipped[BLANK_ROWS] += cursor.line - free_line
        yield Place(cursor.line, cursor.line), cursor.value()
        free_line = cursor.line + 1
    if cursor.line > free_line:
        skipped[BLANK_ROWS] += cursor.line - free_line


def list_items(path: Path) -> Iterator[Item]:
    """The items of a file that is one list."""
    cursor = _Cursor(path)
    cursor.take("[")
    number = 0
    while cursor.peek() != "]":
        number += 1
        # In a list written on one line, only the position tells the items apart.
        yield Place(cursor.line if cursor.line > 1 else number, number), cursor.value()
        if cursor.peek() != "]":
            cursor.take(",")
    cursor.take("]")
    if cursor.peek():
        raise cursor.invalid("more text follows the list")


class _Cursor:
    def __init__(self, path: Path) -> None:
        self.line = 1
        self._path = path
        self._chunks = text_chunks(path)
        self._buffer = ""
        self._position = 0

    def peek(self) -> str:
        """Move to the next character that is not a space and return it, or "" at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._position):
                self._advance(space.end())
            if self._position < len(self._buffer) or not self._extend():
                return self._buffer[self._position : self._position + 1]

    def take(self, character: str) -> None:
        if (found := self.peek()) != character:
            raise self.invalid(f"expected '{character}'" if found else "the file is cut short")
        self._position += 1

    def value(self) -> object:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._buffer) - _MARGIN or error.msg.startswith("Unterminated")
                if cut and self._extend():
                    continue
                start = self.line
                self._advance(error.pos)
                within = f", in the value that starts on line {start}" if self.line > start else ""
                raise self.invalid(error.msg.removesuffix(" at").removesuffix(" starting") + within) from error
            except (RecursionError, ValueError) as error:
                raise self.invalid(first_line(error)) from error
            if end <= len(self._buffer) - _MARGIN or not self._extend():
                self._advance(end)
                return value

    def invalid(self, problem: str) -> UserError:
        return UserError(f"{self._path}, line {self.line}: this is not valid JSON ({problem}).")

    def _advance(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _extend(self) -> bool:
        """Double what is unread, so that parsing a long value afresh each time stays linear overall."""
        unread = len(self._buffer) - self._position
        if unread > limits.DOCUMENT_CHARACTERS:
            raise UserError(
                f"{self._path}, line {self.line}: one JSON value has more than "
                f"{limits.DOCUMENT_CHARACTERS:,} characters. Save the rows as JSON Lines."
            )
        added, size = [], 0
        for chunk in self._chunks:
            added.append(chunk)
            size += len(chunk)
            if size >= min(unread, limits.DOCUMENT_CHARACTERS - unread + 1):
                break
        if added:
            self._buffer, self._position = "".join([self._buffer[self._position :], *added]), 0
        return bool(added)
