"""`neutralize`: training a model to prefer no pronoun after a word that gives no gender."""
