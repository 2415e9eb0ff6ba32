"""Benchmarks of a toxicity classifier: its accuracy and its fairness."""
