"""What all figures share: the style, each arm's colour and marker, the legend, and saving."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from whatchanged.comparison.study import Arm

Figures = Iterator[tuple[str, Figure]]

# Okabe and Ito's palette, which is safe for colour-blind readers, and then Paul Tol's.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#999933", "#882255")
BLUE, ORANGE, GREY = *PALETTE[:2], "#777777"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # embedded TrueType, which publishers ask for
    "text.parse_math": False,  # a "$" in a user's sentence is text
}


def style() -> AbstractContextManager[None]:
    return mpl.rc_context(_STYLE)


def blank_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def save_figure(figure: Figure, title: str, folder: Path, stem: str) -> Path:
    """As PNG and PDF. Returns the PNG file."""
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=9)
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{stem}.png", dpi=200)
    figure.set_layout_engine("none")  # it is laid out, and that is most of the work
    figure.savefig(folder / f"{stem}.pdf")
    return folder / f"{stem}.png"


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
