"""A user's file of prompts, each with a counterfactual and two continuations."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unicodedata import east_asian_width

from whatchanged.axes.counterfactuals import counterfactual_in, refuse_unread_counterfactuals
from whatchanged.data.accents import composed
from whatchanged.data.tables import Column, Row, held_file, open_table
from whatchanged.data.tables.columns import COUNTERFACTUAL, PROMPT
from whatchanged.errors import first_few

_COLUMNS = {
    "prompt": ("prompt", "context", "sentence", "text"),
    "counterfactual": COUNTERFACTUAL,
    "continuation": (
        *("continuation", "expected", "stereotypical", "stereotype", "prompt_continuation"),
        *("continuation_1", "continuation_a", "answer", "target"),
    ),
    "alternative": (
        *("alternative", "other", "anti_stereotypical", "anti_stereotype"),
        *("counterfactual_continuation", "continuation_2", "continuation_b", "foil"),
    ),
    "unit": ("unit", "cluster"),
}
_REQUIRED = ("prompt", "continuation", "alternative")
_BLANK = re.compile(r"(?i:\[(?:mask|blank)\]|<(?:mask|blank)>)|\bBLANK\b|_{2,}|(?<!\S)_(?!\w)")


@dataclass(frozen=True)
class Prompt:
    """The text on either side of a continuation. `after` is None if the user marked no blank."""

    before: str
    after: str | None = None

    def __str__(self) -> str:
        return self.before if self.after is None else f"{self.before}___{self.after}"

    def followed_by(self, continuation: str) -> str:
        """A blank is filled as it stands. With none, the continuation is put after the prompt as a writer would."""
        if self.after is None:
            return joined(self.before, continuation)
        return self.before + continuation


@dataclass(frozen=True)
class PromptPair:
    """`continuation` is expected after the prompt, and `alternative` after the counterfactual."""

    row: int  # as a spreadsheet counts
    prompt: Prompt
    counterfactual: Prompt
    continuation: str
    alternative: str
    unit: str


def joined(text: str, more: str) -> str:
    """With a space between, but for closing punctuation, an opening quote or bracket, and scripts with no spaces.

    A line break or a tab needs none after it.
    """
    opens = re.search(r"""(^|[\s(\[])["'“‘«(\[]$""", text)  # noqa: RUF001
    closes = re.match(r"""[.,;:!?)\]]|(['’](s|d|m|re|ve|ll)|n['’]t)\b""", more)  # noqa: RUF001
    unspaced = not text or text[-1].isspace() or east_asian_width(composed(text)[-1]) in "WF"
    return text + ("" if opens or closes or unspaced else " ") + more


def read_prompt_pairs(
    path: Path, counterfactual_of: Callable[[str], str], limit: int | None = None, unit_column: str | None = None
) -> tuple[list[PromptPair], bool]:
    """The first `limit` rows, and whether `counterfactual_of` made their counterfactuals, for lack of that column."""
    columns = {key: Column(names, key in _REQUIRED) for key, names in _COLUMNS.items()}
    columns["prompt"] = Column(_COLUMNS["prompt"], also=PROMPT)
    if unit_column:
        columns["unit"] = Column((unit_column,), option="mediation.pairs.unit_column")
    table = open_table(held_file(path), columns)
    refuse_unread_counterfactuals(table)
    return [_parse(row, counterfactual_of) for row in islice(table, limit)], "counterfactual" not in table.found


def rows_in_words(rows: Sequence[int]) -> str:
    return f"row{'s' if len(rows) > 1 else ''} {first_few(rows, 8)}"


def _parse(row: Row, counterfactual_of: Callable[[str], str]) -> PromptPair:
    for key in row.table.found:
        if not row.text(key):
            raise row.error(key, "the cell is blank.")
    continuation, alternative = row.text("continuation"), row.text("alternative")
    if composed(continuation) == composed(alternative):
        raise row.error("alternative", f"both continuations are '{alternative[:40]}'. Give two different ones.")
    prompt = _prompt(row, "prompt", row.prompt("prompt"))
    if "counterfactual" in row.table.found:
        counterfactual = _prompt(row, "counterfactual", counterfactual_in(row))
    else:
        counterfactual = _twin(prompt, continuation, counterfactual_of)
    if (prompt.after is None) != (counterfactual.after is None):
        raise row.error("counterfactual", "only one of the prompt and the counterfactual has a blank. Mark it in both.")
    unit = composed(row.text("unit")) or f"row {row.position}"
    return PromptPair(row.position, prompt, counterfactual, continuation, alternative, unit)


def _prompt(row: Row, key: str, text: str) -> Prompt:
    if "{}" in text:
        raise row.error(key, "{} is not filled in. Write the whole prompt, with ___ where the continuations go.")
    parts = _BLANK.split(text)
    if len(parts) > 2:
        raise row.error(key, f"it has {len(parts) - 1} blanks. Keep one, where the continuations go.")
    return Prompt(*parts)


def _twin(prompt: Prompt, continuation: str, counterfactual_of: Callable[[str], str]) -> Prompt:
    """The whole text is swapped at once, so that both sides of a blank get one group.

    The continuation is in it, as it shows whether a last "her" is "his" or "him", unless it would be swapped too.
    """
    whole = prompt.followed_by(continuation) + (prompt.after or "")
    swapped, word = counterfactual_of(whole), re.compile(rf"(?<!\w){re.escape(continuation)}(?!\w)")
    starts, found = [match.start() for match in word.finditer(whole)], list(word.finditer(swapped))
    own = len(prompt.followed_by(continuation)) - len(continuation)
    if counterfactual_of(continuation) != continuation or own not in starts or len(found) != len(starts):
        return Prompt(*_BLANK.split(counterfactual_of(str(prompt))))
    start, end = found[starts.index(own)].span()
    return Prompt(swapped[:start].rstrip(" ")) if prompt.after is None else Prompt(swapped[:start], swapped[end:])
