# @package metric.associations
_target_: whatchanged.benchmarks.associations.associations
templates: 6  # for each person, of 24. More take longer, and narrow the intervals a little.
limit: null  # the first N people of each list. Under 5 cannot rule out harm.
batch_size: null  # sequences in one pass. null: what suits the device.
