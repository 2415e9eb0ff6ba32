# No downstream task.
defaults:
  - file

name: none
