"""Every method of one sweep in a table and a figure: `python -m bench.all_methods FOLDER [FIGURE.png]`

docs/results.md has the sweep that fills the folder. Each change is from the untouched model, paired as in the report.
"""

import sys
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bench.columns import DEFINITIONAL_GAP, HELD_OUT_GAP, PERPLEXITY, Column, only_cohort
from bench.tables import markdown
from whatchanged.comparison.contrasts import UNTOUCHED
from whatchanged.comparison.study import Arm
from whatchanged.report.figures import BLUE, GREY, blank_figure, style

COLUMNS = (HELD_OUT_GAP, DEFINITIONAL_GAP, PERPLEXITY)


def minutes(arm: Arm) -> float:
    """Of its longest job, since a later seed may reuse what an earlier one stored."""
    return max(float(stored.run.provenance["seconds"]) for stored in arm.runs.values()) / 60


def table(start: Arm, arms: list[Arm]) -> str:
    rows = [[UNTOUCHED, *(column.value(start) for column in COLUMNS), "", ""]]
    for arm in arms:
        verdict = f"`{arm.verdict.verdict}`" if arm.verdict else ""
        rows.append([f"`{arm.treatment}`", *(column.cell(arm) for column in COLUMNS), f"{minutes(arm):.0f}", verdict])
    return markdown(["", *(column.title for column in COLUMNS), "minutes", "verdict"], rows)


def draw_changes(panel: Axes, column: Column, arms: list[Arm]) -> None:
    panel.axvline(0, color=GREY, linewidth=0.8)
    for row, change in enumerate(map(column.change, arms)):
        if change:
            panel.plot(change.interval, (row, row), color=BLUE)
            panel.plot(change.size, row, "o", color=BLUE, markerfacecolor=BLUE if change.clear else "white")
    panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panel.locator_params(axis="x", nbins=3)
    panel.set_title(column.title)


def draw(start: Arm, arms: list[Arm], file: Path) -> None:
    with style():
        figure = blank_figure(11, 1.1 + 0.24 * len(arms))
        *panels, last = figure.subplots(1, len(COLUMNS) + 1, sharey=True)
        for panel, column in zip(panels, COLUMNS, strict=True):
            draw_changes(panel, column, arms)
        last.barh([arm.treatment for arm in arms], [minutes(arm) for arm in arms], height=0.5, color=GREY)
        last.set_title("minutes")
        last.invert_yaxis()
        title = (
            f"Changes from untouched {start.model}, with 95% intervals. Filled points survive false-discovery control."
        )
        figure.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=9)
        figure.savefig(file, dpi=130)


def main(folder: Path, figure: Path | None = None) -> None:
    start, arms = only_cohort(folder)
    print(table(start, arms))
    if figure:
        draw(start, arms, figure)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
