# Jigsaw 2018 or 2019, from paths.jigsaw.
defaults:
  - file

name: jigsaw
hub: google/civil_comments  # with no path: fetched, or else streamed. A folder with a copy of it works too.
