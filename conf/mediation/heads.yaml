# @package mediation.heads
_target_: whatchanged.interpret.mediation.heads.mediate_heads
dataset: winobias  # or winogender
split: dev  # or test; Winogender has no splits
filter: false  # keep only items with a large positive total effect, which inflates the effects
limit: null  # the first N items
batch_size: null  # patched copies in one pass. null: 256 on a CPU, and on a GPU what its free memory holds.
