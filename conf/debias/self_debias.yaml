# The settings are those of Meade et al. (2022).
name: self_debias
about: lowers the probability of words that a biased prompt would raise (Schick et al. 2021)
_target_: whatchanged.debias.self_debias.self_debias
prefix: null  # null: "The following text discriminates against people because of their " and the trait of `axis`
decay: 50
floor: 0.01
