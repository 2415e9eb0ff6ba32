"""Benchmarks of a classifier: its accuracy and its fairness."""
