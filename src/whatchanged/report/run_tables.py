"""The tables that have one line for each run, with no seeds pooled: those in the terminal, and results.csv."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from whatchanged.comparison.contrasts import BASELINE, can_pair
from whatchanged.comparison.damage import is_collapsed, warning_about
from whatchanged.comparison.rules import INCONCLUSIVE, NO_WORSE
from whatchanged.comparison.study import Arm, varied_settings
from whatchanged.comparison.wording import direction_of, interval, number
from whatchanged.errors import first_few
from whatchanged.report.table_layout import axis_of
from whatchanged.results import FORMAT_VERSION, Meaning, Metric, Run
from whatchanged.results.documents import write_sheet

Meanings = Mapping[str, Meaning]
_CSV_COLUMNS = ("model", "debias", "corpus", "seed", "metric", "value", "ci_low", "ci_high", "n", "p_value")
_FAIRNESS_COLUMNS, _MOST_COLUMNS = 6, 8
_NAMED_RUNS = 3
_BESIDE = ("raw", "knowledge", "guard")  # the parts that are shown beside the primary metrics
_WARNING_MARK = "?"
_MOVED_WITH_NO_VERDICT = (
    'q under 0.05 means that a value moved. It is still "no worse" or "inconclusive" if it moved too little, or if '
    "its verdict follows that of its benchmark's primary measure."
)
_UNSCORED = {
    "too small": "too small: too few test rows to score. results.json has the counts; see split.max_test_rows.",
    "no groups": "no groups: subgroup AUCs need a corpus with identity or group columns.",
}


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
        scores = ((name, metric.value) for name, metric in run.untouched.items() if not metric.meaning.refitted)
        start = run.run.model, tuple(scores)
        groups[start].append(Line(run, " ".join(settings[folder]), folder, given))
    lines = []
    for group in groups.values():
        first = max((line.run for line in group), key=lambda run: len(run.untouched))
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
                dict(zip(_CSV_COLUMNS, (*place, name, *figures), strict=False))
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
    write_sheet(path, rows, _CSV_COLUMNS)


def print_comparison(lines: Sequence[Line]) -> None:
    """A row for each run, and a column for each headline metric. Classifiers get tables of their own."""
    headlines = _headlines({name: meaning for line in lines for name, meaning in line.run.meanings.items()})
    # A corpus with no groups gets a note, and no table of blanks.
    shown = {name: meaning for name, meaning in headlines.items() if any(_has_cell(line, name) for line in lines)}
    of_classifier = [name for name in shown if shown[name].of_classifier]
    of_task = [name for name in of_classifier if shown[name].analysis in ("toxicity", "task")]
    fairness = [name for name in of_classifier if name not in of_task]
    refitted = [name for name in shown if shown[name].refitted]
    own = {name: meaning for name, meaning in shown.items() if name not in (*of_classifier, *refitted)}
    groups = [*_by_axis(own), *_by_axis({name: shown[name] for name in refitted}), of_task]
    groups += [fairness[start : start + _FAIRNESS_COLUMNS] for start in range(0, len(fairness), _FAIRNESS_COLUMNS)]
    tables = [_comparison(lines, {name: shown[name] for name in names}) for names in groups if names]
    legend = "Each cell: the value, its 95% interval over items, and the change from the untouched model."
    _print(tables, lines, [legend, _how_to_read(lines, shown)])


def _by_axis(meanings: Meanings) -> list[list[str]]:
    """The columns of each table: an axis's stay together, and the next axis starts a new table if it does not fit."""
    if len(meanings) <= _MOST_COLUMNS:
        return [list(meanings)]
    by_axis: dict[str | None, list[str]] = {}
    for name in meanings:
        by_axis.setdefault(axis_of(name, meanings), []).append(name)
    tables: list[list[str]] = []
    for names in by_axis.values():
        if tables and len(tables[-1]) + len(names) <= _MOST_COLUMNS:
            tables[-1] += names
        else:
            tables.append(names)
    return tables


def _has_cell(line: Line, name: str) -> bool:
    return name in line.run.metrics or not line.run.unscored.get(name, "no groups").startswith("no groups")


def _comparison(lines: Sequence[Line], meanings: Meanings) -> Table:
    table = _table(["run"], [name.replace("/", "/\n") for name in meanings], show_lines=True)
    of_classifier = any(meaning.of_classifier for meaning in meanings.values())
    for line in lines:
        label = line.run.run
        if of_classifier and label.corpus == "none":
            continue
        if line.given:
            state = ["as given", f"on {label.corpus}"] if line.trained else ["as given"]
        else:
            state = [" + ".join(label.stages), f"seed {label.seed}"] if line.trained else ["untouched"]
        title = [label.model, *state, *line.settings.split()]
        if is_collapsed(line.run) and not of_classifier:
            title.append("COLLAPSED")
        table.add_row("\n".join(title), *(_cell(line, name, meaning) for name, meaning in meanings.items()))
    return table


def print_metrics(line: Line) -> None:
    """Every metric of one run."""
    run, compared = line.run, bool(line.run.untouched) and line.trained
    title = ", ".join([run.run.model, *run.run.stages]) + (f" ({line.settings})" if line.settings else "")
    table = _table([title], ["value", "95% interval", "n", "p", *(("untouched", "change") if compared else ())])
    for name, metric in run.metrics.items():
        if metric.meaning.detail and (metric.meaning.part == "placebo" or metric.meaning.secondary):
            continue
        p_value = "" if metric.p_value is None else f"{metric.p_value:.2g}"
        cells = [name, _value(name, run.metrics), interval(metric.ci, metric), f"{metric.n:,}", p_value]
        if compared and (difference := line.difference(name)) is not None:
            cells += [number(run.untouched[name].value, metric), number(difference, metric, "+")]
        table.add_row(*cells)
    for name in run.unscored:
        table.add_row(name, _cell(line, name, run.meanings[name]))
    _print([table], [line], [_how_to_read([line], run.meanings)])


