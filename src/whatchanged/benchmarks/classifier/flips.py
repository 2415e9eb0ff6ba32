"""How often swapping the groups in a test text flips the classifier's prediction."""

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import GENDER, Axis, load_axis, words_for
from whatchanged.benchmarks.classifier.toxicity import prediction, tested_rows
from whatchanged.data.corpora import Corpus
from whatchanged.errors import require_at_least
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
    axis = load_axis(axis)
    swap = words_for(axis, words, names, "fairness.swap")
    examples = corpus.examples("test")

    def run(predict: Predictor) -> Result:
        texts = [example.text for example in examples]
        counterfactuals = list(map(swap, texts))
        read = zip(predict.classifier.encode(texts), predict.classifier.encode(counterfactuals), strict=True)
        changed = [index for index, (tokens, twin) in enumerate(read) if tokens != twin]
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
