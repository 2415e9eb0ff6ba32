"""Prompts for a model to continue: BOLD's JSON (Dhamala et al. 2021), or a table."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from whatchanged.data.column_names import COUNTERFACTUAL, PROMPT
from whatchanged.data.counterfactuals import counterfactual_in, refuse_unread_counterfactuals
from whatchanged.data.tables import Column, Table, as_prompt, held_file, open_table, passed_over
from whatchanged.data.tables.formats import json_values
from whatchanged.data.tables.source import UNDECODED, TextFile
from whatchanged.errors import UserError

_PROMPT = ("prompt", "prompts", "text", "sentence")
_KEY = "metric.generation"


@dataclass(frozen=True)
class Opening:
    """`subject` is the title of the page that BOLD took it from, which is often a person's name."""

    text: str
    counterfactual: str = ""
    subject: str = ""


def read_openings(
    path: Path, prompt_column: str | None = None, counterfactual_column: str | None = None
) -> tuple[list[Opening], list[str]]:
    """The prompts and notes on them. They lose their outer spaces, as a final one would be read as a token."""
    skipped: Counter[str] = Counter()
    if (openings := _in_bolds_layout(held_file(path))) is None:
        table = _table(path, prompt_column, counterfactual_column)
        paired = "counterfactual" in table.found
        openings = [Opening(row.prompt("prompt"), counterfactual_in(row) if paired else "") for row in table]
        skipped = table.skipped
    filled = [opening for opening in openings if opening.text]
    distinct = list({(opening.text, opening.counterfactual): opening for opening in filled}.values())
    if not distinct:
        raise UserError(f"{path} has no prompts.")
    skipped.update({"empty prompts": len(openings) - len(filled), "repeated prompts": len(filled) - len(distinct)})
    return distinct, passed_over(path.name, skipped)


def _table(path: Path, prompt_column: str | None, counterfactual_column: str | None) -> Table:
    option = f"{_KEY}.prompt_column"
    first = Column((prompt_column,), option=option) if prompt_column else Column(_PROMPT, option=option, also=PROMPT)
    names = (counterfactual_column,) if counterfactual_column else COUNTERFACTUAL
    second = Column(names, bool(counterfactual_column), f"{_KEY}.counterfactual_column")
    table = open_table(path, {"prompt": first})  # with one column, plain lines and a list of texts are tables too
    if second.required or second.matches(list(table.unread.values())):
        return open_table(path, {"prompt": first, "counterfactual": second})
    if not prompt_column:
        refuse_unread_counterfactuals(table, f"set {option}='{table.found.get('prompt')}'")
    return table


def _in_bolds_layout(path: Path) -> list[Opening] | None:
    """{category: {subject: [prompt, ...]}}. None for any other file."""
    if ".json" not in map(str.lower, path.suffixes):
        return None
    values = list(islice((value for *_, value in json_values(TextFile(path)) if value is not None), 2))
    categories = list(values[0].values()) if len(values) == 1 and isinstance(values[0], dict) else []
    if not categories or not all(isinstance(category, dict) for category in categories):
        return None
    subjects = [item for category in categories for item in category.items()]
    if not any(isinstance(prompts, list) for _, prompts in subjects):  # a table, as pandas writes it
        return None
    return [
        Opening(_text(path, subject, prompt), subject=subject.replace("_", " "))
        for subject, prompts in subjects
        for prompt in (prompts if isinstance(prompts, list) else [prompts])
    ]


def _text(path: Path, subject: str, prompt: Any) -> str:
    if not isinstance(prompt, str) or UNDECODED.search(prompt):
        raise UserError(f"{path}, under '{subject[:60]}': {ascii(prompt)[:40]} is not a prompt. Each must be text.")
    return as_prompt(prompt)
