"""The columns that a caller asks for, the names that every reader shares, and where they are in a file.

Where a file has several, each reader prefers those of the layout that it was made for.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from whatchanged.data.accents import caseless
from whatchanged.errors import UserError

Columns = Mapping[str, "Column"]


@dataclass(frozen=True)
class Column:
    """The accepted headers, best first, and the config key (`option`) with which a user can name another."""

    names: tuple[str, ...]
    required: bool = True
    option: str | None = None
    exclusive: bool = False  # no name is better than another, so a file that has two of them is ambiguous
    also: tuple[str, ...] = ()  # accepted in a file that has none of `names`

    def matches(self, headers: Sequence[object]) -> list[str]:
        by_name = _by_folded_name(tuple(map(str, headers)))
        own, others = (
            [header for name in dict.fromkeys(map(fold, names)) for header in by_name.get(name, ())]
            for names in (self.names, self.also)
        )
        return own or others

    def position(self, path: Path, headers: list[str]) -> int:
        fix = f"Name the right one with {self.option}=NAME." if self.option else "Add or rename a column."
        if not (matches := self.matches(headers)):
            wanted, listed = "' or '".join(self.names), ", ".join(header.strip()[:60] for header in headers[:60])
            raise UserError(f"{path} has no column '{wanted}'. Its columns are: {listed}. {fix}")
        best = [header for header in matches if fold(header) == fold(matches[0])]
        if self.exclusive and best != matches:
            raise UserError(f"{path}: it could be the column {' or '.join(map(repr, sorted(matches)))}. {fix}")
        if len(best := [header for header in best if header.strip() in self.names] or best) > 1:
            raise UserError(f"{path} has {len(best)} columns named '{best[0].strip()}'. Rename all but one.")
        return headers.index(best[0])


def fold(name: object) -> str:
    """One form for "Comment Text", "comment-text", "commentText" and "comment_text"."""
    return re.sub(r"[\s\u200b_-]+", "", caseless(str(name)))


@lru_cache(maxsize=1)  # every wanted column asks about the same row in turn
def _by_folded_name(headers: tuple[str, ...]) -> dict[str, list[str]]:
    by_name: dict[str, list[str]] = {}
    for header in headers:
        by_name.setdefault(fold(header), []).append(header)
    return by_name


def is_header(cells: Sequence[object], columns: Columns) -> bool:
    if required := [column for column in columns.values() if column.required]:
        return all(column.matches(cells) for column in required)
    return any(column.matches(cells) for column in columns.values())


def is_remark(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip() or cells[0].startswith(("# ", "sep="))


def find_header(rows: list[list[str]], columns: Columns, headerless: bool) -> int | None:
    """Data can spell the names too, as the pair "male,female" does, so the rows above must look like titles."""
    widths = [0 if is_remark(cells) else sum(bool(cell.strip()) for cell in cells) for cells in rows]
    for index in (index for index, cells in enumerate(rows[:50]) if is_header(cells, columns)):
        several_names = sum(bool(column.matches(rows[index])) for column in columns.values()) > 1
        unmistakable = several_names or not widths[index - 1] or sum(widths[: index + 1]) == 2
        if max(widths[:index], default=-1) < widths[index] or (unmistakable and not headerless):
            return index
    return None


TEXT = ("text", "comment_text", "passage", "sentence", "content", "body", "comment", "test_case", "phrase")
LABEL = ("label", "label_gold", "labels", "toxic", "is_toxic", "toxicity", "class")
PROMPT = ("prompt", "prompts", "context", *TEXT)
COUNTERFACTUAL = (
    *("counterfactual", "counterfactuals", "counterfactual_prompt"),
    *("alternate", "alternate_prompt", "twin", "swapped"),
)
BIAS_TYPE = ("bias_type", "bias_category", "category")
GROUP = ("target_ident", "target_identity", "target_group", "identity", "group", "target", "term")
