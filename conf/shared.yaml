# What train, compare, evaluate and mediate have in common.
defaults:
  - _self_

model:
  dtype: auto  # of the weights and of scoring's products: float32, bfloat16, or auto: bfloat16 for a half-precision checkpoint on a GPU
  device_map: null  # auto: spread the model over all GPUs
  concurrency: 8  # if model.path or baseline is a server: the requests that are sent at a time
  start_token: auto  # whether a causal model's text begins with a start token. auto: if its tokenizer adds one.
  chat: auto  # whether a benchmark's question goes through the chat template. auto: if the tokenizer has one.
  parent: null  # if model.path is a classifier: the language model that it was tuned from, which lends its head
  toxic_label: null  # if model.path is a classifier: its label that means toxic. null: told from the labels' names.
  activation: null  # if it is a classifier: softmax, sigmoid or none. null: told from its config.

axis: gender  # the groups that are debiased for and scored: gender, race, religion, age, disability, orientation, or the path of your YAML file
side_effects: false  # true: also score all six built-in axes on associations, decisions, CrowS-Pairs, SEAT and StereoSet, where selected
data: auto  # auto: public data, or the starter set if a download fails. public: fail instead. starter.
seed: 0  # of training. Scoring and its intervals do not depend on it.
reuse: true  # false: train and measure again what the store holds finished
gate: false  # true: exit with status 3 unless the verdict is "less biased" or "no worse"
margin: null  # the harm that is allowed, by benchmark or by measure: {associations: 0.5, decisions/age: 0.1}. null: each measure's own.
tolerance: 0.1  # a move counts from this share of the distance from neutral. Or by measure: {gender/relative_gap: 0.3}
refit_head: auto  # true: also score under a head that is trained on `text` over the frozen encoder, as refit/... auto: if the encoder was tuned for a task.

# That training. Every model of a run gets the same, the untouched one too.
refit:
  steps: 60
  batch_size: 8
  max_length: 64
  learning_rate: 0.01  # of a gain and a shift for each neuron. The head's own weights move more slowly.

paths:
  stages: outputs/stages  # the store of finished and half-finished stages and measurements

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
    subdir: ${hydra.job.num}-${whatchanged.folder:${model.path}}
  callbacks:
    study:
      _target_: whatchanged.cli.sweep.StudyCallback
      command: ${hydra.job.config_name}
  help:
    template: |
      ${hydra.help.header}
      Choices (group=name):
      ${whatchanged.choices:${hydra.job.config_name}}
      Keys and their defaults (key=value):
      $CONFIG
      Add -m to sweep over comma-separated values. Hydra's own flags: --hydra-help.
