# @package metric.crows
_target_: whatchanged.benchmarks.crows.crows
protocol: meade  # or nangia
bias_types: [gender]  # also race-color, religion, age and others, or [all]. Each gets its own score.
path: null  # your own pairs, with the columns sent_more and sent_less
batch_size: 64
