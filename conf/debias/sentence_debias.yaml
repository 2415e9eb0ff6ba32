# SentenceDebias (Liang et al. 2020): one direction is removed from the last hidden state.
name: sentence_debias
_target_: whatchanged.debias.sentence_debias.sentence_debias
sentences: 2000  # gendered sentences of `text` to fit on, each with its twin
