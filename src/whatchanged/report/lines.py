"""A study's runs as the lines of a table, each beside the untouched model that it started from."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whatchanged.results import FORMAT_VERSION, Metric, Run
from whatchanged.results.sheets import write_sheet

# Above this multiple of the untouched model's perplexity, a model counts as collapsed.
COLLAPSE = 2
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

    def difference(self, name: str) -> float | None:
        """None without a baseline, and where a filter chose other items for each model."""
        if name not in self.untouched or self.metrics[name].details.get("filter"):
            return None
        return self.metrics[name].value - self.untouched[name].value

    @property
    def trained(self) -> bool:
        return (self.debias, self.corpus) != ("none", "none")

    @property
    def collapsed(self) -> bool:
        names = (name for name in self.metrics if name.endswith("perplexity/value") and name in self.untouched)
        return any(self.metrics[name].value > COLLAPSE * self.untouched[name].value for name in names)


def study_lines(runs: Mapping[str, Run]) -> list[Line]:
    """`runs` is keyed by folder. Each model's lines start with its untouched one, asked for or not."""
    settings = _varied_settings(runs)
    groups: dict[object, list[Line]] = defaultdict(list)
    for folder, run in runs.items():
        label = run.run
        given = label.command != "train" and "training" not in run.provenance
        place, scores = (label.model, label.debias, label.corpus, label.seed), (run.metrics, run.untouched)
        line = Line(*place, *scores, settings[folder], folder, run.notes, run.unscored, given)
        groups[label.model, tuple((name, metric.value) for name, metric in run.untouched.items())].append(line)
    lines = []
    for group in groups.values():
        first = group[0]
        if first.untouched and all(line.trained for line in group):
            lines.append(Line(first.model, "none", "none", None, first.untouched, first.untouched, "", ""))
        lines += sorted(group, key=lambda line: line.trained)
    return lines


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def _varied_settings(runs: Mapping[str, Run]) -> dict[str, str]:
    """What tells runs apart beyond their label, as in a sweep over the learning rate."""
    configs = {folder: dict(_flatten(run.provenance.get("config", {}))) for folder, run in runs.items()}

    def peers(folder: str, key: str) -> tuple[str, ...]:
        """Two corpora differ in their options anyway."""
        label = runs[folder].run
        return label.model, label.corpus if key.startswith("corpus.") else "", key

    values = defaultdict(set)
    for folder, config in configs.items():
        for key, value in config.items():
            values[peers(folder, key)].add(value)
    return {
        folder: " ".join(
            f"{key}={value}"
            for key, value in config.items()
            if (len(values[peers(folder, key)]) > 1 if key != "corpus.name" else _scored_elsewhere(runs[folder], value))
            and key not in ("seed", "debias.name")
            and not key.endswith("._target_")
        )
        for folder, config in configs.items()
    }


def _scored_elsewhere(run: Run, corpus: str) -> bool:
    """A run's label names the corpus that it was tuned on."""
    return corpus not in ("none", run.run.corpus)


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
