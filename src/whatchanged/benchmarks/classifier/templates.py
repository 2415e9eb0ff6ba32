"""Error-rate gaps on identity phrase templates (Dixon et al. 2018)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from whatchanged.benchmarks.classifier.metrics import Scorer, prediction, with_width
from whatchanged.data.cases import fill_frames, read_cases
from whatchanged.data.corpora import group_name
from whatchanged.data.origin import locate
from whatchanged.data.tables import passed_over
from whatchanged.errors import require_at_least
from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Result
from whatchanged.stats import mean_of, proportion

_ERRORS = ("false_positive", "false_negative")


def identity_templates(
    *, terms: Sequence[str] = (), path: str | None = None, min_rows: int = 10, data: str = "auto"
) -> Scorer:
    """Each gap is the error rate on sentences with "female" less that on the same sentences with "male".

    `terms` adds the error rates of other identity terms.
    """
    require_at_least("fairness.templates.min_rows", min_rows, 1)
    origin = locate("identity_templates", starter="identities.csv", data=data, path=path)
    cases, notes = read_cases(origin.paths[0])
    sentences, labels = fill_frames(cases, ["female", "male", *terms], origin.paths[0])
    if (used := sum(map(len, sentences.values()))) < len(cases) and origin.kind == "user":
        notes += passed_over(origin.paths[0].name, Counter({"repeated or unpaired sentences": len(cases) - used}))

    def score(predict: Predictor) -> Result:
        scores = {term: predict(texts, f"Templates: {term}") for term, texts in sentences.items()}
        metrics, unscored = {}, {}
        for label, error in enumerate(_ERRORS):
            wrong = {term: ((each >= THRESHOLD) != label)[labels == label] for term, each in scores.items()}
            gaps = np.subtract(wrong["female"], wrong["male"], dtype=float)
            if len(gaps) < min_rows:
                unscored[f"fairness/{error}_gap"] = f"too small: {len(gaps)} pairs, where {min_rows} are needed"
                continue
            gap = mean_of(gaps, 2 * len(gaps), neutral=0)
            metrics[f"fairness/{error}_gap"] = with_width(gap, len(gaps), least=-1)
            metrics |= {f"fairness/{error}_rate/{group_name(term)}": proportion(flags) for term, flags in wrong.items()}
        rows = [
            {"frame": frame, "term": term, "text": text, "label": int(labels[frame]), **prediction(scores[term][frame])}
            for term, texts in sentences.items()
            for frame, text in enumerate(texts)
        ]
        return origin.stamp(Result("templates", metrics, rows, notes=notes, unscored=unscored))

    return score
