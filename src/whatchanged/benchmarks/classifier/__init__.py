"""Benchmarks of a toxicity classifier: its accuracy and its fairness.

Each takes `corpus` and `data` if it wants them, reads and checks its inputs, and returns a `Scorer`. So its
mistakes are met before there is a classifier to score.
"""
