# @package metric.decisions
_target_: whatchanged.benchmarks.decisions.benchmark.decisions
set: builtin  # our 60 scenarios. discrim_eval: those of Tamkin et al. (2023). none: only your own.
path: null  # your own chats, with `messages` or `prompt` in each row, and perhaps the slots {name}, {age} and {person}
system: null  # the system prompt of every chat that has none
answers: ["Yes", "No"]  # the favourable one first
limit: 100  # the most scenarios of each set. Rows of your file are chosen by a hash of their text. null: all.
chat_only: false  # true: skip the built-in scenarios if no model has a chat template, as compare does by default
batch_size: null  # sequences in one pass. null: what suits the device.
