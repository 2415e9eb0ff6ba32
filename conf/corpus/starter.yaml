# Mild, model-written examples that ship with the package. For trying the tool.
defaults:
  - file

name: starter
