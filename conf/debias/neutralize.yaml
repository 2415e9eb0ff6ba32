# Removes the stereotype and keeps gender. See docs/debiasing.md#neutralize. Its control is neutralize_control.
name: neutralize
about: trains the model to prefer no pronoun after a word that gives no gender, and holds its other predictions as they were
_target_: whatchanged.debias.neutralize.method.neutralize
step_factor: null  # multiplies pretrain.steps. null: 3 for a causal model, and 5 for a masked one.
rate_factor: null  # multiplies pretrain.learning_rate. null: 6 (causal) or 4 (masked); a third for all weights, a sixth with LoRA.
weights: attention  # of the last two thirds of the blocks. all: every linear layer.
traits: 0.0  # the share of examples with a trait or an activity, in place of a job or a role
twins: none  # also match the predictions for a text and its counterfactual: written (our own) or text (from `text`)
path: null  # your own file of professions, whose held-out half is then kept out of training too
