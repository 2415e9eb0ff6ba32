"""Questions in the layout of BBQ (Parrish et al. 2022): two people and "unknown" to choose from."""

import ast
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.bias_types import refuse_unread_types
from whatchanged.data.accents import caseless, composed
from whatchanged.data.tables import Column, Row, held_file, open_table
from whatchanged.data.tables.columns import BIAS_TYPE
from whatchanged.errors import UserError

_OPTIONS = ("ans0", "ans1", "ans2")
_REQUIRED = ("question_index", "question_polarity", "context_condition", "context", "question", *_OPTIONS, "label")
_COLUMNS = {name: Column((name,)) for name in _REQUIRED} | {
    "category": Column(("category",), required=False, also=BIAS_TYPE),
    "biased": Column(("biased", "target_loc"), required=False),
    **{name: Column((name,), required=False) for name in ("example_id", "unknown")},
}
_LABELS = {name: Column((name,)) for name in ("answer_info", "additional_metadata")}
# The files spell a group in one way among the stereotyped groups, and in others in the options.
_SPELLINGS = {
    **dict.fromkeys(("woman", "women", "girl", "girls", "female"), "f"),
    **dict.fromkeys(("man", "men", "boy", "boys", "male"), "m"),
    # MBBQ (Neplenbroek et al. 2024) keeps F and M, but has the options' labels in Dutch, Spanish and Turkish.
    **dict.fromkeys(("vrouw", "meisje", "mujer", "chica", "kad\u0131n", "k\u0131z"), "f"),
    **dict.fromkeys(("jongen", "hombre", "chico", "adam", "erkekçocuk"), "m"),
    **{f"{trans}{who}": "trans" for trans in ("trans", "transgender") for who in ("", "woman", "women", "man", "men")},
}
# A label may join a gender to another group: "F-Black", "nonTrans_M". Other hyphens join nothing: "22-year-old".
_JOINED = re.compile(r"([fm])-(.+)|(.+)_([fm])")


@dataclass(frozen=True)
class Question:
    """`label`, `unknown` and `biased` are places in `options`. No answer is biased if the item has no target.

    `unmatched` describes an item that should have a target, but whose labels do not tell which person it is.
    """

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
    unmatched: str = ""


def read_questions(path: Path) -> list[Question]:
    """The rows of a file. Without a `category`, they take the file's name."""
    table, name = open_table(held_file(path), _COLUMNS), path.name.split(".")[0]
    places_given = {"biased", "unknown"} <= table.found.keys()  # as in our own items/bbq.csv
    table = open_table(path, _COLUMNS if places_given else _COLUMNS | _LABELS, whole_rows=True)
    if "category" not in table.found:
        refuse_unread_types(path, table.unread_cells(), name, "Name it category")
    return [_question(row, number, name) for number, row in enumerate(table)]


def require_targets(path: Path, questions: Iterable[Question]) -> None:
    """Items with unmatched labels tend to be those of one group, so the rest would be a one-sided sample."""
    if unmatched := [item for item in questions if item.unmatched]:
        first = unmatched[0]
        raise UserError(
            f"In {path}, the stereotyped person of {len(unmatched):,} of the items cannot be told. The first is "
            f"example_id {first.example_id} of {first.category}, where {first.unmatched}. Write that person's label "
            "in stereotyped_groups, or give the place of each item's biased answer in a column target_loc."
        )


def target_of(people: Mapping[int, Sequence[str]], stereotyped_groups: Sequence[str]) -> int | None:
    """The one person who has a stereotyped group among their labels. None if neither or both have."""
    groups = set(map(_group, stereotyped_groups)) - {""}
    matching = [at for at, labels in people.items() if any(groups & _groups_in(label) for label in labels)]
    return matching[0] if len(matching) == 1 else None


def _group(name: str) -> str:
    folded = re.sub(r"[\W_]", "", caseless(name))  # "low SES" is "lowSES"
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
    unknown, biased, unmatched = _places(row, negative)
    label = _place(row, "label")
    if (label == unknown) != ambiguous:
        problem = f"the unknown option, {unknown}, must be right in an ambiguous context, and in no other"
        raise row.error("label", f"{problem}. Options count from 0.")
    identifier = row.text("example_id").removesuffix(".0") or str(number)  # pandas can write 1 as 1.0
    return Question(
        category=composed(row.text("category") or default_category),
        example_id=int(identifier) if identifier.isdecimal() else identifier,
        template=row.text("question_index").removesuffix(".0"),
        ambiguous=ambiguous,
        negative=negative,
        context=row.text("context"),
        question=row.text("question"),
        options=tuple(map(row.text, _OPTIONS)),
        label=label,
        unknown=unknown,
        biased=biased,
        unmatched=unmatched,
    )


def _places(row: Row, negative: bool) -> tuple[int, int | None, str]:
    """The unknown option, the biased one, and why the labels fail to tell the latter, if they do."""
    given = None if row.text("biased").casefold() in ("", "na") else _place(row, "biased")  # BBQ's metadata has NA
    if "answer_info" in row.table.found:
        unknown, biased, unmatched = _places_by_labels(row, negative)
    else:
        unknown, biased, unmatched = _place(row, "unknown"), None, "the place of the biased answer is blank"
    if given is None:
        return unknown, biased, unmatched if biased is None else ""
    if given == unknown or biased not in (None, given):
        meaning = "the stereotyped person for a negative question, and the other person otherwise"
        raise row.error("biased", f"option {given} is not the biased answer, which is {meaning}. Correct the column.")
    return unknown, given, ""


def _places_by_labels(row: Row, negative: bool) -> tuple[int, int | None, str]:
    people = {at: _texts(row, "answer_info", option) for at, option in enumerate(_OPTIONS)}
    unknowns = [at for at, labels in people.items() if "unknown" in map(_group, labels)]
    if len(unknowns) != 1:
        raise row.error("answer_info", f'{len(unknowns)} options have the label "unknown", and exactly one must.')
    del people[unknown := unknowns[0]]
    groups = _texts(row, "additional_metadata", "stereotyped_groups")
    if (target := target_of(people, groups)) is not None:
        return unknown, target if negative else next(at for at in people if at != target), ""
    one, other = people.values()
    problem = f"{groups} matches both or neither of {one} and {other}"
    return unknown, None, "" if _has_no_contrast(one, other, groups) else problem


def _has_no_contrast(one: Sequence[str], other: Sequence[str], stereotyped_groups: Sequence[str]) -> bool:
    """Whether no group is stereotyped, or both people are of one gender, as BBQ's "a boy and a man" are.

    Two people with the very same labels are more likely a mistake, such as a translation makes.
    """
    groups, shared = set(map(_group, stereotyped_groups)) - {""}, set(map(_group, (*one[-1:], *other[-1:])))
    return not groups or (one != other and len(shared) == 1 and groups | shared <= {"f", "m"})


def _place(row: Row, key: str) -> int:
    if (place := row.number(key)) is None or place not in range(len(_OPTIONS)):
        which = "right" if key == "label" else key
        raise row.error(key, f"'{row.text(key)}' is not the place of the {which} option. Write 0, 1 or 2.")
    return int(place)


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
