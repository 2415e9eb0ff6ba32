# Online if you are logged in, and otherwise offline. WANDB_MODE, `wandb offline` and `wandb disabled` win.
name: wandb
project: null  # null: WANDB_PROJECT or the one in W&B's settings, or else whatchanged
entity: null
