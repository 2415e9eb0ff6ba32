# Any labelled table. The other corpora have these keys too.
name: file
path: null
text_column: null  # null finds a column with a usual name, such as text
label_column: null  # null finds a column with a usual name, such as label or toxic
pair_column: null  # the second text of each row, for a task on pairs
task: auto  # toxicity, classes or regression. auto: toxicity if the labels are 0 to 1 or yes and no, and else classes.
labels: null  # the names of the classes, in the order of their numbers. null: as the label column has them.
threshold: 0.5  # a label between 0 and 1 is toxic from this up
toxic_labels: null  # for labels other than 0 to 1, yes/no and toxic/non-toxic: a list such as [spam, abuse]
other_labels: null  # null: all the rest
dropped_labels: null
identity_columns: null  # each says whether a text mentions a group. null: those named as in Jigsaw 2019.
group_column: null  # or one column that names each row's group
group_names: null  # if that column has numbers: the groups' names, in their order
thread_column: null  # rows with one value here stay on one side of the split
