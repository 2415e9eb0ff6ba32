"""The measures that a verdict rests on, over the checkpoints of one training."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from whatchanged.comparison.answers import bias_measures
from whatchanged.comparison.damage import is_perplexity
from whatchanged.comparison.moves import LESS, MORE
from whatchanged.comparison.study import Arm
from whatchanged.comparison.timeline import CURVES_FILE
from whatchanged.comparison.wording import title_of
from whatchanged.report.looks import Look, add_legend
from whatchanged.report.plotting import BLUE, GREY, PALETTE, blank_figure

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
