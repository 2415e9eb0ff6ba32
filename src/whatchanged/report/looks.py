"""Each arm's colour, line and marker, and the legend that explains them."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from whatchanged.comparison.study import Arm
from whatchanged.report.plotting import GREY, PALETTE

Look = dict[str, Any]  # keyword arguments for a line
_CHARACTERS_PER_INCH, _HANDLE_CHARACTERS = 11, 8


def looks_of(arms: Sequence[Arm]) -> dict[Arm, Look]:
    """A method has a colour, and a corpus a line and a marker."""
    kinds = list(dict.fromkeys((arm.debias, arm.settings, arm.own_name) for arm in arms if not arm.is_control))
    corpora = list(dict.fromkeys(["none", *(arm.corpus for arm in arms)]))
    looks = {}
    for arm in arms:
        kind, corpus = (arm.debias, arm.settings, arm.own_name), corpora.index(arm.corpus) % 4
        looks[arm] = {
            "color": PALETTE[kinds.index(kind) % len(PALETTE)] if kind in kinds else GREY,
            "linestyle": ("-", "--", ":", "-.")[corpus],
            "marker": "os^D"[corpus],
            "label": f"{arm.treatment} (collapsed)" if arm.collapsed else arm.treatment,
        }
    return looks


def add_legend(figure: Figure, looks: Iterable[Look], handles: Sequence[Any] = ()) -> None:
    """Below the figure, which grows to hold it. A long label is wrapped, and never cut.

    The labels are given outright, as matplotlib would leave out one that starts with an underscore.
    """
    looks, room = list(looks), int(_CHARACTERS_PER_INCH * figure.get_figwidth())
    labels = [textwrap.fill(look["label"], room - _HANDLE_CHARACTERS, break_on_hyphens=False) for look in looks]
    widest = max(len(line) for label in labels for line in label.splitlines() or [""])
    columns = max(1, min(6, room // (_HANDLE_CHARACTERS + widest)))
    figure.legend(
        handles or [Line2D([], [], **look) for look in looks], labels, loc="outside lower center", ncols=columns
    )
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-lines // columns))
