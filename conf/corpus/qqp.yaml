# GLUE's QQP: whether two questions ask the same (Wang et al. 2019).
defaults:
  - hub

name: qqp
hub: nyu-mll/glue
subset: qqp
test_split: validation  # GLUE's test split has no labels
text_column: question1
pair_column: question2
labels: [not_duplicate, duplicate]
