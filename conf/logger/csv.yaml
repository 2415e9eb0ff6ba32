# Curves in logs/metrics.csv of the run folder.
name: csv
