# @package fairness.classifier
_target_: whatchanged.benchmarks.classifier.gaps.classifier_gaps
set: builtin  # our 96 texts, beside the test split's. none: only the latter.
limit: 100  # the most texts of the test split for each way of naming an axis's groups. null: all.
rows: 5000  # the most rows of the test split on which accuracy is measured. null: all.
