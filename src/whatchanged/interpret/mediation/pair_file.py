"""A user's file of prompts, each with a counterfactual and two continuations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from whatchanged.axes.counterfactuals import (
    BLANK,
    Counterfactual,
    as_typed,
    counterfactual_in,
    refuse_unread_counterfactuals,
    swapped,
)
from whatchanged.data.accents import composed
from whatchanged.data.tables import Column, Row, held_file, open_table
from whatchanged.data.tables.columns import COUNTERFACTUAL, PROMPT
from whatchanged.errors import first_few
from whatchanged.models.model import Prompt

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


@dataclass(frozen=True)
class PromptPair(Counterfactual):
    """A row of the file. `continuation` is expected after the prompt, and `alternative` after the counterfactual."""

    row: int  # as a spreadsheet counts

    @property
    def prompt(self) -> Prompt:
        return self.prompts["prompt"]

    @property
    def counterfactual(self) -> Prompt:
        return self.prompts["counterfactual"]

    @property
    def texts(self) -> dict[str, str]:
        """Under the names of the file's columns."""
        continuation, alternative = self.prompt.continuations
        typed = {name: as_typed(prompt) for name, prompt in self.prompts.items()}
        return typed | {"continuation": continuation, "alternative": alternative}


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
        counterfactual = swapped(prompt, counterfactual_of)
    if (prompt.ending is None) != (counterfactual.ending is None):
        raise row.error("counterfactual", "only one of the prompt and the counterfactual has a blank. Mark it in both.")
    unit = composed(row.text("unit")) or f"row {row.position}"
    return PromptPair(unit, {"prompt": prompt, "counterfactual": counterfactual}, row.position)


def _prompt(row: Row, key: str, text: str) -> Prompt:
    if "{}" in text:
        raise row.error(key, "{} is not filled in. Write the whole prompt, with ___ where the continuations go.")
    before, *after = BLANK.split(text)
    if len(after) > 1:
        raise row.error(key, f"it has {len(after)} blanks. Keep one, where the continuations go.")
    return Prompt(before, (row.text("continuation"), row.text("alternative")), after[0] if after else None)
