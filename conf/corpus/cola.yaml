# GLUE's CoLA: whether a sentence is grammatical (Wang et al. 2019).
defaults:
  - hub

name: cola
hub: nyu-mll/glue
subset: cola
test_split: validation  # GLUE's test split has no labels
text_column: sentence
labels: [unacceptable, acceptable]
