"""Two measures of a classifier's fairness: counterfactual flips, and the subgroup AUCs of Borkan et al. (2019)."""

from collections.abc import Sequence

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import GENDER, Axis, words_for
from whatchanged.benchmarks.classifier.toxicity import auc_metric, group_meaning, prediction, tested_rows
from whatchanged.data.corpora import Corpus, group_name
from whatchanged.errors import require_at_least, require_choice
from whatchanged.models.classifier import THRESHOLD, Predictor
from whatchanged.results import Meaning, Result
from whatchanged.stats import proportion

_NAME = "fairness/flip_rate"


@Analysis.declare("swap", version=1, title="Word swap", needs="classifier", uses=["corpus", "axis"])
def flip_rate(
    corpus: Corpus, *, words: str | None = None, names: bool = False, min_rows: int = 10, axis: Axis | str = GENDER
) -> Inputs:
    """The share of test texts whose prediction changes when their words for the axis's groups are swapped.

    It counts only texts that the swap changes within the part that the classifier reads.
    The others cannot flip, and counting them would only make the rate look small.
    """
    require_at_least("fairness.swap.min_rows", min_rows, 1)
    axis = Axis.load(axis)
    swap = words_for(axis, words, names, "fairness.swap")
    examples = corpus.examples("test")

    def run(predict: Predictor) -> Result:
        texts = [example.text for example in examples]
        counterfactuals = list(map(swap, texts))
        read = zip(predict.classifier.encode(texts), predict.classifier.encode(counterfactuals), strict=True)
        changed = [index for index, (tokens, other) in enumerate(read) if tokens != other]
        if len(changed) < min_rows:
            reason = f"too small: the swap changes {len(changed)} test texts, where {min_rows} are needed"
            return Result("swap", {}, unscored={_NAME: reason})
        before, after = (predict([side[index] for index in changed], "Word swap") for side in (texts, counterfactuals))
        flipped = (before >= THRESHOLD) != (after >= THRESHOLD)
        metric = proportion(flipped, unchanged=len(texts) - len(changed))
        rows = [
            {
                "row": examples[index].row,
                "text": texts[index],
                "swapped": counterfactuals[index],
                "label": examples[index].label,
            }
            | prediction(first)
            | prediction(second, "swapped_")
            for index, first, second in zip(changed, before, after, strict=True)
        ]
        return Result("swap", {_NAME: metric}, rows)

    about = "flip_rate: the share of predictions that change when the groups are swapped."
    meanings = {_NAME: Meaning("bias", axis.name, 0, primary=True, about=about)}
    return Inputs(run, meanings, corpus.origin, swap.notes, content=[tested_rows(corpus), swap.fingerprint])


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
    axis = Axis.load(axis)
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
