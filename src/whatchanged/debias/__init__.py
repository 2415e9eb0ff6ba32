"""Debiasing methods, one module each, and the gender swap that they share."""
