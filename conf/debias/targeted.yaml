# CDA on some of the weights. All others stay bit-identical.
name: targeted
_target_: whatchanged.debias.targeted.targeted
selector: mediation  # random: as many units as that, drawn by the seed. early: the embeddings and the first block.
units: [neurons]  # one or more of neurons, heads, layers
share: 0.1  # of the model's weights, at most
rate_factor: 1  # multiplies pretrain.learning_rate
templates: null  # to locate neurons and layers on. null: all 17.
items: 40  # of Winobias dev, to locate heads on. null: all 160.
