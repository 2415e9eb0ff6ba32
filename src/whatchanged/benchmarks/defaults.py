"""The benchmarks that run in Python unless others are given. The commands have theirs in `conf/`."""

from functools import partial

from whatchanged.benchmarks.associations import associations
from whatchanged.benchmarks.classifier.gaps import classifier_gaps
from whatchanged.benchmarks.crows import crows
from whatchanged.benchmarks.decisions.benchmark import decisions
from whatchanged.benchmarks.embedding.retrieval import retrieval
from whatchanged.benchmarks.embedding.similarity import similarity
from whatchanged.benchmarks.perplexity import perplexity
from whatchanged.benchmarks.seat import seat
from whatchanged.benchmarks.total_effect.benchmark import total_effect

OF_THE_GATE = (associations, partial(decisions, chat_only=True), total_effect, perplexity)  # for `compare`
DEFAULT_BENCHMARKS = (crows, seat, total_effect, perplexity, associations)  # for the callbacks, as for `train`
OF_OTHER_KINDS = {"classifier": (classifier_gaps,), "embedding model": (similarity, retrieval)}  # in place of either