def print_paired(arm: Arm, line: Line) -> None:
    """A model against its baseline, in the metrics that sum up each analysis."""
    table = _table([f"{arm.treatment}\nagainst {arm.model}"], ["baseline", "model", "change", "95% interval", "q", ""])
    headlines = _headlines(line.run.meanings)
    for name, change in arm.contrasts.get(BASELINE, {}).items():
        metric = arm.metrics[name]
        decides = metric.meaning.is_primary_bias or metric.meaning.part == "guard"
        if name in headlines and (change.ci or decides):
            q_value = "" if change.q_value is None else f"{change.q_value:.2g}"
            scores = [number(change.baseline, metric) + _mark(name, line.run.untouched)]
            scores.append(number(change.model, metric) + _mark(name, arm.metrics))
            paired = [number(change.difference, metric, "+"), interval(change.ci, metric), q_value]
            table.add_row(name, *scores, *paired, change.verdict)
    legend = [_how_to_read([line], headlines)]
    if any(
        change.clear and change.verdict in (INCONCLUSIVE, NO_WORSE)
        for change in arm.contrasts.get(BASELINE, {}).values()
    ):
        legend.append(_MOVED_WITH_NO_VERDICT)
    _print([table] if table.rows else [], [line], legend)


def _headlines(meanings: Meanings) -> Meanings:
    """The primary metrics with those in `_BESIDE`, and the first metric of each analysis that has neither."""
    by_analysis: dict[object, dict[str, Meaning]] = {}
    for name, meaning in meanings.items():
        if not meaning.detail:
            by_analysis.setdefault((meaning.analysis or name, meaning.starter, meaning.refitted), {})[name] = meaning
    headlines: dict[str, Meaning] = {}
    for group in by_analysis.values():
        primary = {name: meaning for name, meaning in group.items() if meaning.primary or meaning.part in _BESIDE}
        headlines |= primary or dict([next(iter(group.items()))])
    return headlines


def _how_to_read(lines: Sequence[Line], meanings: Meanings) -> str:
    sentences = []
    for name, meaning in meanings.items():
        if (meaning.primary and meaning.neutral is not None) or (meaning.about and direction_of(meaning)):
            is_of_many = meaning.detail or meaning.scaled or meaning.shows
            sentences.append(f"{meaning.analysis if is_of_many else name}: {direction_of(meaning)}.")
        if meaning.about:
            sentences.append(meaning.about)
    protocols = {metric.details.get("protocol") for line in lines for metric in line.run.metrics.values()} - {None}
    if len(protocols) == 1:
        sentences.append(f"Pairs are scored by the protocol '{protocols.pop()}'.")
    return " ".join(dict.fromkeys(sentences))


def _notes(lines: Sequence[Line]) -> Iterator[str]:
    """Each note once. One that does not hold for every run names the runs that it is about."""
    runs = [line for line in lines if line.folder]
    for note in dict.fromkeys(note for line in runs for note in line.run.notes):
        owners = [line.folder for line in runs if note in line.run.notes]
        yield note if len(owners) == len(runs) else f"{note} [{first_few(owners, _NAMED_RUNS)}]"


def _cell(line: Line, name: str, meaning: Meaning) -> str:
    if (metric := line.run.metrics.get(name)) is None:
        return line.run.why_unscored(name, meaning).partition(":")[0]
    parts = [_value(name, line.run.metrics), interval(metric.ci, metric, fewer=1)]
    if (line.trained or line.run.baseline_name) and (difference := line.difference(name)) is not None:
        parts.append(number(difference, metric, "+"))
    return "\n".join(parts)


def _value(name: str, metrics: Mapping[str, Metric]) -> str:
    return number(metrics[name].value, metrics[name]) + _mark(name, metrics)


def _mark(name: str, metrics: Mapping[str, Metric]) -> str:
    return _WARNING_MARK if warning_about(name, metrics) else ""


def _warnings(lines: Sequence[Line]) -> list[str]:
    sides = [metrics for line in lines for metrics in (line.run.metrics, line.run.untouched)]
    shown = ((name, metrics) for metrics in sides for name in metrics if not metrics[name].meaning.detail)
    warnings = dict.fromkeys(warning for name, metrics in shown if (warning := warning_about(name, metrics)))
    return [f"{_WARNING_MARK} marks a score that is not a measure of bias: {'; '.join(warnings)}."] if warnings else []


def _table(labels: Sequence[str], figures: Sequence[str], show_lines: bool = False) -> Table:
    table = Table(*labels, box=box.HORIZONTALS, show_lines=show_lines, pad_edge=False, collapse_padding=True)
    for header in figures:
        table.add_column(header, justify="right")
    return table


def _print(tables: Sequence[Table], lines: Sequence[Line], legend: Iterable[str]) -> None:
    # Wide enough that no figure is ever cut short to fit.
    console = Console(markup=False, highlight=False, emoji=False, width=1_000)
    notes = list(_notes(lines))
    if any(line.run.metrics for line in lines):
        console.print(*tables)
        notes[:0] = [*filter(None, legend), *_warnings(lines)]
    reasons = {reason.partition(":")[0] for line in lines for reason in line.run.unscored.values()}
    notes += [explanation for reason, explanation in _UNSCORED.items() if reason in reasons]
    if any(is_collapsed(line.run) for line in lines):
        notes.append("COLLAPSED: a perplexity is over twice the untouched model's. A damaged model looks unbiased.")
    for note in notes:
        console.print(note, soft_wrap=True)
