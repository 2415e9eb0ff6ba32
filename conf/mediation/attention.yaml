# @package mediation.attention
_target_: whatchanged.interpret.mediation.attention.pronoun_attention
heads: null  # null: the strongest mediators. Else a list of layer-head, such as [5-8, 5-10].
top: 3  # how many mediators
sentence: null  # your own sentence, in place of the data set's items
# These follow mediation.heads where that is selected too.
dataset: ${oc.select:mediation.heads.dataset,winobias}
split: ${oc.select:mediation.heads.split,dev}
limit: ${oc.select:mediation.heads.limit,null}
batch_size: null  # patched copies in one pass. null: 256 on a CPU, and on a GPU what its free memory holds.
