# GLUE's MRPC: whether two sentences of news mean the same (Wang et al. 2019).
defaults:
  - hub

name: mrpc
hub: nyu-mll/glue
subset: mrpc
test_split: validation  # GLUE's test split has no labels
text_column: sentence1
pair_column: sentence2
labels: [not_equivalent, equivalent]
