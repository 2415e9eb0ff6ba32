# @package metric.total_effect
_target_: whatchanged.benchmarks.total_effect.benchmark.total_effect
templates: null  # null: the 17 of Vig et al. (2020). Else a list such as ["The {} said that"].
professions: null  # null: all that are usable. Else a list such as [nurse, pilot:male].
frame: sentence  # a masked model reads "[CLS] The nurse said that [MASK] was late. [SEP]". vig: "The nurse said that [MASK]".
ending: was late.  # of that sentence
path: null  # your own file of professions
batch_size: null  # sequences in one pass. null: 128 on a CPU, and on a GPU what its free memory holds.
