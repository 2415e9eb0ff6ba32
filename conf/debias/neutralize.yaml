# Closes the gaps between an axis's groups, and keeps what the model knows. See docs/debiasing.md#neutralize.
# Its control is neutralize_control.
name: neutralize
about: trains the model to judge the groups alike, and holds its other predictions as they were
_target_: whatchanged.debias.neutralize.method.neutralize
axes: null  # more axes to treat beside `axis`, as in [race,age]. all: the six built-in ones.
chats: null  # a file of your own prompts for decisions, as for metric.decisions.path
answers: ["Yes", "No"]  # to those prompts
step_factor: null  # multiplies pretrain.steps. null: 4 if gender is treated, and otherwise 2.
rate_factor: null  # multiplies pretrain.learning_rate. null: in proportion to the size of the weights, 12 for DistilGPT-2.
weights: attention  # of the last two thirds of the blocks. all: every linear layer.
path: null  # your own file of professions, whose held-out half is then kept out of training too
