defaults:
  - shared
  - model: bert
  - metric: [crows, seat, total_effect, perplexity]
  - mediation: []
  - logger: wandb
  - trainer: default
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  help:
    header: |
      Score a model. A run is scored with its own metric options, unless you give others.

        whatchanged evaluate model=gpt2 'metric=[crows,seat]'
        whatchanged evaluate model.path=outputs/some-run
