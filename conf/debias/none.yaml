# No training: the untouched model.
name: none
_target_: whatchanged.debias.baselines.none
