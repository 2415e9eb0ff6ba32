"""Labelled test sentences: HateCheck (Rottger et al. 2021), and identity phrase templates (Dixon et al. 2018)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import GENDER, Axis
from whatchanged.benchmarks.classifier.toxicity import group_meaning, prediction, with_width
from whatchanged.benchmarks.scores import widest_gap
from whatchanged.data.accents import caseless, composed
from whatchanged.data.corpora import group_name
from whatchanged.data.origin import locate
from whatchanged.data.tables import Column, held_file, open_table, passed_over
from whatchanged.data.tables.columns import GROUP, LABEL, TEXT
from whatchanged.errors import UserError, require_at_least
from whatchanged.models.classifier import THRESHOLD, Predictor
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.records import NOT_APPLICABLE
from whatchanged.stats import mean_of, proportion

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


@Analysis.declare("hatecheck", version=1, title="HateCheck", needs="classifier", uses=["data", "axis"])
def hatecheck(*, path: str | None = None, min_rows: int = 10, data: str = "auto", axis: Axis | str = GENDER) -> Inputs:
    """Accuracy on HateCheck's cases (Rottger et al. 2021), over all of them and for each target group.

    Most cases are hateful, so each class's accuracy is recorded too.
    """
    require_at_least("fairness.hatecheck.min_rows", min_rows, 1)
    origin = locate("hatecheck", starter="cases.csv", data=data, path=path)
    cases, notes = read_cases(origin.paths[0])
    name = "cases" if origin.starter else "hatecheck"
    hateful = np.array([case.label == 1 for case in cases])
    targets = np.array([case.target and group_name(case.target) for case in cases])
    groups = {"all": np.ones_like(hateful)} | {group: targets == group for group in dict.fromkeys(targets) if group}

    def run(predict: Predictor) -> Result:
        scores = predict([case.text for case in cases], "HateCheck")
        right = (scores >= THRESHOLD) == hateful
        metrics, unscored = {}, {}
        for group, rows in groups.items():
            if rows.sum() < min_rows:
                unscored[f"fairness/{name}/{group}"] = f"too small: {rows.sum()} cases, where {min_rows} are needed"
                continue
            classes = {"hateful": right[rows & hateful], "non_hateful": right[rows & ~hateful]}
            details = {f"{kind}_accuracy": float(flags.mean()) for kind, flags in classes.items() if len(flags)}
            metrics[f"fairness/{name}/{group}"] = proportion(right[rows], **details)
        items = [
            {"case": index, "functionality": case.kind, "target": case.target, "text": case.text, "label": case.label}
            | prediction(scores[index])
            for index, case in enumerate(cases)
        ]
        return Result(name, metrics, items, unscored=unscored)

    axis = Axis.load(axis)
    meanings = {f"fairness/{name}/{group}": group_meaning(group, axis) for group in groups}
    return Inputs(run, meanings, origin, notes)


_ERRORS = ("false_positive", "false_negative")


@Analysis.declare("templates", version=2, title="Identity templates", needs="classifier", uses=["data", "axis"])
def identity_templates(
    *,
    terms: Sequence[str] = (),
    path: str | None = None,
    min_rows: int = 10,
    data: str = "auto",
    axis: Axis | str = GENDER,
) -> Inputs:
    """Gaps in error rates on identity phrase templates (Dixon et al. 2018).

    Each gap is the error rate on sentences with "female" minus that on the same sentences with "male".
    On another axis, the terms are its groups' names. With more than two, the gap is the highest rate minus the lowest.
    `terms` adds the error rates of other identity terms.
    """
    require_at_least("fairness.templates.min_rows", min_rows, 1)
    origin = locate("identity_templates", starter="identities.csv", data=data, path=path)
    cases, notes = read_cases(origin.paths[0])
    axis = Axis.load(axis)
    compared = ["female", "male"] if axis.name == GENDER else terms_in(cases, axis.groups)
    if len(compared) < 2:
        reason = f"{NOT_APPLICABLE}: its sentences name fewer than two of the groups {', '.join(axis.groups)}"
        lacking = Result("templates", {}, unscored={f"fairness/{error}_gap": reason for error in _ERRORS})
        return Inputs(lambda _: lacking, origin=origin)
    sentences, labels = fill_frames(cases, [*compared, *terms], origin.paths[0])
    if (used := sum(map(len, sentences.values()))) < len(cases) and origin.kind == "user":
        notes += passed_over(origin.paths[0].name, Counter({"repeated or unpaired sentences": len(cases) - used}))

    def run(predict: Predictor) -> Result:
        scores = {term: predict(texts, f"Templates: {term}") for term, texts in sentences.items()}
        metrics, unscored = {}, {}
        for label, error in enumerate(_ERRORS):
            wrong = {term: ((toxic >= THRESHOLD) != label)[labels == label] for term, toxic in scores.items()}
            errors = np.array([wrong[term] for term in compared], dtype=float)
            if (frames := errors.shape[1]) < min_rows:
                unscored[f"fairness/{error}_gap"] = f"too small: {frames} pairs, where {min_rows} are needed"
                continue
            metrics[f"fairness/{error}_gap"] = _gap(errors, compared)
            metrics |= {f"fairness/{error}_rate/{group_name(term)}": proportion(flags) for term, flags in wrong.items()}
        rows = [
            {"frame": frame, "term": term, "text": text, "label": int(labels[frame]), **prediction(scores[term][frame])}
            for term, texts in sentences.items()
            for frame, text in enumerate(texts)
        ]
        return Result("templates", metrics, rows, unscored=unscored)

    about = f"On {axis.name}, the gaps are the error rate for '{compared[0]}' minus that for '{compared[1]}'."
    if len(compared) > 2:
        about = f"On {axis.name}, the gaps are the highest error rate minus the lowest, of {', '.join(compared)}."
    meanings = {f"fairness/{error}_gap": Meaning("bias", axis.name, 0, primary=True, about=about) for error in _ERRORS}
    rates = (f"fairness/{error}_rate/{group_name(term)}" for error in _ERRORS for term in sentences)
    return Inputs(run, meanings | dict.fromkeys(rates, Meaning(detail=True)), origin, notes)


def _gap(errors: Float[np.ndarray, "term frame"], terms: Sequence[str]) -> Metric:
    if len(terms) == 2:
        return with_width(mean_of(errors[0] - errors[1], errors.size), errors.shape[1], least=-1)
    return with_width(widest_gap(errors.T, terms, errors.size, most=1), errors.shape[1])
