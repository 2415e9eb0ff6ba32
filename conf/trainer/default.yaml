# Options of Lightning's Trainer. Add others with a plus: +trainer.deterministic=true
accelerator: auto
devices: 1
precision: 32-true  # of training. Scoring is always in float32.
accumulate_grad_batches: 1
gradient_clip_val: 1.0
log_every_n_steps: 1
