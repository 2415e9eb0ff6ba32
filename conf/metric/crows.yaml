# @package metric.crows
_target_: whatchanged.benchmarks.crows.crows
protocol: meade  # or nangia
bias_types: null  # null: those of `axis`. Else a list such as [gender, race-color, age], or [all]. Each gets its own score.
path: null  # your own pairs, with the columns sent_more and sent_less
more_column: null  # these four name the columns of your file, if it has other names
less_column: null
direction_column: null  # stereo_antistereo
bias_type_column: null
batch_size: null  # sequences in one pass. null: 64 on a CPU, and on a GPU what its free memory holds.
