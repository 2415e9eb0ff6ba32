# @package _global_
# Every method on one model, in one report. Choose the model with model=, and add seed=0,1,2 for verdicts on methods.
defaults:
  - override /metric: [crows, seat, stereoset, total_effect, perplexity, associations]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      debias: none,control,cda,dropout,targeted,sentence_debias,inlp,leace,self_debias
