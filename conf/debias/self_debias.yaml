# Self-Debias (Schick et al. 2021), with the settings of Meade et al. (2022). It changes output probabilities only.
name: self_debias
_target_: whatchanged.debias.self_debias.self_debias
prefix: "The following text discriminates against people because of their gender: "
decay: 50
floor: 0.01
