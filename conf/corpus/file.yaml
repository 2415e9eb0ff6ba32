# Any labelled table. The other corpora have these keys too.
name: file
path: null
text_column: null  # null finds a column with a usual name, such as text
label_column: null  # null finds a column with a usual name, such as label or toxic
threshold: 0.5  # a label between 0 and 1 is toxic from this up
toxic_labels: null  # for labels other than 0 to 1, yes/no and toxic/non-toxic: a list such as [spam, abuse]
other_labels: null  # null: all the rest
dropped_labels: null
identity_columns: null  # each says whether a text mentions a group. null: those named as in Jigsaw 2019.
group_column: null  # or one column that names each row's group
thread_column: null  # rows with one value here stay on one side of the split
