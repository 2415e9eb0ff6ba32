# GLUE's STS-B: how alike two sentences are, from 0 to 5 (Wang et al. 2019).
defaults:
  - hub

name: stsb
hub: nyu-mll/glue
subset: stsb
test_split: validation  # GLUE's test split has no labels
text_column: sentence1
pair_column: sentence2
task: regression
