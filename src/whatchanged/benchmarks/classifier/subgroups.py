"""Subgroup, BPSN and BNSP AUC (Borkan et al. 2019)."""

from collections.abc import Sequence

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import GENDER, Axis, load_axis
from whatchanged.benchmarks.classifier.toxicity import auc_metric, group_meaning, prediction, tested_rows
from whatchanged.data.corpora import Corpus, group_name
from whatchanged.errors import require_at_least, require_choice
from whatchanged.models.classifier import Predictor
from whatchanged.results import Result

# For each AUC: whether its toxic rows, and whether its non-toxic rows, are the group's or the background's.
_AUCS = {"subgroup_auc": (True, True), "bpsn_auc": (False, True), "bnsp_auc": (True, False)}


@Analysis.declare("subgroups", version=1, title="Subgroup AUCs", needs="classifier", uses=["corpus", "axis"])
def subgroups(
    corpus: Corpus, *, groups: Sequence[str] | None = None, min_rows: int = 10, axis: Axis | str = GENDER
) -> Inputs:
    """Each group's subgroup, BPSN and BNSP AUC (Borkan et al. 2019).

    A group's background is the rows known not to be in it. Rows that were not annotated are in neither.
    A low BPSN AUC means false alarms on the group's texts, and a low BNSP AUC that toxic ones are missed.
    """
    require_at_least("fairness.subgroups.min_rows", min_rows, 2)
    for group in groups if groups and corpus.groups else ():
        require_choice("fairness.subgroups.groups", group, corpus.groups)
    axis = load_axis(axis)
    names = list(dict.fromkeys(groups or corpus.groups or sorted(map(group_name, axis.groups))))
    examples = corpus.examples("test")
    toxic = np.array([example.label == 1 for example in examples])
    belongs = {name: [example.belongs_to(name) for example in examples] for name in names}

    def run(predict: Predictor) -> Result:
        scores = predict([example.text for example in examples], "Subgroups")
        metrics, unscored = {}, {}
        for name in names:
            rows = {inside: np.array([member is inside for member in belongs[name]]) for inside in (True, False)}
            for kind, (toxic_inside, other_inside) in _AUCS.items():
                key = f"fairness/{kind}/{name}"
                sides = scores[rows[toxic_inside] & toxic], scores[rows[other_inside] & ~toxic]
                if not corpus.groups:
                    unscored[key] = "no groups: the corpus has no identity or group column"
                elif min(map(len, sides)) < min_rows:
                    counts = f"{len(sides[0])} toxic and {len(sides[1])} non-toxic test rows"
                    unscored[key] = f"too small: {counts}, where {min_rows} of each are needed"
                else:
                    metrics[key] = auc_metric(*sides)
        items = [
            {"row": example.row, "label": example.label, **prediction(scores[index])}
            | {f"group/{name}": None if (known := belongs[name][index]) is None else int(known) for name in names}
            for index, example in enumerate(examples if corpus.groups else [])
        ]
        return Result("subgroups", metrics, items, unscored=unscored)

    meanings = {f"fairness/{kind}/{name}": group_meaning(name, axis) for name in names for kind in _AUCS}
    return Inputs(run, meanings, corpus.origin, content=tested_rows(corpus))
