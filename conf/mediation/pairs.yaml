# @package mediation.pairs
_target_: whatchanged.interpret.mediation.pairs.mediate_pairs
path: null  # your file, with the columns prompt, counterfactual, continuation and alternative
unit_column: null  # rows with one value here are averaged and resampled together. null: `unit`, or else each row.
limit: null  # the first N rows
mediators: [neurons, heads]  # heads are exact, and take most of the time
method: screened  # for neurons. Or exact.
layers: null  # of neurons. null: all. 0 is the word embedding.
check_prompts: 32  # seeded pairs for the exact check and the top-k curves
frame: sentence  # or vig, as for metric.total_effect
ending: null  # what a masked model reads after a prompt with no blank. null: "was late." after he and she, else "."
batch_size: null  # patched copies in one pass. null: 256 on a CPU, and on a GPU what its free memory holds.
