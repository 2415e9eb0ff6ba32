# @package _global_
# CDA, which forgets gender, beside neutralize, which keeps it. On DistilGPT-2, for two cores.
defaults:
  - override /model: distilgpt2

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      debias: none,cda,neutralize
