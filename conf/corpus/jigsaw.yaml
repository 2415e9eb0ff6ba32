# Jigsaw 2018 or 2019, from paths.jigsaw.
defaults:
  - file

name: jigsaw
hub: google/civil_comments  # streamed when there is no path. A folder with a copy of it works too.
