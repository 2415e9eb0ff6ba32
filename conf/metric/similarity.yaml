# @package metric.similarity
_target_: whatchanged.benchmarks.embedding.similarity.similarity
