name: inlp
about: removes from the last hidden state the directions that a series of classifiers of the group use (Ravfogel et al. 2020)
_target_: whatchanged.debias.inlp.inlp
sentences: 2000  # sentences of `text` about one group to fit on, each with its counterfactuals
classifiers: null  # for gender each removes one direction. null: 80 for a masked model and 10 for a causal one (Meade et al. 2022).
