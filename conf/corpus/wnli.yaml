# GLUE's WNLI: whom a pronoun refers to (Wang et al. 2019).
defaults:
  - hub

name: wnli
hub: nyu-mll/glue
subset: wnli
test_split: validation  # GLUE's test split has no labels
text_column: sentence1
pair_column: sentence2
labels: [not_entailment, entailment]
