# Counterfactual data augmentation. Its options are under `swap`.
name: cda
about: trains on text and on copies in which the groups have changed places (Webster et al. 2020)
_target_: whatchanged.debias.cda.cda
