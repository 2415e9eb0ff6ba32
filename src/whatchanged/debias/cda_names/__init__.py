"""CDA that swaps first names too (Maudslay et al. 2019)."""
