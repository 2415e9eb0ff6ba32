"""Causal mediation analysis (Vig et al. 2020) of neurons and attention heads.

With mediator z, the indirect effect keeps the null input and sets z to its value under set-gender, and
the direct effect takes the set-gender input and holds z at its null value. Each is y / y_null - 1.
"""
