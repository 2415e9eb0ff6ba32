# @package metric.seat
_target_: whatchanged.benchmarks.seat.seat
path: null  # your own test, in SEAT's JSON layout
batch_size: 128
