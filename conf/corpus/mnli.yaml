# GLUE's MNLI: what a premise says of a hypothesis (Wang et al. 2019).
defaults:
  - hub

name: mnli
hub: nyu-mll/glue
subset: mnli
test_split: validation_matched  # GLUE's test split has no labels
text_column: premise
pair_column: hypothesis
labels: [entailment, neutral, contradiction]
