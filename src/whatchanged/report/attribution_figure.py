"""Where the change in the stereotype gap is, beside where that in the definitional gap is."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from whatchanged.comparison.study import Arm
from whatchanged.report.plotting import BLUE, GREY, ORANGE, Figures, blank_figure

Sheet = list[dict[str, str]]
_GAPS = ("stereotype", "definitional")


def attribution_figures(arms: Sequence[Arm]) -> Figures:
    """One row for each arm, as the mean over its seeds. Both gaps are drawn on one scale."""
    sheets = {arm: [rows for run in arm.runs.values() if (rows := run.sheet("comparison/attribution"))] for arm in arms}
    if not (sheets := {arm: seeds for arm, seeds in sheets.items() if seeds}):
        return
    layers = len({row["layer"] for row in next(iter(sheets.values()))[0] if row["layer"]})
    figure = blank_figure(10.5, 0.4 + len(sheets) * max(2.8, 1.2 + 0.16 * layers))
    for place, (arm, seeds) in zip(figure.subfigures(len(sheets), squeeze=False)[:, 0], sheets.items(), strict=True):
        parts = seeds[0]
        terms = {
            gap: np.mean([[float(row[gap]) for row in rows] for rows in seeds], axis=0)
            for gap in _GAPS
            if gap in parts[0]
        }
        is_head = np.array([row["kind"] == "head" for row in parts])
        limit = max(np.abs(values[is_head]).max() for values in terms.values()) or 1
        panels = place.subplots(1, 2 * len(terms), squeeze=False)[0]
        for bars, heads, (gap, values) in zip(panels[::2], panels[1::2], terms.items(), strict=True):
            _bars(bars, parts, values, layers)
            bars.set_title(f"Change in the {gap} gap: {values.sum():+.3g}", loc="left")
            grid = values[is_head].reshape(layers, -1)
            image = heads.imshow(grid, cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect="auto")
            heads.set(title="Each head", xlabel="Head", ylim=bars.get_ylim(), yticks=[])
            heads.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            heads.spines["left"].set_visible(False)
        ends = [end for bars in panels[::2] for end in bars.get_xlim()]
        for bars in panels[::2]:
            bars.set_xlim(min(ends), max(ends))
        place.colorbar(image, ax=panels[-1])
        place.suptitle(arm.treatment, fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    yield "attribution", figure


def _bars(axes: Axes, parts: Sheet, values: np.ndarray, layers: int) -> None:
    def total(component: str) -> float:
        return float(values[[row["component"] == component for row in parts]].sum())

    for name, label, shift, colour in (("attention", "Attention", -0.2, BLUE), ("mlp", "MLP", 0.2, ORANGE)):
        sums = [total(f"block.{layer}.{name}") for layer in range(layers)]
        axes.barh(np.arange(layers) + shift, sums, 0.4, color=colour, label=label)
    axes.barh([-1, layers], [total("embeddings"), total("head")], 0.6, color=GREY)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set_yticks(range(-1, layers + 1), ["embeddings", *map(str, range(layers)), "output"], fontsize=7)
    axes.set(xlabel="Term in the gap's change", ylabel="Block", ylim=(-1.5, layers + 0.5))
    axes.use_sticky_edges = False
