"""The benchmarks that `compare` and `BenchmarkCallback` run unless they are given others."""

from whatchanged.benchmarks.crows import crows
from whatchanged.benchmarks.perplexity import perplexity
from whatchanged.benchmarks.seat import seat
from whatchanged.benchmarks.total_effect.benchmark import total_effect

DEFAULT_BENCHMARKS = (crows, seat, total_effect, perplexity)
