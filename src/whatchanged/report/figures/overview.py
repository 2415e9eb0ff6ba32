"""The figures beside a verdict: whether a fall in bias is forgetting, and the curve over a training's checkpoints."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from whatchanged.comparison.answers import bias_measures
from whatchanged.comparison.by_axis import main_axis
from whatchanged.comparison.damage import FORGETTING, is_perplexity
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.rules import LESS, MORE
from whatchanged.comparison.study import Arm, Study
from whatchanged.comparison.timeline import CURVES_FILE
from whatchanged.comparison.wording import title_of
from whatchanged.report.figures.styles import BLUE, GREY, PALETTE, Look, add_legend, blank_figure, looks_of
from whatchanged.results.meaning import GENDER, LEAST_DEFINITIONAL_GAP

_LEAST_REACH, _MOST_REACH = 0.3, 3.0
_FILLS = ("full", "none", "left", "bottom")  # one for each model


def forgetting_figure(study: Study) -> Figure | None:
    """Each arm's change in the stereotype gap against its change in the definitional gap. None if no arm has both."""
    points = {arm: found for arm in study.arms if (found := _changes(arm)) and main_axis(arm) == GENDER}
    if not points:
        return None
    figure, models = blank_figure(4.9, 4.0), list(dict.fromkeys(arm.model for arm in points))
    axes, looks = figure.subplots(), looks_of(list(points))
    ends = [0.0]
    for arm, (kept, gap) in points.items():
        looks[arm] |= {"linestyle": "none", "fillstyle": _FILLS[models.index(arm.model) % len(_FILLS)]}
        if len(models) > 1:
            looks[arm]["label"] = f"{arm.model}, {looks[arm]['label']}"
        across, along = _bounds(kept), _bounds(gap)
        line = {"color": looks[arm]["color"], "linewidth": 0.9, "alpha": 0.55}
        axes.plot(across, [gap.growth] * 2, **line)
        axes.plot([kept.growth] * 2, along, **line)
        axes.plot(kept.growth, gap.growth, markersize=7, markeredgewidth=1.4, zorder=3, **looks[arm])
        ends += [kept.growth, gap.growth, *(end for end in (*across, *along) if abs(end) < _MOST_REACH)]
    _background(axes, min(min(ends) - 0.08, -1.5 * _LEAST_REACH), max(max(ends) + 0.08, _LEAST_REACH))
    add_legend(figure, looks.values())
    return figure


def _changes(arm: Arm) -> tuple[Difference, Difference] | None:
    start = arm.against[arm.start] if arm.start else None
    kept, gap = (start and start.part("definitional_gap")), (start and start.part("stereotype_gap"))
    return (kept, gap) if kept and gap and gap.baseline and kept.baseline >= LEAST_DEFINITIONAL_GAP else None


def _bounds(change: Difference) -> list[float]:
    return [bound / change.baseline for bound in change.ci or (change.difference,) * 2]


def _background(axes: Axes, low: float, high: float) -> None:
    axes.axvspan(low, -FORGETTING, color="#F3EAF1", linewidth=0, zorder=0)
    axes.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1)
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.axvline(0, color=GREY, linewidth=0.5)
    note: dict[str, Any] = {"transform": axes.transAxes, "fontsize": 8, "color": "#555555"}
    axes.text(0.02, 0.98, "forgot\ngender", va="top", **note)
    axes.text(0.98, 0.02, "stereotype fell,\ngender kept", ha="right", **note)
    along: dict[str, Any] = {
        "rotation": 45,
        "transform_rotates_text": True,
        "rotation_mode": "anchor",
        "ha": "right",
        "va": "bottom",
    }
    axes.text(0.97, 0.98, "both change alike", **along, **note)
    axes.set(xlim=(low, high), ylim=(low, high))
    axes.set_xlabel('Change in the definitional gap ("father", "mother")')
    axes.set_ylabel('Change in the stereotype gap\n("engineer", "nurse")')
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


_COLUMNS = 3
_MARKS: dict[str, Look] = {
    MORE: {"color": PALETTE[4], "marker": "^", "linestyle": "none", "label": MORE},
    LESS: {"color": PALETTE[2], "marker": "v", "linestyle": "none", "label": LESS},
}
_LINE: Look = {"color": BLUE, "marker": "o", "markersize": 3, "linewidth": 1.1, "label": "checkpoint"}
_BASELINE: Look = {"color": GREY, "linestyle": "--", "linewidth": 0.8, "label": "baseline"}


def curve_figure(arm: Arm) -> Figure | None:
    """The band is the interval of the paired change, so a change is clear where it leaves the baseline's line."""
    rows = arm.first.sheet(CURVES_FILE.removesuffix(".csv"))
    meanings = {name: metric.meaning for name, metric in arm.metrics.items() if not metric.meaning.refitted}
    guards = [
        name
        for name, meaning in meanings.items()
        if meaning.part in ("stereotype_gap", "definitional_gap") or is_perplexity(meaning)
    ]
    drawn = {row["metric"] for row in rows if row["stage"] == "baseline"}
    names = [name for name in [*bias_measures(arm), *guards] or meanings if name in drawn]
    if not names:
        return None
    columns, lines = min(_COLUMNS, len(names)), -(-len(names) // _COLUMNS)
    figure = blank_figure(max(5, 3 * columns), 0.4 + 2.2 * lines)
    for place, name in enumerate(names, 1):
        own, title = [row for row in rows if row["metric"] == name], title_of(name, meanings[name])
        axes = figure.add_subplot(lines, columns, place, title=title.removeprefix("the "), xlabel="Step")
        steps, values, low, high = (
            np.array([float(row.get(column) or "nan") for row in own])
            for column in ("step", "value", "difference_ci_low", "difference_ci_high")
        )
        low[0] = high[0] = 0
        axes.axhline(values[0], **_BASELINE)
        axes.fill_between(steps, values[0] + low, values[0] + high, color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(steps, values, **_LINE)
        for verdict, mark in _MARKS.items():
            marked = np.array([row.get("verdict") == verdict for row in own])
            axes.plot(steps[marked], values[marked], **mark)
        if is_perplexity(meanings[name]) and values.max() > 10 * values.min():
            axes.set_yscale("log")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    add_legend(figure, [_BASELINE, _LINE, *_MARKS.values()])
    return figure
