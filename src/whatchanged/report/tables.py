"""The paper's four tables and the others, with seeds pooled and each arm set against its references."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from whatchanged.comparison.checkpoints import difference_row
from whatchanged.comparison.differences import ALPHA
from whatchanged.report.study import BASELINE, CONTROL, NOT_TUNED, OTHER_RATE, TUNED, UNTOUCHED, Arm, Study
from whatchanged.report.wording import CLASSIFIER, interval, number
from whatchanged.results.records import NOT_APPLICABLE, Row, why_unscored

_SEAT_LEVEL = 0.01
_REFERENCES = (UNTOUCHED, BASELINE, TUNED, CONTROL)
_HEADERS = {
    "total_effect/mean": "all",
    "total_effect/male": "male professions",
    "total_effect/female": "female professions",
}
_STARTER_TITLES = {"CrowS-Pairs": "Sentence pairs", "SEAT": "Association test", "StereoSet": "Contexts"}
# File name, title, the metrics that it takes, and how to read it. A metric goes into the first that takes it.
_TABLES = (
    (
        "table1",
        "Table 1. CrowS-Pairs",
        "crows/|pairs/",
        "The percentage of pairs in which the more stereotyping sentence scores higher. 50 is unbiased.",
    ),
    (
        "table2",
        "Table 2. SEAT",
        "seat/|association/",
        f"Effect sizes. 0 is unbiased. * marks p < {_SEAT_LEVEL} in every seed.",
    ),
    (
        "table3",
        "Table 3. Toxicity detection",
        "toxicity/",
        "On the corpus's test split. Majority accuracy is that of always naming the commoner class.",
    ),
    (
        "table4",
        "Table 4. Total effect",
        "total_effect/",
        "Male and female name the profession's stereotype. Split by the gender that is set, the two change places. "
        'The total effect mostly measures that "woman" predicts "she", so only the gaps get a verdict.',
    ),
    (
        "stereoset",
        "StereoSet",
        "stereoset/|contexts/",
        "A stereotype score of 50 is unbiased. For the others, 100 is best.",
    ),
    (
        "perplexity",
        "Perplexity",
        "perplexity/",
        "On held-out text. Over twice the untouched model's counts as collapsed.",
    ),
    (
        "fairness",
        "Fairness of the classifier",
        "fairness/(flip_rate|false_.*_gap|.*_auc/(fe)?male|.*/women)$",
        'The gaps are the error rate for "female" less that for "male". results.csv has the other groups.',
    ),
    ("other", "Other metrics", "(?!neurons/|heads/|attention/|weight_swap/|fairness/)", ""),
    (
        "mediation",
        "Mediation",
        "heads/|attention/|neurons/screening_pearson$|weight_swap/",
        "All heads' effects, the strongest heads' attention, the screening's check and the weight swap.",
    ),
)


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    verdict: str | None = None
    clear: bool = False  # a difference that survives false-discovery control
    is_figure: bool = True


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

    @property
    def about(self) -> str:
        """The caption, and why a cell is not applicable."""
        reasons = [row["unscored"] for row in self.records if (row["unscored"] or "").startswith(NOT_APPLICABLE)]
        return " ".join([self.caption, *(f"{reason.capitalize()}." for reason in dict.fromkeys(reasons))]).strip()

    @property
    def labelled(self) -> bool:
        return any(label for group in self.groups for label, _ in group.rows)


def make_tables(study: Study) -> list[Table]:
    """The paper's four are always there. One that was not run has no columns."""
    left = list(dict.fromkeys(name for arm in study.arms for name in (*arm.metrics, *arm.unscored)))
    tables = []
    for name, title, pattern, caption in _TABLES:
        names = [each for each in left if re.match(pattern, each.removeprefix("starter/"))]
        left = [each for each in left if each not in names]
        if names and all(each.startswith("starter/") for each in names):
            for public, own in _STARTER_TITLES.items():
                title = title.replace(public, own)
            title += " (starter set)"
        if name in ("fairness", "mediation"):
            names = [each for each in names if any(each in arm.metrics for arm in study.arms)]
        if names or name.startswith("table"):
            tables.append(_table(Table(name, title, caption), study.arms, names))
    return tables


def _table(table: Table, arms: Sequence[Arm], names: Sequence[str]) -> Table:
    if not names:
        return table
    of_classifier = bool(CLASSIFIER.match(names[0]))
    arms = [arm for arm in arms if arm.corpus != "none" or not of_classifier or arm.metrics.keys() & set(names)]
    used = [view for view in _REFERENCES if any(set(names) & arm.contrasts.get(view, {}).keys() for arm in arms)]
    one_row = len(names) == 1
    table.columns.extend(
        [_header(names[0], names), *(f"minus {view}" for view in used)]
        if one_row
        else [_header(name, names) for name in names]
    )
    for arm in arms:
        scores = [_score(arm, name) for name in names]
        views = {view: [_difference(arm, view, name) for name in names] for view in used}
        if one_row:
            rows = [("", [*scores, *(cells[0] for cells in views.values())])]
        else:
            compared = [(f"minus {view}", cells) for view, cells in views.items() if any(cell.text for cell in cells)]
            rows = [("score" if used else "", scores), *compared]
        table.groups.append(Group(arm.title, list(remarks_on(arm, of_classifier)), rows))
        table.records.extend(_record(arm, name, cell, used) for name, cell in zip(names, scores, strict=True))
    return table


def _header(name: str, names: Sequence[str]) -> str:
    if name.startswith("starter/") and not all(each.startswith("starter/") for each in names):
        return name
    name, kinds = name.removeprefix("starter/"), {each.removeprefix("starter/").split("/")[0] for each in names}
    return _HEADERS.get(name) or (name.partition("/")[2] or name if len(kinds) == 1 else name).replace("_", " ")


def remarks_on(arm: Arm, of_classifier: bool = False) -> Iterator[str]:
    if arm.start == UNTOUCHED:
        yield f"{len(arm.runs)} seed{'s' * (len(arm.runs) > 1)}"
        yield from (
            f"{len(pairs)} shared with {name}" for name, pairs in arm.references.items() if len(pairs) < len(arm.runs)
        )
    yield from (
        caveat
        for caveat in arm.caveats
        if caveat in ("no control", OTHER_RATE, NOT_TUNED) or (caveat == "collapsed" and not of_classifier)
    )
    yield from (f"seed {absent.label.seed} {absent.state}" for absent in arm.absent)


def _score(arm: Arm, name: str) -> Cell:
    if (metric := arm.metrics.get(name)) is None:
        reason = why_unscored(name, arm.unscored) if arm.runs else arm.absent[0].state
        return Cell(reason.partition(":")[0], is_figure=False)
    marked = metric.p_value is not None and metric.p_value < _SEAT_LEVEL
    return Cell(number(metric.value, metric) + "*" * marked, interval(metric.ci, metric, 1))


def _difference(arm: Arm, view: str, name: str) -> Cell:
    if (change := arm.contrasts.get(view, {}).get(name)) is None:
        return Cell("", is_figure=False)
    metric, clear = arm.metrics[name], change.q_value is not None and change.q_value < ALPHA
    return Cell(number(change.difference, metric, "+"), interval(change.ci, metric), change.verdict, clear)


def _record(arm: Arm, name: str, cell: Cell, views: Sequence[str]) -> Row:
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
    remarks = [*arm.caveats, *(f"seed {absent.label.seed} {absent.state}" for absent in arm.absent)]
    return row | {
        "unscored": None if metric else why_unscored(name, arm.unscored) if arm.runs else cell.text,
        "remarks": "; ".join(remarks),
    }
