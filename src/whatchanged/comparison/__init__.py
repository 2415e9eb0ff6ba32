"""Paired comparison of two checkpoints, or of two arms over several seeds."""
