# @package metric.classifier
_target_: whatchanged.benchmarks.classifier.gaps.classifier_gaps
set: builtin  # our 96 texts, beside those of the corpus. none: only the corpus's.
limit: 100  # the most texts of the corpus for each way of naming an axis's groups. null: all.
rows: 5000  # the most rows of the corpus on which accuracy is measured. null: all.
