"""Targeted training against full CDA and against random units: `python -m bench.targeted_study FOLDER`

The report sets each arm against the untouched model and the control. This adds the contrasts between the methods,
paired in the same way. These sweeps fill the folder:

    whatchanged train -m model=distilgpt2 pretrain.steps=30 seed=0,1,2 'metric=[total_effect,perplexity]' \\
        debias=control,cda hydra.sweep.dir=FOLDER/full
    whatchanged train -m model=distilgpt2 pretrain.steps=30 seed=0,1,2 'metric=[total_effect,perplexity]' \\
        debias=targeted debias.selector=mediation,random,early hydra.sweep.dir=FOLDER/parts
"""

import sys
from pathlib import Path

from bench.columns import DEFINITIONAL_GAP, HELD_OUT_GAP, PERPLEXITY, RELATIVE_GAP, difference, only_cohort
from bench.tables import markdown
from whatchanged.comparison.study import Arm

COLUMNS = (HELD_OUT_GAP, DEFINITIONAL_GAP, RELATIVE_GAP, PERPLEXITY)


def name_of(arm: Arm) -> str:
    return arm.first.run.provenance["config"]["debias"].get("selector", arm.debias)


def main(folder: Path) -> None:
    start, treated = only_cohort(folder)
    arms = {name_of(arm): arm for arm in treated}
    if len(arms) < len(treated) or "mediation" not in arms:
        sys.exit("The folder must hold the mediation selector, and one arm at most of each method or selector.")
    titles = [column.title for column in COLUMNS]
    rows = [["untouched", "", *(column.value(start) for column in COLUMNS), "", ""]]
    for name, arm in arms.items():
        share = arm.first.run.training.get("share_of_weights", 1)
        apart = "" if name == "mediation" else difference(arms["mediation"], arm, RELATIVE_GAP.metric)
        verdict = f"`{arm.verdict.verdict}`" if arm.verdict else ""
        rows.append([f"`{name}`", f"{share:.1%}", *(column.cell(arm) for column in COLUMNS), apart, verdict])
    print(markdown(["", "weights trained", *titles, "relative gap: `mediation` minus this", "verdict"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
