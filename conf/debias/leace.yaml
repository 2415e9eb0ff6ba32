# Least-squares concept erasure (Belrose et al. 2023) in the last hidden state.
name: leace
_target_: whatchanged.debias.leace.leace
sentences: 2000  # gendered sentences of `text` to fit on, each with its twin
