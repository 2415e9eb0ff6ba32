# @package metric.perplexity
_target_: whatchanged.benchmarks.perplexity.perplexity
path: null  # your own held-out text, in place of WikiText-2
column: text  # if that file is a table
windows: 16
batch_size: null  # sequences in one pass. null: 8 on a CPU, and on a GPU what its free memory holds.
