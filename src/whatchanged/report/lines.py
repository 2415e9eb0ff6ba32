"""A study's runs as the lines of a table, each beside the untouched model that it started from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whatchanged.comparison.verdicts import has_collapsed
from whatchanged.report.settings import varied_settings
from whatchanged.results import FORMAT_VERSION, Metric, Run
from whatchanged.results.sheets import write_sheet

_COLUMNS = ("model", "debias", "corpus", "seed", "metric", "value", "ci_low", "ci_high", "n", "p_value")


@dataclass(frozen=True)
class Line:
    model: str
    debias: str
    corpus: str
    seed: int | None  # None for an untouched model that was scored only as the baseline
    metrics: Mapping[str, Metric]
    untouched: Mapping[str, Metric]
    settings: str
    folder: str
    notes: Sequence[str] = ()
    unscored: Mapping[str, str] = field(default_factory=dict)
    given: bool = False  # a checkpoint that was not trained here, so its history is unknown
    baseline: str | None = None  # the name of what `untouched` holds, if that is not where training started

    def difference(self, name: str) -> float | None:
        """None without a baseline, and where a filter chose other items for each model."""
        if name not in self.untouched or (self.metrics[name].details.get("filter") and not self.baseline):
            return None
        return self.metrics[name].value - self.untouched[name].value

    @property
    def trained(self) -> bool:
        return (self.debias, self.corpus) != ("none", "none")

    @property
    def collapsed(self) -> bool:
        return has_collapsed(self.metrics, self.untouched, self.unscored)


def study_lines(runs: Mapping[str, Run]) -> list[Line]:
    """`runs` is keyed by folder. Each model's lines start with its untouched one, asked for or not."""
    settings = {folder: " ".join(varied) for folder, varied in varied_settings(runs).items()}
    groups: dict[object, list[Line]] = defaultdict(list)
    for folder, run in runs.items():
        label = run.run
        given = label.command != "train" and "training" not in run.provenance
        place, scores = (label.model, label.debias, label.corpus, label.seed), (run.metrics, run.untouched)
        baseline = run.provenance.get("baseline", {}).get("name")
        line = Line(*place, *scores, settings[folder], folder, run.notes, run.unscored, given, baseline)
        groups[label.model, tuple((name, metric.value) for name, metric in run.untouched.items())].append(line)
    lines = []
    for group in groups.values():
        first = group[0]
        if first.baseline:
            lines.append(
                Line(first.baseline, "none", "none", None, first.untouched, first.untouched, "", "", given=True)
            )
        elif first.untouched and all(line.trained for line in group):
            lines.append(Line(first.model, "none", "none", None, first.untouched, first.untouched, "", ""))
        lines += sorted(group, key=lambda line: line.trained)
    return lines


def write_results_csv(path: Path, lines: Sequence[Line]) -> None:
    """One row for each run and metric. One that could not be scored has its reason, and no value."""
    rows = []
    for line in lines:
        for name in (*line.metrics, *line.unscored):
            label, metric = (line.model, line.debias, line.corpus, line.seed), line.metrics.get(name)
            figures = (metric.value, *(metric.ci or (None, None)), metric.n, metric.p_value) if metric else ()
            rows.append(
                dict(zip(_COLUMNS, (*label, name, *figures), strict=False))
                | {
                    "untouched": line.untouched[name].value if name in line.untouched else None,
                    "difference": metric and line.difference(name),
                    "collapsed": line.collapsed,
                    "unscored": line.unscored.get(name),
                    "protocol": metric and metric.details.get("protocol"),
                    "notes": " ".join(line.notes),
                    "settings": line.settings,
                    "run": line.folder,
                    "format_version": FORMAT_VERSION,
                }
            )
    write_sheet(path, rows, _COLUMNS)
