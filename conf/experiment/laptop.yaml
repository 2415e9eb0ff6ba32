# @package _global_
# A small version of the paper's study, for two cores. Run it again to resume.
# Give Jigsaw's data in paths.jigsaw, or Civil Comments is streamed.
defaults:
  - override /mediation: [neurons, heads, attention]

data: public

mediation:
  neurons:
    templates: ["The {} said that", "The {} ran because", "The {} was promoted because"]
  heads:
    limit: 20
  attention:
    limit: null

weight_swap: true

# Less than the default budget, since eight classifiers are trained.
finetune:
  steps: 150
  max_length: 64

only:
  corpus: {debias: [none, cda]}
  heads: {model: [gpt2]}
  attention: {model: [gpt2]}
  weight_swap: {model: [gpt2], debias: [cda], corpus: [none]}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      corpus: none,jigsaw
      model: bert,gpt2
      debias: none,control,cda,dropout
