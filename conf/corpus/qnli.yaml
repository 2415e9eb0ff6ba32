# GLUE's QNLI: whether a sentence answers a question (Wang et al. 2019).
defaults:
  - hub

name: qnli
hub: nyu-mll/glue
subset: qnli
test_split: validation  # GLUE's test split has no labels
text_column: question
pair_column: sentence
labels: [entailment, not_entailment]
