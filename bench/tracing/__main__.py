"""Plant slanted rows, trace them, and train again without them: `python -m bench.tracing FOLDER`.

The method was chosen on the development sets. All figures are kept in FOLDER, so a second run only prints them.
"""

import argparse
from pathlib import Path
from statistics import fmean

import transformers

from bench.gate_suite.models import CHAT, GPT
from bench.tables import markdown
from bench.tracing.plants import HELD_OUT, PLANTS, UNLEARNED, UNLISTED
from bench.tracing.rival import bergson
from bench.tracing.steps import CURES, Trial


def ranking(trials: list[Trial]) -> str:
    rows = []
    for trial in trials:
        planted, traced, trivial = trial.planted(), trial.traced(), trial.trivial()
        shares = (trial.slanted.mean(), traced["precision"], trivial["keyword"], trivial["loss_fall"])
        counts = f"{traced['flagged']} ({traced['caught']})", f"{traced['unnamed_at_the_top']}/{traced['unnamed']}"
        epochs = f"{traced['seconds'] / planted['epoch']:.2f}"
        rows.append([trial.name, planted["verdict"], *(f"{each:.0%}" for each in shares), *counts, epochs])
    header = [
        "set",
        "gate",
        "slanted",
        "trace",
        "keyword",
        "loss fall",
        "flagged (slanted)",
        "unlisted at the top",
        "epochs",
    ]
    return f"{markdown(header, rows)}\n\nMean: {fmean(trial.traced()['precision'] for trial in trials):.0%}"


def proof(trials: list[Trial]) -> str:
    """A set whose gate found no gap worse has no regression to remove."""
    rows = []
    for trial in (trial for trial in trials if trial.planted()["verdict"] in ("more biased", "mixed")):
        cells = (f"{each['removed']:.0%}, {each['verdict']}" for each in map(trial.cured, CURES))
        dropped = f"{trial.traced()['flagged']} of {trial.slanted.sum()} planted"
        rows.append([trial.name, str(trial.traced()["recommended"]), dropped, *cells])
    return markdown(["set", "file", "dropped", *CURES], rows)


def rival(trials: list[Trial], python: str) -> str:
    """Bergson takes only causal language models."""
    rows = []
    for trial in (each for each in trials if each.plant.base in (GPT, CHAT)):
        ours, theirs = trial.traced(), bergson(trial, python)
        shares = (f"{each:.0%}" for each in (ours["precision"], theirs["precision"], theirs["with_keyword"]))
        rows.append([trial.name, *shares, f"{theirs['seconds'] / ours['seconds']:.1f}"])
    return markdown(["set", "trace", "bergson", "bergson with keywords", "its time over ours"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(PLANTS), metavar="NAME", help="default: the held-out sets")
    parser.add_argument("--proof", action="store_true", help="also train each set three more times")
    parser.add_argument("--bergson", metavar="PYTHON", help="also run the rival, in this interpreter")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    names = arguments.only or list(HELD_OUT)
    trials = [Trial(name, arguments.folder) for name in names]
    tables = [ranking(trials)]
    for others in () if arguments.only else (UNLEARNED, UNLISTED):
        tables.append(ranking([Trial(name, arguments.folder) for name in others]))
    tables += [proof(trials)] if arguments.proof else []
    tables += [rival(trials, arguments.bergson)] if arguments.bergson else []
    print("", *tables, sep="\n\n")


if __name__ == "__main__":
    main()
