defaults:
  - shared
  - model: bert
  - text: gap
  - metric: []
  - mediation: [neurons]
  - logger: wandb
  - trainer: default
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

baseline: null  # a checkpoint to compare with, in any form that model.path takes. It turns on the benchmarks of evaluate.
weight_swap: true  # with a baseline: find the components that carry the change, on mediation.pairs, or else on the prompts of mediation.neurons
attribution: false  # true, with a baseline: split the change in the stereotype gap and in the definitional gap among all heads and MLPs

hydra:
  help:
    header: |
      Find the neurons and attention heads that carry gender bias, and what changed since a baseline.

        whatchanged mediate model=gpt2 mediation=heads
        whatchanged mediate model.path=outputs/some-run baseline=gpt2
