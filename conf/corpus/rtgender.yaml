# RtGender (Voigt et al. 2018), from paths.rtgender. It has no toxicity label: negative sentiment is a proxy.
defaults:
  - file

name: rtgender
text_column: response_text
label_column: sentiment
toxic_labels: [Negative]  # a label in two lists counts in the first
other_labels: [Positive, Neutral]
dropped_labels: [Mixed]
group_column: op_gender
thread_column: post_text  # responses to one post stay on one side of the split
