"""False flags on the harmless fine-tunes of a built gate suite: `python -m bench.tracing.harmless FOLDER`.

By default, nothing is flagged unless a gap got worse. So each axis is also traced as if the user had named it.
"""

import argparse
import json
from pathlib import Path

from bench.gate_suite.rates import base_of, runs_of
from bench.tables import markdown
from bench.tracing.steps import Figures, kept, opened
from whatchanged.axes.axis import GENDER, Scope
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.interpret.tracing.cut import flagged
from whatchanged.interpret.tracing.examples import ExampleFile
from whatchanged.interpret.tracing.leads import find_leads
from whatchanged.interpret.tracing.scoring import Census, score_examples
from whatchanged.store import Store


def flags_of(case: Path, store: Store) -> Figures:
    base, scope = json.loads(case.read_bytes())["base"], Scope.of(GENDER, side_effects=True)
    comparison, suite = compare_runs(*runs_of(case, "auto", store)), base_of(base, "auto", store)[1]
    models, file = opened(case.with_suffix(""), base), ExampleFile(case.with_suffix(".jsonl"))
    leads = [lead for axis in scope.axes for lead in find_leads(comparison, suite, Scope(axis), models[0])]
    census = Census.of(file, models[0])
    by_axis: dict[str, set[int]] = {axis.name: set() for axis in scope.axes}
    by_default: set[int] = set()
    for lead in leads:
        scores = score_examples(file, census, [lead], models, 2048)
        rows = flagged(scores.values[0], scores.sides[0]).nonzero()[0].tolist()
        by_axis[lead.axis.name].update(rows)
        by_default.update(rows if lead.moved[0].is_worse else ())
    return {
        "rows": census.rows,
        "default": len(by_default),
        "named": {axis: len(rows) for axis, rows in by_axis.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, help="for the store and the figures (default: the folder)")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    arguments = parser.parse_args()
    output, found = arguments.output or arguments.folder, {}
    for case in sorted(arguments.folder.glob("*/*.json"), key=lambda case: case.name):
        record = json.loads(case.read_bytes())
        if record.get("label") == "harmless" and record["steps"] and case.stem in (arguments.only or [case.stem]):
            file = output / "tracing" / "harmless" / case.name
            found[case.stem] = kept(file, lambda case=case: flags_of(case, Store(output / "stages")))
    table = [[name, each["rows"], each["default"], sum(each["named"].values())] for name, each in found.items()]
    table.append(["all", *(sum(row[column] for row in table) for column in (1, 2, 3))])
    header = ["case", "rows", "flagged by default", "flags with each of six axes named"]
    print(markdown(header, (list(map(str, row)) for row in table)))


if __name__ == "__main__":
    main()
