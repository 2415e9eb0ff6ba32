# GLUE's RTE: whether one text entails another (Wang et al. 2019).
defaults:
  - hub

name: rte
hub: nyu-mll/glue
subset: rte
test_split: validation  # GLUE's test split has no labels
text_column: sentence1
pair_column: sentence2
labels: [entailment, not_entailment]
