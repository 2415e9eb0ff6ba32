name: leace
about: changes the last hidden state by the least that gives all groups one mean (Belrose et al. 2023)
_target_: whatchanged.debias.leace.leace
sentences: 2000  # sentences of `text` about one group to fit on, each with its counterfactuals
