# Online if you are logged in, and otherwise offline. WANDB_MODE wins.
name: wandb
project: null  # null: WANDB_PROJECT, or else whatchanged
entity: null
