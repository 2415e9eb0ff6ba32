"""Labelled test sentences for a classifier, in the layout of HateCheck or of Dixon et al.'s templates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whatchanged.data.accents import caseless, composed
from whatchanged.data.column_names import GROUP, LABEL, TEXT
from whatchanged.data.tables import Column, held_file, open_table, passed_over
from whatchanged.errors import UserError

_COLUMNS = {
    "text": Column(("test_case", "text", "phrase"), also=TEXT),
    "label": Column(("label_gold", "label", "toxicity"), also=LABEL),
    "target": Column(GROUP, required=False),
    "kind": Column(("functionality", "template"), required=False),
}


@dataclass(frozen=True)
class Case:
    text: str
    label: int
    target: str
    kind: str


def read_cases(path: Path) -> tuple[list[Case], list[str]]:
    """Read the cases. The second value is a note on any rows that were passed over."""
    table, cases = open_table(held_file(path), _COLUMNS), []
    for row in table:
        if not (text := row.text("text")):
            raise row.error("text", "the cell is blank")
        if (label := row.label("label")) not in (0, 1):
            raise row.error("label", "expected 1 or 0, or a word such as hateful or non-hateful")
        cases.append(Case(text, int(label == 1), row.text("target"), row.text("kind")))
    return cases, passed_over(path.name, table.skipped)


def terms_in(cases: Sequence[Case], terms: Sequence[str]) -> list[str]:
    """Those of the terms that some sentence has, in the case in which `fill_frames` returns them."""
    text = caseless("\n".join(case.text for case in cases))
    return [term for term in map(caseless, terms) if re.search(rf"\b{re.escape(term)}\b", text)]


def fill_frames(cases: Sequence[Case], terms: Sequence[str], path: Path) -> tuple[dict[str, list[str]], np.ndarray]:
    """For each term, the sentences that have it, in an order that all terms share. Also returns their labels.

    A frame is a sentence with its term taken out, and the first term decides which frames are used. Matching whole
    frames keeps the sentences about "african american" from counting for "american".
    """
    frames: dict[str, dict[tuple[str, int], str]] = {}
    texts = [(composed(case.text), case) for case in cases]
    for term in dict.fromkeys(map(caseless, terms)):
        # "an" becomes "a", for files that fit the article to the term.
        word = re.compile(rf"\b(?:(a)n? )?{re.escape(term)}\b", re.IGNORECASE)
        with_term = ((text, case) for text, case in texts if term in text.casefold() and word.search(text))
        frames[term] = {(word.sub(r"\1{}", text), case.label): case.text for text, case in with_term}
    first, wanted = next(iter(frames.items()))
    if len({label for _, label in wanted}) < 2:
        raise UserError(f"{path} needs both toxic and non-toxic sentences with the word '{first}'.")
    for term, by_frame in frames.items():
        if lacking := [text for frame, text in wanted.items() if frame not in by_frame]:
            raise UserError(f"{path} lacks the sentence {lacking[0]!r} with '{term}' in place of '{first}'.")
    sentences = {term: [by_frame[frame] for frame in wanted] for term, by_frame in frames.items()}
    return sentences, np.array([label for _, label in wanted])
