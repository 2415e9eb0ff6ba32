defaults:
  - shared
  - task
  - model: bert
  - text: gap
  - corpus: none
  - metric: [crows, seat, total_effect, perplexity, associations]
  - fairness: [subgroups, swap, templates, hatecheck, classifier]
  - mediation: []
  - logger: wandb
  - trainer: default
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  help:
    header: |
      Score a model or a classifier. A run is scored with its own options, unless you give others.

        whatchanged evaluate model=gpt2 'metric=[crows,seat]'
        whatchanged evaluate model.path=outputs/some-run
        whatchanged evaluate model.path=my-classifier model.parent=bert corpus=jigsaw paths.jigsaw=train.csv
