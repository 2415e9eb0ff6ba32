# @package fairness.hatecheck
_target_: whatchanged.benchmarks.classifier.cases.hatecheck
path: null  # your own cases, with the columns test_case, label_gold and target_ident
min_rows: 10
