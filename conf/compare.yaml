defaults:
  - shared
  - task
  - model: bert
  - text: gap
  - corpus: none
  - metric: [associations, decisions, total_effect, perplexity]
  - mediation: []
  - logger: wandb
  - trainer: default
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

baseline: null  # the model from before, in any form that model.path takes
side_effects: true  # false: score only `axis`
weight_swap: false  # true: also find the components that carry the change, on mediation.pairs, or else on the prompts of mediation.neurons
attribution: false  # true: split the change in the stereotype gap and in the definitional gap among all heads and MLPs
curve: true  # if model.path holds checkpoint-N folders: measure each. false: only the last.

hydra:
  help:
    header: |
      Compare a model with the one from before its training, and give a verdict.

        whatchanged compare model.path=AFTER baseline=BEFORE
        whatchanged compare model.path=AFTER baseline=BEFORE gate=true
        whatchanged compare model.path=CLASSIFIER baseline=OLD_CLASSIFIER corpus=file corpus.path=test.csv
        whatchanged compare model.path=FOLDER_OF_CHECKPOINTS baseline=BEFORE
