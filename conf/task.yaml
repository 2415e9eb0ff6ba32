# The downstream task, in train, evaluate and compare. These keys are top-level, so that one sweep can cross corpora.
paths:
  jigsaw: null  # Kaggle's 2018 or 2019 data: the table, the zip or the folder. null streams Civil Comments.
  rtgender: null  # annotations.csv, or its folder

# Stratified, free of shared texts, and the same for every arm and seed.
split:
  test: 0.2
  validation: 0.1
  max_test_rows: 5000  # of the test split, how many are scored. null: all.
  max_validation_rows: 400
