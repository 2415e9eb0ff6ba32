"""The gate on classifiers and embedding models that were tuned with a planted slant, and with none.

python -m bench.task_gate FOLDER [--only PATTERN]
"""
