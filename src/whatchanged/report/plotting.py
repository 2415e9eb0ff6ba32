"""The look of every figure, and its files."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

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
