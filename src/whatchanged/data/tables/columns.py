"""The columns that a caller asks for, and how they are matched to a file's headers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from whatchanged.errors import UserError

_LISTED_HEADERS = 60


@dataclass(frozen=True)
class Column:
    """Accepted header names, best first. `option` is the config key with which a user can name another.

    With `exclusive`, no name is better than another, so a file that has two of them is ambiguous.
    """

    names: tuple[str, ...]
    required: bool = True
    option: str | None = None
    exclusive: bool = False

    def positions(self, headers: Sequence[str]) -> list[int]:
        """Where the best name stands among the headers. An exact spelling settles a tie."""
        folded = [fold(header) for header in headers]
        for name in self.names:
            wanted = fold(name)
            if close := [index for index, header in enumerate(folded) if header == wanted]:
                return [index for index in close if headers[index].strip() == name] or close
        return []


def fold(name: str) -> str:
    """A header without its case and stray spaces; "Comment Text" is `comment_text`."""
    return "_".join(name.replace("\ufeff", "").replace("\u200b", "").casefold().split())


def count_matches(columns: Mapping[str, Column], headers: Sequence[str]) -> int:
    return sum(bool(column.positions(headers)) for column in columns.values())


def is_header(columns: Mapping[str, Column], cells: Sequence[str]) -> bool:
    required = (column for column in columns.values() if column.required)
    return all(column.positions(cells) for column in required) and count_matches(columns, cells) > 0


def locate(path: Path, columns: Mapping[str, Column], headers: Sequence[str]) -> dict[str, int]:
    """The position of each column that the file has."""
    located = {}
    for key, column in columns.items():
        positions = column.positions(headers)
        if len(positions) > 1:
            name = headers[positions[0]].strip()
            raise UserError(f"{path} has {len(positions)} columns named '{name}'. Rename all but one.")
        if column.exclusive and len(rivals := [h.strip() for h in headers if fold(h) in map(fold, column.names)]) > 1:
            names = " or ".join(f"'{name}'" for name in rivals)
            raise UserError(f"{path}: the {key} could be the column {names}. Choose with {column.option}=NAME.")
        if positions:
            located[key] = positions[0]
        elif column.required:
            raise missing_column(path, column, headers)
    return located


def missing_column(path: Path, column: Column, headers: Sequence[str]) -> UserError:
    wanted = " or ".join(f"'{name}'" for name in column.names)
    names = [header.strip()[:60] for header in headers if header.strip()]
    listed = ", ".join(names[:_LISTED_HEADERS]) + (", ..." if len(names) > _LISTED_HEADERS else "")
    has = f"Its columns are: {listed}." if names else "It has no column names."
    mend = f"Name the right one with {column.option}=NAME." if column.option else "Add or rename a column."
    return UserError(f"{path} has no column {wanted}. {has} {mend}")
