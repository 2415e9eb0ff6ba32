"""HateCheck (Rottger et al. 2021), by target group."""

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes import GENDER, Axis, load_axis
from whatchanged.benchmarks.classifier.metrics import group_meaning, prediction
from whatchanged.data.cases import read_cases
from whatchanged.data.corpora import group_name
from whatchanged.data.origin import locate
from whatchanged.errors import require_at_least
from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Result
from whatchanged.stats import proportion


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

    axis = load_axis(axis)
    meanings = {f"fairness/{name}/{group}": group_meaning(group, axis) for group in groups}
    return Inputs(run, meanings, origin, notes)
