"""The total effect of gender on the choice of pronoun, and the measures of whether gender is kept."""
