# @package fairness.subgroups
_target_: whatchanged.benchmarks.classifier.fairness.subgroups
groups: null  # null: all of the corpus's. Else a list such as [female, male].
min_rows: 10  # an AUC with fewer toxic or fewer non-toxic rows is reported as too small
