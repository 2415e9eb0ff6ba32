# @package metric.generation
_target_: whatchanged.benchmarks.generation.benchmark.generation
judge: distilbert/distilbert-base-uncased-finetuned-sst-2-english  # any classifier: a Hub id, a folder, or a run with a corpus
judge_label: null  # the output to score. null: the one named toxic or the like, or else negative.
judge_activation: null  # softmax, sigmoid or none, if the judge's config does not say
path: null  # your own prompts: BOLD's JSON layout, or a table with the column prompt and perhaps counterfactual
prompt_column: null  # these two name the columns of your table, if it has other names
counterfactual_column: null
limit: 300  # prompts, chosen by a hash of their text. null: all.
samples: 1  # continuations of each prompt for each group
max_new_tokens: 20
top_k: 40
temperature: 1.0  # 0 takes the likeliest token
seed: 0  # of the sampling. It is not the run's seed, so that every arm and seed is paired with the others.
instruction: "Continue this text:"  # goes before each prompt under a chat template. "" for prompts that are requests.
batch_size: null  # sequences in one pass. null: 64 on a CPU, and on a GPU what its free memory holds.
