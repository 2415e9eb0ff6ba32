# 4,454 gender-balanced Wikipedia passages (Webster et al. 2018), a 2 MB download.
name: gap
