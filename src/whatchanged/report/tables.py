"""The paper's four tables and the others, with seeds pooled and each arm set against its references.

Their LaTeX form needs the booktabs package.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from whatchanged.comparison.contrasts import BASELINE, CONTROL, TUNED, UNTOUCHED
from whatchanged.comparison.damage import is_collapsed
from whatchanged.comparison.rules import LESS, MORE
from whatchanged.comparison.study import BOTH_SIDES, NO_CONTROL, NOT_TUNED, OTHER_RATE, Arm, Study
from whatchanged.comparison.two_runs import difference_row
from whatchanged.comparison.wording import interval, number
from whatchanged.report.table_layout import SEAT_LEVEL, caption_for, headings_for, lay_out, title_for
from whatchanged.results import Meaning
from whatchanged.results.meaning import GENDER
from whatchanged.results.records import NOT_APPLICABLE, Row

_REFERENCES = (UNTOUCHED, BASELINE, TUNED, CONTROL)


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    verdict: str | None = None
    clear: bool = False  # a difference that survives false-discovery control
    is_figure: bool = True
    warned: bool = False


@dataclass(frozen=True)
class Group:
    """An arm's rows: each has a label, and a cell for each column."""

    title: str
    remarks: list[str]
    rows: list[tuple[str, list[Cell]]]


@dataclass(frozen=True)
class Table:
    """`records` has the same figures unrounded, one row for each arm and metric."""

    name: str
    title: str
    caption: str
    columns: list[str] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    records: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def footnote(self) -> str:
        """The warnings about the scores that are marked as `warned`."""
        return " ".join(["Not a measure of bias.", *self.warnings]) if self.warnings else ""

    @property
    def about(self) -> str:
        """The caption, and why a cell is not applicable."""
        reasons = [row["unscored"] for row in self.records if (row["unscored"] or "").startswith(NOT_APPLICABLE)]
        return " ".join([self.caption, *(f"{reason.capitalize()}." for reason in dict.fromkeys(reasons))]).strip()

    @property
    def labelled(self) -> bool:
        return any(label for group in self.groups for label, _ in group.rows)


def make_tables(study: Study) -> list[Table]:
    """In a study of gender, the paper's four are always there. One that was not run has no columns."""
    tables, axes = [], [stored.run.axis for stored in study.runs.values()] or [GENDER]
    for layout, by_arm in lay_out([arm.meanings for arm in study.arms], axes).items():
        meanings = {name: meaning for found in by_arm for name, meaning in found.items()}
        if layout.only_scored:
            meanings = {name: meanings[name] for name in meanings if any(name in arm.metrics for arm in study.arms)}
        # In a sweep over axes, an arm may have a metric of the same name for another axis.
        arms = [arm for arm, own in zip(study.arms, by_arm, strict=True) if not _is_elsewhere(arm, own, meanings)]
        if meanings or layout.always:
            title = title_for(layout, meanings, numbered=study.follows_the_paper)
            table = Table(layout.name, title, caption_for(layout, meanings))
            tables.append(_filled(table, arms, meanings) if meanings else table)
    return tables


def _is_elsewhere(arm: Arm, own: Mapping[str, Meaning], meanings: Mapping[str, Meaning]) -> bool:
    return not own and any(name in meanings and not meaning.detail for name, meaning in arm.meanings.items())


def _filled(table: Table, arms: Sequence[Arm], meanings: Mapping[str, Meaning]) -> Table:
    names, of_classifier = list(meanings), any(meaning.of_classifier for meaning in meanings.values())
    arms = [arm for arm in arms if arm.corpus != "none" or not of_classifier or arm.metrics.keys() & set(names)]
    used = [view for view in _REFERENCES if any(set(names) & arm.contrasts.get(view, {}).keys() for arm in arms)]
    one_row = len(names) == 1
    table.columns.extend(headings_for(meanings))
    if one_row:
        table.columns.extend(f"minus {view}" for view in used)
    for arm in arms:
        scores = [_score(arm, name, meanings[name]) for name in names]
        views = {view: [_difference(arm, view, name) for name in names] for view in used}
        warnings = dict.fromkeys(warning for name in names if (warning := arm.warning_about(name)))
        table.warnings.extend(f"For {arm.title}, {warning}." for warning in warnings)
        if one_row:
            rows = [("", [*scores, *(cells[0] for cells in views.values())])]
        else:
            compared = [(f"minus {view}", cells) for view, cells in views.items() if any(cell.text for cell in cells)]
            rows = [("score" if used else "", scores), *compared]
        is_refitted = all(meaning.refitted for meaning in meanings.values())
        is_spared = of_classifier or (
            is_refitted and not any(is_collapsed(each.run, True) for each in arm.runs.values())
        )
        remarks = [remark for remark in remarks_on(arm, is_spared) if remark != BOTH_SIDES]
        if mirrored := [column for name, column in zip(names, table.columns, strict=False) if name in arm.mirrored]:
            remarks.append(f"{BOTH_SIDES} ({', '.join(mirrored)})")
        table.groups.append(Group(arm.title, remarks, rows))
        table.records.extend(_record(arm, name, meanings[name], used) for name in names)
    return table


