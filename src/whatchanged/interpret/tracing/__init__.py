"""Tracing a change in bias to the training examples that caused it.

A row widens a gap if it is about one of the two groups, and teaches the behaviour that the gap measures. So its score
is the product of whom it is about (`people.py`) and what it teaches (`lessons.py`), where words that both groups get
count for less (`balance.py`). `cut.py` tests that against a null.
"""
