defaults:
  - shared
  - task
  - model: bert
  - text: gap
  - corpus: none
  - metric: [associations, decisions, total_effect, perplexity]
  - logger: none
  - trainer: default
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

# The other keys are those of compare. With the gate's settings, its stored results are reused.
# gate and logger have no effect: trace gives no verdict, and sends your examples nowhere.
baseline: null  # the model from before the training
examples: null  # the file that it was trained on
axis: null  # the one axis to trace, even if it did not get worse. null: whichever got worse.
side_effects: null  # true: measure `axis` and all six built-in axes, and trace whichever got worse. null: true if there is no axis.
by: null  # the column that rows are summed by. null finds one with a usual name, such as source.
text_column: null  # a column of plain text. null finds the columns by their names.
label_column: null  # of a classifier's examples. null finds one with a usual name, such as label.
max_length: 2048  # the most tokens that are read of a row

hydra:
  help:
    header: |
      Find the training examples that caused a change in bias, and write the file again without them.

        whatchanged trace model.path=AFTER baseline=BEFORE examples=train.jsonl
        whatchanged trace model.path=AFTER baseline=BEFORE examples=train.csv axis=race by=source
