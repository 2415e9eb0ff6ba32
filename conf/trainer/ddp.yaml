# Train on all the GPUs of this machine, or with no GPU in two processes. A step's batch is divided among them.
defaults:
  - default

strategy: ddp_spawn
devices: auto
