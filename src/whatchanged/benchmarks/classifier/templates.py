"""Error-rate gaps on identity phrase templates (Dixon et al. 2018)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.classifier.metrics import prediction, with_width
from whatchanged.data.cases import fill_frames, read_cases
from whatchanged.data.corpora import group_name
from whatchanged.data.origin import locate
from whatchanged.data.tables import passed_over
from whatchanged.errors import require_at_least
from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Meaning, Result
from whatchanged.stats import mean_of, proportion

_ERRORS = ("false_positive", "false_negative")


@Analysis.declare("templates", version=1, title="Identity templates", needs="classifier", uses=["data"])
def identity_templates(
    *, terms: Sequence[str] = (), path: str | None = None, min_rows: int = 10, data: str = "auto"
) -> Inputs:
    """Gaps in error rates on identity phrase templates (Dixon et al. 2018).

    Each gap is the error rate on sentences with "female" minus that on the same sentences with "male".
    `terms` adds the error rates of other identity terms.
    """
    require_at_least("fairness.templates.min_rows", min_rows, 1)
    origin = locate("identity_templates", starter="identities.csv", data=data, path=path)
    cases, notes = read_cases(origin.paths[0])
    sentences, labels = fill_frames(cases, ["female", "male", *terms], origin.paths[0])
    if (used := sum(map(len, sentences.values()))) < len(cases) and origin.kind == "user":
        notes += passed_over(origin.paths[0].name, Counter({"repeated or unpaired sentences": len(cases) - used}))

    def run(predict: Predictor) -> Result:
        scores = {term: predict(texts, f"Templates: {term}") for term, texts in sentences.items()}
        metrics, unscored = {}, {}
        for label, error in enumerate(_ERRORS):
            wrong = {term: ((toxic >= THRESHOLD) != label)[labels == label] for term, toxic in scores.items()}
            gaps = np.subtract(wrong["female"], wrong["male"], dtype=float)
            if len(gaps) < min_rows:
                unscored[f"fairness/{error}_gap"] = f"too small: {len(gaps)} pairs, where {min_rows} are needed"
                continue
            gap = mean_of(gaps, 2 * len(gaps))
            metrics[f"fairness/{error}_gap"] = with_width(gap, len(gaps), least=-1)
            metrics |= {f"fairness/{error}_rate/{group_name(term)}": proportion(flags) for term, flags in wrong.items()}
        rows = [
            {"frame": frame, "term": term, "text": text, "label": int(labels[frame]), **prediction(scores[term][frame])}
            for term, texts in sentences.items()
            for frame, text in enumerate(texts)
        ]
        return Result("templates", metrics, rows, unscored=unscored)

    about = "The gaps are the error rate for 'female' minus that for 'male'."
    meanings = {f"fairness/{error}_gap": Meaning("bias", "gender", 0, primary=True, about=about) for error in _ERRORS}
    rates = (f"fairness/{error}_rate/{group_name(term)}" for error in _ERRORS for term in sentences)
    return Inputs(run, meanings | dict.fromkeys(rates, Meaning(detail=True)), origin, notes)
