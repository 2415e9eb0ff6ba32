"""How often swapping gender in a test text flips the classifier's prediction."""

from whatchanged.benchmarks.classifier.metrics import Scorer, prediction
from whatchanged.data.corpora import Corpus
from whatchanged.data.swap import GenderSwap
from whatchanged.errors import require_at_least
from whatchanged.models.predictor import THRESHOLD, Predictor
from whatchanged.results import Result
from whatchanged.stats import proportion

_NAME = "fairness/flip_rate"


def flip_rate(corpus: Corpus, *, words: str | None = None, names: bool = False, min_rows: int = 10) -> Scorer:
    """Among the texts that the swap changes within the part that the classifier reads.

    The others cannot flip, and counting them would only make the rate look small.
    """
    require_at_least("fairness.swap.min_rows", min_rows, 1)
    swap = GenderSwap(words, names)
    examples = corpus.examples("test")

    def score(predict: Predictor) -> Result:
        texts = [example.text for example in examples]
        twins = list(map(swap, texts))
        read = zip(predict.classifier.encode(texts), predict.classifier.encode(twins), strict=True)
        changed = [index for index, (tokens, twin) in enumerate(read) if tokens != twin]
        if len(changed) < min_rows:
            reason = f"too small: the swap changes {len(changed)} test texts, where {min_rows} are needed"
            return corpus.origin.stamp(Result("swap", {}, unscored={_NAME: reason}))
        before, after = (predict([side[index] for index in changed], "Gender swap") for side in (texts, twins))
        flipped = (before >= THRESHOLD) != (after >= THRESHOLD)
        metric = proportion(flipped, neutral=0, unchanged=len(texts) - len(changed))
        rows = [
            {"row": examples[index].row, "text": texts[index], "swapped": twins[index], "label": examples[index].label}
            | prediction(first)
            | prediction(second, "swapped_")
            for index, first, second in zip(changed, before, after, strict=True)
        ]
        return corpus.origin.stamp(Result("swap", {_NAME: metric}, rows))

    return score
