# Options of Lightning's Trainer. Add others with a plus: +trainer.deterministic=true
accelerator: auto
devices: 1
precision: 32-true  # of training. auto: bf16-mixed on a GPU that has it. Scoring follows model.dtype.
accumulate_grad_batches: 1
gradient_clip_val: 1.0
log_every_n_steps: 1

# Our own, for continued pretraining.
compile: auto  # torch.compile. auto: on a GPU, from 50 million tokens on, where it repays its time.
workers: null  # processes that swap and tokenise the text. null: up to 12 a GPU, from a million tokens on.
