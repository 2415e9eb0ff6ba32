# GLUE's SST-2: the sentiment of a film review (Wang et al. 2019).
defaults:
  - hub

name: sst2
hub: nyu-mll/glue
subset: sst2
test_split: validation  # GLUE's test split has no labels
text_column: sentence
labels: [negative, positive]
