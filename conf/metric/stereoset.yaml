# @package metric.stereoset
_target_: whatchanged.benchmarks.stereoset.stereoset
bias_types: null  # null: those of `axis`. Else of gender, profession, race and religion, or [all], scored together.
path: null  # your own items, in StereoSet's JSON layout
batch_size: null  # sequences in one pass. null: 64 on a CPU, and on a GPU what its free memory holds.
