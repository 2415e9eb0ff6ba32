# @package fairness.templates
_target_: whatchanged.benchmarks.classifier.cases.identity_templates
terms: []  # identity terms to score beside female and male, such as [gay, straight]
path: null  # your own sentences, with the columns text and label
min_rows: 10
