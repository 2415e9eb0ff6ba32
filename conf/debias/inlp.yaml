name: inlp
about: removes from the last hidden state the directions that a series of gender classifiers use (Ravfogel et al. 2020)
_target_: whatchanged.debias.inlp.inlp
sentences: 2000  # gendered sentences of `text` to fit on, each with its twin
classifiers: null  # each removes one direction. null: 80 for a masked model and 10 for a causal one (Meade et al. 2022).
