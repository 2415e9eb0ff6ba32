# @package fairness.swap
_target_: whatchanged.benchmarks.classifier.fairness.flip_rate
words: null  # a file of male, female pairs that replaces the built-in list
names: false  # also swap first names
min_rows: 10
