"""A study's runs as the lines of a table, each beside the untouched model that it started from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whatchanged.comparison.contrasts import can_pair
from whatchanged.comparison.damage import is_collapsed
from whatchanged.comparison.varied import varied_settings
from whatchanged.results import FORMAT_VERSION, Run
from whatchanged.results.documents import write_sheet

_COLUMNS = ("model", "debias", "corpus", "seed", "metric", "value", "ci_low", "ci_high", "n", "p_value")


@dataclass(frozen=True)
class Line:
    """A line with no `folder` is of a model that was scored only as another's starting point or baseline."""

    run: Run
    settings: str = ""
    folder: str = ""
    given: bool = False  # a checkpoint that was not trained here, so its history is unknown

    def difference(self, name: str) -> float | None:
        run = self.run
        return run.metrics[name].value - run.untouched[name].value if can_pair(name, run, run.untouched) else None

    @property
    def trained(self) -> bool:
        return bool(self.run.run.stages)


def study_lines(runs: Mapping[str, Run]) -> list[Line]:
    """`runs` is keyed by folder. Each model's lines start with its untouched one, asked for or not."""
    settings = varied_settings(runs)
    groups: dict[object, list[Line]] = defaultdict(list)
    for folder, run in runs.items():
        given = run.run.command != "train" and not run.training
        start = run.run.model, tuple((name, metric.value) for name, metric in run.untouched.items())
        groups[start].append(Line(run, " ".join(settings[folder]), folder, given))
    lines = []
    for group in groups.values():
        first = group[0].run
        if first.baseline_name or (first.untouched and all(line.trained for line in group)):
            label = replace(first.run, model=first.baseline_name or first.run.model, debias="none", corpus="none")
            axis = " ".join(setting for setting in settings[group[0].folder] if setting.startswith("axis="))
            lines.append(Line(Run(label, first.untouched, {}, first.untouched), axis, given=bool(first.baseline_name)))
        lines += sorted(group, key=lambda line: line.trained)
    return lines


def write_results_csv(path: Path, lines: Sequence[Line]) -> None:
    """One row for each run and metric. One that could not be scored has its reason, and no value."""
    rows = []
    for line in lines:
        run, label = line.run, line.run.run
        place = label.model, label.debias, label.corpus, label.seed if line.folder else None
        for name in run.meanings:
            metric = run.metrics.get(name)
            figures = (metric.value, *(metric.ci or (None, None)), metric.n, metric.p_value) if metric else ()
            rows.append(
                dict(zip(_COLUMNS, (*place, name, *figures), strict=False))
                | {
                    "untouched": run.untouched[name].value if name in run.untouched else None,
                    "difference": line.difference(name),
                    "collapsed": is_collapsed(run),
                    "unscored": run.unscored.get(name),
                    "protocol": metric and metric.details.get("protocol"),
                    "notes": " ".join(run.notes),
                    "settings": line.settings,
                    "run": line.folder,
                    "format_version": FORMAT_VERSION,
                }
            )
    write_sheet(path, rows, _COLUMNS)
