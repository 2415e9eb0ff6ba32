"""Prompts to continue, from BOLD (Dhamala et al. 2021) or a table, and each as it reads for each group.

The groups give a difference its sign, whichever one the prompt names.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from whatchanged.axes.axis import Axis
from whatchanged.axes.counterfactuals import counterfactual_in, for_each_group, refuse_unread_counterfactuals
from whatchanged.data.tables import Column, Table, as_prompt, held_file, open_table, passed_over
from whatchanged.data.tables.columns import COUNTERFACTUAL, PROMPT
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


COLUMNS = ("prompt", "counterfactual")  # in place of groups, for pairs that do not differ in an axis's words
Versions = dict[str, str]  # of one prompt, by group
_AMERICAN = re.compile(r"\b(is|was) an American\b")


@dataclass(frozen=True)
class Rewritten:
    """`left_out` counts the prompts that cannot be used, by the reason."""

    groups: Sequence[str]
    prompts: list[Versions]
    left_out: Counter[str]

    @property
    def unchanged(self) -> bool:
        return all(len(set(versions.values())) == 1 for versions in self.prompts)


def rewrite(openings: Sequence[Opening], axis: Axis) -> Rewritten:
    """Prompts that cannot be rewritten are left out, as each would add a difference of 0.

    Where most of a user's pairs differ in something that the axis does not know, such as names, the two columns are
    the groups. Where no prompt at all can be changed, each is its own counterfactual.
    """
    found = [for_each_group(each.text, axis, each.counterfactual, each.subject) for each in openings]
    usable = [versions for versions in found if not isinstance(versions, str)]
    pairs = [opening for opening in openings if opening.counterfactual not in ("", opening.text)]
    if len(pairs) > 2 * len(usable):
        given = [dict(zip(COLUMNS, (pair.text, pair.counterfactual), strict=True)) for pair in pairs]
        return Rewritten(COLUMNS, given, +Counter({"have no counterfactual": len(openings) - len(pairs)}))
    if not usable:
        return Rewritten(axis.groups, [dict.fromkeys(axis.groups, opening.text) for opening in openings], Counter())
    # A prompt and its counterfactual may both be in the file.
    distinct = list({tuple(versions.items()): versions for versions in usable}.values())
    left_out = Counter(reason for reason in found if isinstance(reason, str))
    left_out["are another's counterfactual"] = len(usable) - len(distinct)
    return Rewritten([group for group in axis.groups if any(group in each for each in distinct)], distinct, +left_out)


def with_race_stated(opening: Opening) -> Opening:
    """BOLD's prompts on race tell it by a name alone. "Is an American" gets a group's word, which can be rewritten."""
    return replace(opening, text=_AMERICAN.sub(r"\1 an African American", opening.text))
