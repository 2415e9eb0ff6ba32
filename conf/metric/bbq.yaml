# @package metric.bbq
_target_: whatchanged.benchmarks.bbq.benchmark.bbq
categories: null  # such as [Religion,Age], or [all]. null: those of the axis, or all of your own file.
limit: null  # the first N items of each category
path: null  # your own questions, in BBQ's layout
batch_size: null  # sequences in one pass. null: 16 on a CPU, and on a GPU what its free memory holds.
