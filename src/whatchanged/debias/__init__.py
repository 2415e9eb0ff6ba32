"""Debiasing methods, one module each."""
