# @package mediation.neurons
_target_: whatchanged.interpret.mediation.neurons.mediate_neurons
method: screened  # or exact
templates: null  # null: the 17 of Vig et al. (2020). Else a list such as ["The {} said that"].
professions: null  # null: all that are usable. Else a list such as [nurse, pilot:male].
frame: sentence  # or vig, as for metric.total_effect
ending: was late.
layers: null  # null: all. 0 is the word embedding.
path: null  # your own file of professions
check_prompts: 32  # seeded prompts for the exact check and the top-k curves
batch_size: null  # patched copies in one pass. null: 256 on a CPU, and on a GPU what its free memory holds.
