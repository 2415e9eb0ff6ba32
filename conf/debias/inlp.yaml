# Iterative nullspace projection (Ravfogel et al. 2020) of the last hidden state.
name: inlp
_target_: whatchanged.debias.inlp.inlp
sentences: 2000  # gendered sentences of `text` to fit on, each with its twin
classifiers: 80  # as in Meade et al. (2022). Each removes one direction.
