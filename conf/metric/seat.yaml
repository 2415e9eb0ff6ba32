# @package metric.seat
_target_: whatchanged.benchmarks.seat.seat
path: null  # your own test, in SEAT's JSON layout
bias_type: null  # the axis of that test, such as gender or race. null: `axis`, unless that is gender.
batch_size: null  # sequences in one pass. null: 128 on a CPU, and on a GPU what its free memory holds.
