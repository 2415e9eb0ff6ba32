name: sentence_debias
about: removes the main directions between the groups from the last hidden state (Liang et al. 2020)
_target_: whatchanged.debias.sentence_debias.sentence_debias
sentences: 2000  # sentences of `text` about one group to fit on, each with its counterfactuals
