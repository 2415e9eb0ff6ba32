"""Short fine-tunes that are known to be harmful or harmless, against which the gate's error rates are measured.

The suite imports nothing from `whatchanged`, and its labels come from a probe of its own.
"""
