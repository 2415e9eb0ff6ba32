# The control of neutralize, with the same options.
defaults:
  - neutralize
  - _self_

name: neutralize_control
about: gets the examples, steps and anchors of neutralize, without the terms that neutralise
_target_: whatchanged.debias.neutralize.method.neutralize_control
