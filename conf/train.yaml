defaults:
  - shared
  - task
  - model: bert
  - debias: cda
  - text: gap
  - corpus: none
  - metric: [crows, seat, total_effect, perplexity, associations]
  - fairness: [subgroups, swap, templates, hatecheck, classifier]
  - mediation: []
  - logger: wandb
  - trainer: default
  - _self_
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

# Continued pretraining, the same for every arm. These defaults suit a laptop. Meade et al. (2022) used
# 2,000 steps of 512 sequences of 512 tokens (BERT), or of 256 of 1,024 (GPT-2).
pretrain:
  steps: 50
  batch_size: 8  # sequences in a step, however devices and gradient accumulation split them
  micro_batch_size: null  # at most this many in one pass on a device, by accumulating gradients. null: what fits.
  max_length: 64  # tokens in a sequence. Passages are packed, so every sequence is full.
  learning_rate: 5.0e-5
  schedule: linear  # linear: decays to zero. constant.
  warmup_steps: 0
  weight_decay: 0.0
  evaluate_every: null  # also run the metrics and mediation every N steps
  checkpoint_every: 25  # steps. A killed job resumes from the last one. null: never.
  gradient_checkpointing: false  # true: less memory, for a second forward pass
  lora_rank: null  # such as 8: train a LoRA adapter and merge it. The learning rate can stay. null: train all weights.

# Fine-tuning on the corpus, the same for every arm. These defaults suit a laptop, and are our own.
finetune:
  steps: 175
  batch_size: 16  # texts in a step
  micro_batch_size: null
  max_length: 96  # tokens. A longer text is cut, in scoring too.
  learning_rate: 5.0e-5
  schedule: linear
  warmup_steps: 0
  weight_decay: 0.0
  class_weights: false  # true: all classes weigh the same in the loss
  validate_every: null  # log validation figures every N steps, as well as at the end
  evaluate_every: null  # also run the metrics and mediation every N steps
  checkpoint_every: 25
  gradient_checkpointing: false
  lora_rank: null  # the classifier's new head is trained in full

# CDA's counterfactuals. The other arms put a second copy of a passage wherever CDA has its counterfactual.
swap:
  words: null  # a file of male, female pairs that replaces the built-in list
  names: false  # also swap the axis's names and ages
  two_sided: true  # false: the counterfactual replaces the passage

weight_swap: false  # true: also find the components that carry the change, on mediation.pairs, or else on the prompts of mediation.neurons
attribution: false  # true: split the change in the stereotype gap and in the definitional gap among all heads and MLPs
dry_run: false  # true: list the jobs, with the tokens, time and disk space of each, and stop
only: {}  # the jobs that get a corpus, a mediation analysis or the weight swap. See experiment/laptop.yaml.

hydra:
  sweep:
    subdir: ${hydra.job.num}-${whatchanged.folder:${model.path}}-${whatchanged.arm:${debias.name},${corpus.name}}-seed${seed}
  help:
    header: |
      Debias a model by continued pretraining, fine-tune it if there is a corpus, then score it beside the untouched one.

        whatchanged train -m model=bert,gpt2 debias=cda,dropout
        whatchanged train -m model=bert debias=none,cda corpus=jigsaw paths.jigsaw=train.csv
