# Any labelled data set on the Hugging Face Hub. Its columns are text and label, unless you name others.
defaults:
  - file

name: hub
hub: null  # its id, or a folder with a copy of it
subset: null
test_split: null  # its split that is held out for the test. null: a part of its train split.
