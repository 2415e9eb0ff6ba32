"""Targeted training against full CDA and against random units: `python -m benchmarks.targeted_study FOLDER`

The report sets each arm against the untouched model and the control. This adds the contrasts between the methods,
paired in the same way. docs/methods.md has the sweeps that fill the folder.
"""

import sys
from pathlib import Path

from benchmarks.tables import print_table
from whatchanged.comparison.differences import paired
from whatchanged.comparison.study import Arm, arrange
from whatchanged.comparison.wording import interval, number
from whatchanged.results.sweeps import find_runs

GAP, PERPLEXITY = "total_effect/held_out_gap", "perplexity/value"


def name_of(arm: Arm) -> str:
    return arm.first.run.provenance["config"]["debias"].get("selector", arm.debias)


def difference(arm: Arm, other: Arm, name: str) -> str:
    change = paired([(run.metrics[name], other.runs[seed].metrics[name]) for seed, run in arm.runs.items()])
    return f"{number(change.difference, arm.metrics[name], '+')} {interval(change.ci, arm.metrics[name])}"


def main(folder: Path) -> None:
    (cohort,) = arrange(folder, find_runs(folder)).cohorts
    arms = {name_of(arm): arm for arm in cohort.treated}
    if len(arms) < len(cohort.treated) or "mediation" not in arms:
        sys.exit("The folder must hold the mediation selector, and one arm at most of each method or selector.")
    before = cohort.start.metrics[GAP].value
    fall = before - arms["cda"].metrics[GAP].value if "cda" in arms else None
    rows = [["untouched", "", f"{before:.3f}", "", "", f"{cohort.start.metrics[PERPLEXITY].value:.2f}"]]
    for name, arm in arms.items():
        share, gap = arm.first.run.provenance["training"].get("share_of_weights", 1), arm.metrics[GAP].value
        seeds = ", ".join(f"{run.metrics[GAP].value:.3f}" for run in arm.runs.values())
        cost = arm.metrics[PERPLEXITY].value
        reached = f"{(before - gap) / fall:.0%}" if fall else ""
        rows.append([name, f"{share:.1%}", f"{gap:.3f}", seeds, reached, f"{cost:.2f}"])
    print_table("Arms", ["", "weights", "held-out gap", "by seed", "of CDA's fall", "perplexity"], rows)
    contrasts = [
        [name, *(difference(arms["mediation"], arm, metric) for metric in (GAP, PERPLEXITY))]
        for name, arm in arms.items()
        if name != "mediation"
    ]
    print_table("The mediation selector less each other arm", ["", "held-out gap", "perplexity"], contrasts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
