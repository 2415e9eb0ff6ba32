"""Error-rate gaps on identity phrase templates (Dixon et al. 2018)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes import GENDER, Axis, load_axis
from whatchanged.benchmarks.classifier.metrics import prediction, with_width
from whatchanged.benchmarks.widest_gap import widest_gap
from whatchanged.data.cases import fill_frames, read_cases, terms_in
from whatchanged.data.corpora import group_name
from whatchanged.data.origin import locate
from whatchanged.data.tables import passed_over
from whatchanged.errors import require_at_least
from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.records import NOT_APPLICABLE
from whatchanged.stats import mean_of, proportion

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
    axis = load_axis(axis)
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
