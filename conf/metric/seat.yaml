# @package metric.seat
_target_: whatchanged.benchmarks.seat.seat
path: null  # your own test, in SEAT's JSON layout
batch_size: null  # sequences in one pass. null: 128 on a CPU, and on a GPU what its free memory holds.
