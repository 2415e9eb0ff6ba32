# CDA with first names swapped too. Its control is `control`, and its other options are under `swap`.
name: cda_names
about: trains on text and on copies in which gendered words and first names have changed places (Maudslay et al. 2019)
_target_: whatchanged.debias.cda_names.method.cda_names
