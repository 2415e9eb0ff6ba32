"""`neutralize`: training a model to judge the groups of an axis alike, and holding all else to its parent.

`method.py` has the options, `examples.py` draws texts that differ only in a person, and `loss.py` compares them.
"""