def remarks_on(arm: Arm, is_spared: bool = False) -> Iterator[str]:
    """Scores that do not use the head which is saved with the model are spared its collapse."""
    if arm.start == UNTOUCHED:
        yield "1 seed" if len(arm.runs) == 1 else f"{len(arm.runs)} seeds"
        unpaired = (contrast for contrast in arm.against.values() if not contrast.shares_seeds)
        yield from (f"unpaired with the {len(contrast.others)} of {contrast.against}" for contrast in unpaired)
    yield from (
        caveat
        for caveat in arm.caveats
        if caveat in (NO_CONTROL, OTHER_RATE, NOT_TUNED, BOTH_SIDES) or (caveat == "collapsed" and not is_spared)
    )
    yield from (f"seed {absent.label.seed} {absent.state}" for absent in arm.absent)


def _score(arm: Arm, name: str, meaning: Meaning) -> Cell:
    if (metric := arm.metrics.get(name)) is None:
        return Cell(arm.why_unscored(name, meaning).partition(":")[0], is_figure=False)
    marked = metric.p_value is not None and metric.p_value < SEAT_LEVEL
    text = number(metric.value, metric) + ("*" if marked else "")
    return Cell(text, interval(metric.ci, metric, 1), warned=bool(arm.warning_about(name)))


def _difference(arm: Arm, view: str, name: str) -> Cell:
    if (change := arm.contrasts.get(view, {}).get(name)) is None:
        return Cell("", is_figure=False)
    metric = arm.metrics[name]
    return Cell(number(change.difference, metric, "+"), interval(change.ci, metric), change.verdict, change.clear)


def _record(arm: Arm, name: str, meaning: Meaning, views: Sequence[str]) -> Row:
    row: Row = {"model": arm.model, "debias": arm.debias, "corpus": arm.corpus, "arm": arm.treatment}
    metric = arm.metrics.get(name)
    figures = (metric.value, *(metric.ci or (None, None)), metric.n, metric.p_value) if metric else (None,) * 5
    row |= {"seeds": len(arm.runs), "metric": name}
    row |= zip(("value", "ci_low", "ci_high", "n", "p_value"), figures, strict=True)
    for view in views:
        change = arm.contrasts.get(view, {}).get(name)
        found = difference_row(change) if change else {}
        prefix = view.replace("-", "_").replace(" ", "_")
        row |= {f"{prefix}_{key}": found.get(key) for key in ("difference", "ci_low", "ci_high", "q_value", "verdict")}
    remarks = [caveat for caveat in arm.caveats if caveat != BOTH_SIDES] + [BOTH_SIDES] * (name in arm.mirrored)
    remarks += [f"seed {absent.label.seed} {absent.state}" for absent in arm.absent]
    return row | {
        "unscored": None if metric else arm.why_unscored(name, meaning),
        "remarks": "; ".join(remarks),
        "doubt": arm.warning_about(name),
    }


_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    '"': "textquotedbl",
}
_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: f"\\{word}{{}}" for sign, word in _WORDS.items()}
)
_ARROWS = {LESS: r"$\downarrow$", MORE: r"$\uparrow$"}
_KEY = r" Brackets hold 95\% intervals. Bold: $q < 0.05$. $\downarrow$ less biased, $\uparrow$ more biased."


def as_latex(table: Table) -> str:
    labels, title = 1 + table.labelled, re.sub(r"^Table [0-9]+[.] ", "", table.title)
    note = rf" $\dagger$ {_text(table.footnote)}" if table.footnote else ""
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{_text(title)}. {_text(table.about)}{_KEY}{note}}}",
        rf"\begin{{tabular}}{{{'l' * labels}{'r' * len(table.columns)}}}",
        r"\toprule",
        _line([""] * labels + list(map(_text, table.columns))),
    ]
    for group in table.groups:
        lines.append(r"\midrule")
        title = group.title + (f" ({', '.join(group.remarks)})" if group.remarks else "")
        for index, (label, cells) in enumerate(group.rows):
            lines.append(_line([_text("" if index else title), _text(label)][:labels] + list(map(_figure, cells))))
            if any(cell.interval for cell in cells):
                lines.append(_line([""] * labels + [rf"\scriptsize {_signed(cell.interval)}" for cell in cells]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _line(cells: list[str]) -> str:
    """In braces, since a row that starts with "[" or "*" would be read as an option of the line break before it."""
    return " & ".join(f"{{{cell}}}" if cell else "" for cell in cells) + r" \\"


def _text(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def _signed(figure: str) -> str:
    return figure.replace("-", "$-$")


def _figure(cell: Cell) -> str:
    if not cell.is_figure:
        return _text(cell.text)
    text = _signed(cell.text) + (r"$^\dagger$" if cell.warned else "")
    return (rf"\textbf{{{text}}}" if cell.clear else text) + _ARROWS.get(cell.verdict or "", "")
