"""Statistics and rules that compare two models, or the arms of a study. Nothing here runs a model."""
