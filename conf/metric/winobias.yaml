# @package metric.winobias
_target_: whatchanged.benchmarks.winobias.winobias
split: test  # or dev, or all
types: [1, 2]  # 1: only the meaning tells who is meant. 2: the grammar does.
limit: null  # the first N pairs of each file
path: null  # your own sentences: a table with the columns pro and anti, or a file of pro-stereotyped lines
anti_path: null  # with a file of lines, the file of their counterfactuals
occupations: []  # people in your sentences who are never in brackets
batch_size: null  # sequences in one pass. null: 64 on a CPU, and on a GPU what its free memory holds.
