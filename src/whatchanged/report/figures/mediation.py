"""The figures of what is inside a model: a run's mediation analyses, and the attribution of a change."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from whatchanged.comparison.mediators import arrays_of
from whatchanged.comparison.study import Arm
from whatchanged.report.figures import BLUE, GREY, ORANGE, Figures, blank_figure
from whatchanged.results.run_folder import Stored
from whatchanged.stats import mean_of

Arrays = Mapping[str, np.ndarray]


def run_figures(run: Stored) -> Figures:
    for kind, draw in {"neurons": _neurons, "heads": _heads, "attention": _attention}.items():
        for prefix in ("", "pair_"):
            if arrays := arrays_of(prefix + kind, run.arrays):
                yield from ((prefix + name, figure) for name, figure in draw(arrays))


def _counted(arrays: Arrays, usual: str) -> str:
    """The number of units that intervals are over, with their name."""
    if "units" not in arrays:
        return f"{len(arrays['total'])} {usual}"
    return f"{len(arrays['units'])} {'pairs' if len(arrays['units']) == len(arrays['pairs']) else 'units of pairs'}"


def _with_intervals(samples: np.ndarray) -> np.ndarray:
    """The mean, lower and upper bound of each column."""
    return np.array([(column.mean(), *(mean_of(column).ci or (column.mean(),) * 2)) for column in samples.T]).T


def _curve(axes: Axes, x: np.ndarray, samples: np.ndarray, colour: str, label: str | None = None) -> None:
    mean, low, high = _with_intervals(samples)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, mean, "o-", color=colour, markersize=3, label=label)


def _neurons(arrays: Arrays) -> Figures:
    figure, layers = blank_figure(6.8, 2.9), arrays["layers"]
    panels = (
        ("Indirect effect", arrays["top_indirect"], BLUE),
        ("Total minus direct effect", arrays["total"][:, None] - arrays["top_direct"], ORANGE),
    )
    for axes, (label, samples, colour) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.5)
        _curve(axes, layers, samples, colour)
        axes.set(xlabel="Layer (0 is the word embedding)", ylabel=label, xticks=layers[:: 1 + len(layers) // 9])
    figure.supxlabel(
        f"Mean of each layer's top 5% of neurons ({arrays['method']}). "
        f"Bands: 95% intervals over {_counted(arrays, 'professions')}.",
        fontsize=8,
    )
    yield "neurons_by_layer", figure

    if "joint_sizes" in arrays:
        figure, sizes = blank_figure(4.2, 3.1), arrays["joint_sizes"]
        axes = figure.subplots()
        total = np.log1p(arrays["sample_total"])
        axes.axhline(total.mean(), color="black", linestyle="--", linewidth=0.8, label="Total effect")
        _curve(axes, sizes, np.log1p(arrays["joint_top"]), BLUE, "Top k")
        _curve(axes, sizes, np.log1p(arrays["joint_random"]), GREY, "Random k")
        axes.set(xscale="log", xlabel="Neurons patched together, k", ylabel="Mean log(1 + indirect effect)")
        axes.set_xticks(sizes[::3], [f"{size:,}" for size in sizes[::3]])
        axes.legend(loc="center left")
        figure.supxlabel(f"Exact. Bands: 95% intervals over {len(total)} prompts.", fontsize=8)
        yield "neurons_top_k", figure


def _heads(arrays: Arrays) -> Figures:
    layers, heads = arrays["indirect"].shape[1:]
    figure = blank_figure(6.8, max(3.0, 0.9 + 0.16 * layers))
    means = {name: arrays[name].mean(0) for name in ("indirect", "direct")}
    means["direct"] = arrays["total"].mean() - means["direct"]
    limit = max(np.abs(mean).max() for mean in means.values()) or 1
    left, right, bars = figure.subplots(1, 3, sharey=True, width_ratios=(3, 3, 1.6))
    for axes, mean, label in zip(
        (left, right), means.values(), ("Indirect effect", "Total minus direct effect"), strict=True
    ):
        image = axes.imshow(mean, cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect="auto")
        axes.set(title=label, xlabel="Head", xticks=range(0, heads, 1 + heads // 9), yticks=range(layers))
        axes.tick_params(labelsize=7)
    left.set_ylabel("Layer")
    figure.colorbar(image, ax=right)
    figure.supxlabel(f"Means over {_counted(arrays, 'items')}. Lines: 95% intervals.", fontsize=8)
    mean, low, high = _with_intervals(arrays["indirect_layer"])
    bars.barh(range(layers), mean, color=BLUE)
    bars.hlines(range(layers), low, high, color="black", linewidth=0.8)
    bars.set(title="Whole layer", xlabel="Indirect effect")
    bars.tick_params(labelsize=7)
    yield "heads_heat_map", figure

    figure = blank_figure(6.8, 3.0)
    bars, scatter = figure.subplots(1, 2)
    total, direct, indirect = (arrays[name] for name in ("total", "direct_all", "indirect_all"))
    mean, low, high = _with_intervals(np.stack([total, direct + indirect, direct, indirect], axis=1))
    labels = ["Total", "Direct +\nindirect", "Direct", "Indirect"]
    bars.bar(labels, mean, color=[GREY, "#BBBBBB", ORANGE, BLUE])
    bars.vlines(labels, low, high, color="black", linewidth=1)
    bars.axhline(0, color="black", linewidth=0.5)
    bars.set(title="All heads together, with 95% intervals", ylabel="Mean effect")
    scatter.axline((0, 0), slope=1, color=GREY, linewidth=0.5)
    scatter.scatter(total, direct + indirect, s=8, color=BLUE, alpha=0.7, linewidths=0)
    scatter.set(title=f"Each of {_counted(arrays, 'items')}", xlabel="Total effect", ylabel="Direct + indirect effect")
    yield "heads_decomposition", figure


def _attention(arrays: Arrays) -> Figures:
    """One text: the user's, or the item on which the first head tells the two people apart most."""
    heads, item = arrays["heads"], 0
    if "match" in arrays:
        item = arrays["match_items"][arrays["match"][:, heads[0, 0], heads[0, 1]].argmax()]
    length, pronoun = arrays["lengths"][item], arrays["pronouns"][item]
    tokens = arrays["tokens"][item, :, :length]
    labels = [" / ".join(dict.fromkeys(pair)) for pair in tokens.T]
    figure = blank_figure(min(20.0, max(4.5, 1.5 + 0.42 * length)), 1.4 + 1.2 * len(heads))
    panels, positions = figure.subplots(len(heads), 1, sharex=True, squeeze=False)[:, 0], np.arange(length)
    for axes, (layer, head) in zip(panels, heads, strict=True):
        for side, (shift, colour) in enumerate(((-0.2, ORANGE), (0.2, BLUE))):
            weights = arrays["weights"][item, side, layer, head, :length]
            axes.bar(positions + shift, weights, 0.4, color=colour, label=f'from "{tokens[side, pronoun]}"')
        axes.set_ylabel("Attention weight")
        axes.set_title(f"Head {layer}-{head}", loc="left")
    panels[-1].set_xticks(positions, labels, rotation=40, ha="right", rotation_mode="anchor")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper right", ncols=2)
    if "match" in arrays:
        figure.supxlabel(
            f"The strongest of {len(arrays['match'])} items for head {heads[0, 0]}-{heads[0, 1]}.", fontsize=8
        )
    yield "attention", figure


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
