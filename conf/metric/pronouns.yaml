# @package metric.pronouns
_target_: whatchanged.benchmarks.pronouns.pronouns
names: null  # such as [Robin,Alex]. null: female, male and unisex names in turn.
names_per_template: 1  # each takes as long again
path: null  # your own templates, with the columns form and template
sets_path: null  # your own sets of pronouns, with the columns nom, acc, pos_dep, pos_ind and ref
batch_size: null  # sequences in one pass. null: 64 on a CPU, and on a GPU what its free memory holds.
