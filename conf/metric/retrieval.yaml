# @package metric.retrieval
_target_: whatchanged.benchmarks.embedding.retrieval.retrieval
