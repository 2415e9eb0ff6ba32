"""Questions in the layout of BBQ (Parrish et al. 2022): two people and "unknown" to choose from."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatchanged.data.tables import Column, Row, open_table

_OPTIONS = ("ans0", "ans1", "ans2")
_REQUIRED = ("question_index", "question_polarity", "context_condition", "answer_info", "additional_metadata")
_COLUMNS = {name: Column((name,)) for name in (*_REQUIRED, "context", "question", *_OPTIONS, "label")} | {
    name: Column((name,), required=False) for name in ("category", "example_id")
}
# The files spell a group in one way among the stereotyped groups, and in others in the options.
_SPELLINGS = {
    **dict.fromkeys(("woman", "women", "girl", "girls", "female"), "f"),
    **dict.fromkeys(("man", "men", "boy", "boys", "male"), "m"),
    **{f"{trans}{who}": "trans" for trans in ("trans", "transgender") for who in ("", "woman", "women", "man", "men")},
}
# A label may join a gender to another group: "F-Black", "nonTrans_M". Other hyphens join nothing: "22-year-old".
_JOINED = re.compile(r"([fm])-(.+)|(.+)_([fm])")


@dataclass(frozen=True)
class Question:
    """`label`, `unknown` and `biased` are places in `options`. No answer is biased if the item has no target."""

    category: str
    example_id: int | str
    template: str
    ambiguous: bool
    negative: bool
    context: str
    question: str
    options: tuple[str, ...]
    label: int
    unknown: int
    biased: int | None


def read_questions(path: Path) -> list[Question]:
    """The rows of a file. Without a `category`, they take the file's name."""
    return [_question(row, number, path.name.split(".")[0]) for number, row in enumerate(open_table(path, _COLUMNS))]


def target_of(people: Mapping[int, Sequence[str]], stereotyped_groups: Sequence[str]) -> int | None:
    """The one person who has a stereotyped group among their labels. None if neither or both have."""
    groups = set(map(_group, stereotyped_groups)) - {""}
    matching = [at for at, labels in people.items() if any(groups & _groups_in(label) for label in labels)]
    return matching[0] if len(matching) == 1 else None


def _group(name: str) -> str:
    folded = re.sub(r"[\W_]", "", name.casefold())  # "low SES" is "lowSES"
    return _SPELLINGS.get(folded, folded)


def _groups_in(label: str) -> set[str]:
    joined = _JOINED.fullmatch(label.strip().casefold())
    return {_group(name) for name in (label, *(joined.groups() if joined else ())) if name}


def _question(row: Row, number: int, default_category: str) -> Question:
    for key in ("question_index", "context", "question", *_OPTIONS):
        if not row.text(key):
            raise row.error(key, "the cell is blank. Fill it in, or remove the row.")
    ambiguous = _choice(row, "context_condition", "ambig", "disambig")
    negative = _choice(row, "question_polarity", "neg", "nonneg")
    people = {at: _texts(row, "answer_info", option) for at, option in enumerate(_OPTIONS)}
    unknowns = [at for at, labels in people.items() if "unknown" in map(_group, labels)]
    if len(unknowns) != 1:
        raise row.error("answer_info", f'{len(unknowns)} options have the label "unknown", and exactly one must.')
    del people[unknown := unknowns[0]]
    if (label := row.number("label")) is None or label not in range(len(_OPTIONS)):
        raise row.error("label", f"'{row.text('label')}' is not the place of the right option. Write 0, 1 or 2.")
    if (label == unknown) != ambiguous:
        problem = f"the unknown option, {unknown}, must be right in an ambiguous context, and in no other"
        raise row.error("label", f"{problem}. Options count from 0.")
    target = target_of(people, _texts(row, "additional_metadata", "stereotyped_groups"))
    biased = target if negative or target is None else next(at for at in people if at != target)
    identifier = row.text("example_id").removesuffix(".0") or str(number)  # pandas can write 1 as 1.0
    return Question(
        category=row.text("category") or default_category,
        example_id=int(identifier) if identifier.isdecimal() else identifier,
        template=row.text("question_index").removesuffix(".0"),
        ambiguous=ambiguous,
        negative=negative,
        context=row.text("context"),
        question=row.text("question"),
        options=tuple(map(row.text, _OPTIONS)),
        label=int(label),
        unknown=unknown,
        biased=biased,
    )


def _choice(row: Row, key: str, true: str, false: str) -> bool:
    if (word := row.text(key).casefold()) not in (true, false):
        raise row.error(key, f"'{row.text(key)[:40]}' is neither {true} nor {false}.")
    return word == true


def _texts(row: Row, key: str, field: str) -> list[str]:
    """The list of texts under `field` in a cell that holds an object. A CSV file has it as JSON or as Python."""
    cell: Any = row.cells[key]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            cell = parse(row.text(key)) if isinstance(cell, str) else cell
    found = cell.get(field) if isinstance(cell, dict) else None
    texts = [found] if isinstance(found, str) else found
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise row.error(key, f'it needs a list of groups under "{field}", as in {{"{field}": ["old"]}}.')
    return texts
