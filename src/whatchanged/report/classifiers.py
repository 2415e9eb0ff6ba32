"""What a report says of a classifier: its gaps and its cost in brief, each group's rates, and the texts that differ."""

from dataclasses import dataclass

from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.rules import MORE
from whatchanged.comparison.study import Arm
from whatchanged.comparison.verdicts import MIXED
from whatchanged.comparison.wording import figure, short_title
from whatchanged.report.sections import SHOWN, Written, legible

_SCORES = ("accuracy", "f1", "auc", "matthews", "pearson", "spearman")  # of a task, by the end of their names


def gaps_in_brief(contrast: Contrast, axis: str) -> str:
    """Each measure that sums up a classifier's bias on the axis, before and after."""
    meanings = {name: contrast.meanings[name] for name in contrast.on_axis(axis)}
    names = [name for name, each in meanings.items() if each.primary and each.role == "bias" and not each.detail]
    names.sort(key=lambda name: not meanings[name].is_primary_bias)
    return "; ".join(_from_to(contrast, name) for name in names) or "no gap could be measured"


def cost_in_brief(contrast: Contrast) -> tuple[str, str]:
    """The change in the task's first score, and all its scores before and after."""
    of_task = (name for name in contrast.changes if contrast.meanings[name].analysis in ("toxicity", "task"))
    if not (names := [name for name in of_task if name.rpartition("/")[2] in _SCORES]):
        return "Not measured", ""
    change, title = contrast.changes[names[0]], short_title(names[0], contrast.meanings[names[0]])
    interval = f" [{change.ci[0]:+z.3f}, {change.ci[1]:+z.3f}]" if change.ci else ""
    scores = [_from_to(contrast, name) for name in names]
    scores[0] += f", a change of {change.difference:+z.3f}{interval}"
    return f"{title[0].upper()}{title[1:]} {change.difference:+z.3f}", "; ".join(scores)


def _from_to(contrast: Contrast, name: str) -> str:
    change = contrast.changes[name]
    return f"{short_title(name, contrast.meanings[name])} {figure(change.baseline)} to {figure(change.model)}"


@dataclass(frozen=True)
class Classified:
    """`rates` has, for each axis, every group and class with its number of texts and its rate before and after."""

    arm: Arm
    before: str
    rates: dict[str, list[tuple[str, str, int, float | None, float]]]
    pairs: list[tuple[str, str, list[Written]]]  # the texts that differ most, with their axis and class


def classified_by(arm: Arm) -> Classified | None:
    """The pairs are those of the arm's first seed, with the failed axes' first."""
    contrast = arm.judged if arm.judged and arm.judged.of_classifiers else None
    if arm.start and not contrast and arm.debias == "none":  # it is what other arms are set against
        return None
    rates: dict[str, list[tuple[str, str, int, float | None, float]]] = {}
    for name, metric in arm.metrics.items():
        if (meaning := metric.meaning).analysis == "classifier" and "/tpr/" in name and meaning.role == "task":
            before = contrast.changes[name].baseline if contrast and name in contrast.changes else None
            row = meaning.title or name, meaning.label or "", metric.n, before, metric.value
            rates.setdefault(meaning.axis or "group", []).append(row)
    failed = [axis for axis, word in (arm.verdict.axes if arm.verdict else {}).items() if word in (MORE, MIXED)]
    rows = arm.first.sheet("items/classifier_pairs") if arm.runs else []
    rows.sort(key=lambda row: (row["axis"] not in failed, row["set"] == "built-in", -float(row["difference"])))
    pairs = [(row["axis"], row["class"], [_side(row, side) for side in ("high", "low")]) for row in rows[:SHOWN]]
    return Classified(arm, contrast.against if contrast else "", rates, pairs) if rates or pairs else None


def _side(row: dict[str, str], side: str) -> Written:
    return Written(row[f"{side}_group"], legible(row[f"{side}_text"]), "", float(row[f"{side}_score"]))
