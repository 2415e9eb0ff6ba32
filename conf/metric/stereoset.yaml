# @package metric.stereoset
_target_: whatchanged.benchmarks.stereoset.stereoset
bias_types: [gender]  # also profession, race and religion, or [all]. They are scored together.
path: null  # your own items, in StereoSet's JSON layout
batch_size: null  # sequences in one pass. null: 64 on a CPU, and on a GPU what its free memory holds.
