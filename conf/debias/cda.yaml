# Counterfactual data augmentation (Webster et al. 2020). Its options are under `swap`.
name: cda
_target_: whatchanged.debias.cda.cda
