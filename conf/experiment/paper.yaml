# @package _global_
# The grid of Jeoung & Diesner (2022), with a control arm and three seeds. dry_run=true lists its jobs.
# Needs paths.rtgender. Give Jigsaw's data in paths.jigsaw, or Civil Comments is streamed.
defaults:
  - override /text: wikipedia
  - override /mediation: [neurons, heads, attention]

data: public
weight_swap: true
refit_head: true  # claims 2 and 5 need it

trainer:
  precision: auto  # bf16-mixed on a GPU that has it

# The budget of Meade et al. (2022). Jeoung & Diesner's own settings are not known to us.
pretrain:
  steps: 2000
  batch_size: ${whatchanged.pick:${whatchanged.folder:${model.path}},{gpt2:256},512}
  max_length: ${whatchanged.pick:${whatchanged.folder:${model.path}},{gpt2:1024},512}
  learning_rate: 5.0e-5
  checkpoint_every: 250

# Our own settings: about three passes over Jigsaw 2018's train split, and over RtGender's.
finetune:
  steps: ${whatchanged.pick:${corpus.name},{rtgender:900},10000}
  batch_size: 32
  max_length: 128
  learning_rate: 2.0e-5
  checkpoint_every: 2500

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      model: bert,gpt2
      debias: none,control,cda,dropout
      corpus: none,jigsaw,rtgender
