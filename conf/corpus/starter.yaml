# Mild, model-written examples that ship with the package. For trying the tool.
name: starter
