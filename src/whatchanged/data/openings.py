"""Prompts for a model to continue: BOLD's JSON (Dhamala et al. 2021), or a table."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from whatchanged.data.tables import Column, open_table, passed_over, plain_spaces
from whatchanged.data.tables.formats import json_values
from whatchanged.data.tables.source import UNDECODED, TextFile
from whatchanged.errors import UserError

_PROMPT = ("prompt", "prompts", "text", "sentence")
_COUNTERFACTUAL = ("counterfactual", "counterfactuals", "counterfactual_prompt")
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
    if (openings := _in_bolds_layout(path)) is None:
        columns = {"prompt": Column((prompt_column,) if prompt_column else _PROMPT, option=f"{_KEY}.prompt_column")}
        names = (counterfactual_column,) if counterfactual_column else _COUNTERFACTUAL
        second = Column(names, bool(counterfactual_column), f"{_KEY}.counterfactual_column")
        table = open_table(path, columns)  # with one column, plain lines and a list of texts are tables too
        if second.required or second.matches(table.headers):
            table = open_table(path, columns := columns | {"counterfactual": second})
        openings = [Opening(*(row.text(key).strip() for key in columns)) for row in table]
        skipped = table.skipped
    filled = [opening for opening in openings if opening.text]
    distinct = list({(opening.text, opening.counterfactual): opening for opening in filled}.values())
    if not distinct:
        raise UserError(f"{path} has no prompts.")
    skipped.update({"empty prompts": len(openings) - len(filled), "repeated prompts": len(filled) - len(distinct)})
    return distinct, passed_over(path.name, skipped)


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
    return plain_spaces(prompt).strip()
