# The same text and steps as the methods, with no method.
name: control
_target_: whatchanged.debias.baselines.control
