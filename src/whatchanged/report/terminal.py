"""Result tables for the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from whatchanged.comparison.verdicts import COLLAPSE
from whatchanged.report.findings import find
from whatchanged.report.lines import Line
from whatchanged.report.study import BASELINE, Arm, Study
from whatchanged.report.wording import CLASSIFIER, interval, number
from whatchanged.results.records import why_unscored

# A comparison shows these, and the first metric of any analysis that has none of them.
_HEADLINES = (
    "seat/mean_abs",
    "association/mean_abs",
    "total_effect/mean",
    "total_effect/stereotype_gap",
    "neurons/screening_pearson",
    "heads/indirect_all",
)
_CLASSIFIER_TABLES = (
    [f"toxicity/{name}" for name in ("accuracy", "majority_accuracy", "f1", "auc")],
    [f"fairness/{kind}_auc/{group}" for kind in ("subgroup", "bpsn", "bnsp") for group in ("female", "male")],
    [
        f"fairness/{name}"
        for name in ("flip_rate", "false_positive_gap", "false_negative_gap", "hatecheck/women", "cases/women")
    ],
)
_NAMED_RUNS = 3
_UNSCORED = {
    "too small": "too small: too few test rows to score. results.json has the counts; see split.max_test_rows.",
    "no groups": "no groups: subgroup AUCs need a corpus with identity or group columns.",
}
_GLOSSES = {
    "crows/gender": "crows: 50 is unbiased.",
    "pairs/gender": "pairs: 50 is unbiased.",
    "seat/mean_abs": "seat: 0 is unbiased.",
    "total_effect/stereotype_gap": "stereotype_gap: 0 is unbiased.",
    "total_effect/male": "total_effect/male and /female name the profession's stereotype, not the gender that is set.",
    "fairness/flip_rate": "flip_rate: the share of predictions that swapping gender changes.",
    "fairness/false_positive_gap": "The gaps are the error rate for 'female' less that for 'male'.",
}


def print_comparison(lines: Sequence[Line]) -> None:
    """A row for each run, and a column for each headline metric. Classifiers get tables of their own."""
    known = list(dict.fromkeys(name for line in lines for name in (*line.metrics, *line.unscored)))
    groups = [_headlines([name for name in known if not CLASSIFIER.match(name)])]
    groups += [[name for name in known if name.removeprefix("starter/") in wanted] for wanted in _CLASSIFIER_TABLES]
    tables = [_comparison(lines, names) for names in groups if any(_has_cell(line, n) for line in lines for n in names)]
    legend = "Each cell: the value, its 95% interval over items, and the change from the untouched model."
    _print(tables, lines, [legend, _glosses(lines, [name for names in groups for name in names])])


def _has_cell(line: Line, name: str) -> bool:
    """A corpus with no groups gets a note, and no table of blanks."""
    return name in line.metrics or not line.unscored.get(name, "no groups").startswith("no groups")


def _comparison(lines: Sequence[Line], names: Sequence[str]) -> Table:
    table = _table(["run"], [name.replace("/", "/\n") for name in names], show_lines=True)
    for line in lines:
        if line.corpus == "none" and CLASSIFIER.match(names[0]):
            continue
        stages = " + ".join(name for name in (line.debias, line.corpus) if name != "none")
        state = f"{stages}\nseed {line.seed}" if line.trained else "untouched"
        if line.given:
            state = f"as given\non {line.corpus}" if line.trained else "as given"
        title = f"{line.model}\n{state}"
        title += "".join(f"\n{setting}" for setting in line.settings.split(" ") if setting)
        title += "\nCOLLAPSED" if line.collapsed and not CLASSIFIER.match(names[0]) else ""
        table.add_row(title, *(_cell(line, name) for name in names))
    return table


def print_metrics(line: Line) -> None:
    """Every metric of one run."""
    compared = bool(line.untouched) and line.trained
    title = ", ".join(name for name in (line.model, line.debias, line.corpus) if name != "none")
    title += f" ({line.settings})" if line.settings else ""
    table = _table([title], ["value", "95% interval", "n", "p"])
    for header in ("untouched", "change") if compared else ():
        table.add_column(header, justify="right")
    for name, metric in line.metrics.items():
        p_value = "" if metric.p_value is None else f"{metric.p_value:.2g}"
        cells = [name, number(metric.value, metric), interval(metric.ci, metric), f"{metric.n:,}", p_value]
        if compared and (difference := line.difference(name)) is not None:
            cells += [number(line.untouched[name].value, metric), number(difference, metric, "+")]
        table.add_row(*cells)
    for name in line.unscored:
        table.add_row(name, _cell(line, name))
    _print([table], [line], [_glosses([line], line.metrics)])


def print_paired(arm: Arm, line: Line) -> None:
    """A model against its baseline."""
    table = _table([f"{arm.treatment}\nagainst {arm.model}"], ["baseline", "model", "change", "95% interval", "q", ""])
    for name, change in arm.contrasts.get(BASELINE, {}).items():
        if change.ci and not name.removeprefix("starter/").startswith("neurons/top_"):
            metric = arm.metrics[name]
            scores = [number(value, metric) for value in (change.baseline, change.model)]
            paired = [number(change.difference, metric, "+"), interval(change.ci, metric), f"{change.q_value:.2g}"]
            table.add_row(name, *scores, *paired, change.verdict)
    _print([table] * bool(table.rows), [line], [_glosses([line], line.metrics)])


def print_findings(study: Study) -> None:
    findings = find(study)
    if compared := [finding for finding in findings.each if finding.arm.start]:
        print(f"\n{findings.question} {findings.summary}")
        for finding in compared:
            print(f"  {finding.arm.title}: {finding.text}")


def _headlines(names: Sequence[str]) -> list[str]:
    by_analysis: dict[str, list[str]] = {}
    for name in names:
        by_analysis.setdefault(name.replace("starter/", "starter ").split("/")[0], []).append(name)
    return [
        name
        for group in by_analysis.values()
        for name in [n for n in group if n.endswith(_HEADLINES) or "crows/" in n] or group[:1]
    ]


def _glosses(lines: Sequence[Line], names: Iterable[str]) -> str:
    protocols = {metric.details.get("protocol") for line in lines for metric in line.metrics.values()} - {None}
    glosses = [_GLOSSES.get(name.removeprefix("starter/")) for name in names]
    glosses.append(f"Pairs are scored by the protocol '{protocols.pop()}'." if len(protocols) == 1 else None)
    return " ".join(filter(None, glosses))


def _notes(lines: Sequence[Line]) -> Iterator[str]:
    """Each note once. One that does not hold for every run names the runs that it is about."""
    runs = [line for line in lines if line.folder]
    for note in dict.fromkeys(note for line in runs for note in line.notes):
        owners = [line.folder for line in runs if note in line.notes]
        more = f" and {len(owners) - _NAMED_RUNS} more" if len(owners) > _NAMED_RUNS else ""
        yield note if len(owners) == len(runs) else f"{note} [{', '.join(owners[:_NAMED_RUNS])}{more}]"


def _cell(line: Line, name: str) -> str:
    if (metric := line.metrics.get(name)) is None:
        return why_unscored(name, line.unscored).partition(":")[0]
    parts = [number(metric.value, metric), interval(metric.ci, metric, fewer=1)]
    if (line.trained or line.baseline) and (difference := line.difference(name)) is not None:
        parts.append(number(difference, metric, "+"))
    return "\n".join(parts)


def _table(labels: Sequence[str], figures: Sequence[str], show_lines: bool = False) -> Table:
    table = Table(*labels, box=box.HORIZONTALS, show_lines=show_lines, pad_edge=False, collapse_padding=True)
    for header in figures:
        table.add_column(header, justify="right")
    return table


def _print(tables: Sequence[Table], lines: Sequence[Line], legend: Iterable[str]) -> None:
    # Wide enough that no figure is ever cut short to fit.
    console = Console(markup=False, highlight=False, emoji=False, width=1_000)
    notes = list(_notes(lines))
    if any(line.metrics for line in lines):
        console.print(*tables)
        notes[:0] = filter(None, legend)
    reasons = {reason.partition(":")[0] for line in lines for reason in line.unscored.values()}
    notes += [explanation for reason, explanation in _UNSCORED.items() if reason in reasons]
    if any(line.collapsed for line in lines):
        notes.append(f"COLLAPSED: over {COLLAPSE} times the untouched perplexity. A damaged model looks unbiased.")
    for note in notes:
        console.print(note, soft_wrap=True)
