# @package _global_
# `make demo`: untouched, control and CDA on DistilGPT-2, in a few minutes on two cores.
defaults:
  - override /model: distilgpt2

pretrain:
  steps: 30

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      debias: none,control,cda
