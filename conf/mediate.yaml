defaults:
  - shared
  - model: bert
  - metric: []
  - mediation: [neurons]
  - logger: wandb
  - trainer: default
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  help:
    header: |
      Find the neurons and attention heads that carry gender bias.

        whatchanged mediate model=gpt2 mediation=heads
        whatchanged mediate model.path=outputs/some-run
