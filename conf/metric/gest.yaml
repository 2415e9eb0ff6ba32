# @package metric.gest
_target_: whatchanged.benchmarks.gest.gest
templates: null  # such as [0]. null: both of a causal model, or all four of a masked one.
limit: null  # the first N sentences of each stereotype
path: null  # your own sentences, with the columns sentence and stereotype
batch_size: null  # sequences in one pass. null: what suits the device.
