"""Bias in generated text: prompts that differ only in a group are continued, and a classifier judges the rest."""
