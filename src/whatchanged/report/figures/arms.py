"""The figures that compare arms: bias against its cost and against forgetting, over training, and inside the model."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from whatchanged.comparison.damage import had_any, is_perplexity
from whatchanged.comparison.differences import Difference, pooled
from whatchanged.comparison.mediators import arrays_of
from whatchanged.comparison.rules import LESS, MORE
from whatchanged.comparison.study import Arm, Cohort, Study
from whatchanged.comparison.timeline import CURVES_FILE
from whatchanged.comparison.verdicts import PASSING
from whatchanged.comparison.wording import title_of
from whatchanged.paper.evidence import GPT2_HEADS, HEAD
from whatchanged.report.figures import BLUE, GREY, PALETTE, Figures, Look, add_legend, blank_figure, looks_of
from whatchanged.report.figures.mediation import attribution_figures
from whatchanged.results import Metric
from whatchanged.results.meaning import GENDER
from whatchanged.results.run_folder import Stored
from whatchanged.stats import mean_of

Looks = Mapping[Arm, Look]
_WIDTH, _COLUMNS = 9.0, 4
_PAPERS_ITEM = ("driver", "housekeeper")
_INDIRECT = {"neurons": "top_indirect", "heads": "indirect_layer"}
_LEAST_REACH, _MOST_REACH = 0.3, 3.0
_FILLS = ("full", "none", "left", "bottom")  # one for each model
_CURVE_COLUMNS, _MOST_CURVES = 3, 9
_MARKS: dict[str, Look] = {
    MORE: {"color": PALETTE[4], "marker": "^", "linestyle": "none", "label": MORE},
    LESS: {"color": PALETTE[2], "marker": "v", "linestyle": "none", "label": LESS},
}
_LINE: Look = {"color": BLUE, "marker": "o", "markersize": 3, "linewidth": 1.1, "label": "checkpoint"}
_BASELINE: Look = {"color": GREY, "linestyle": "--", "linewidth": 0.8, "label": "baseline"}


def cohort_figures(cohort: Cohort) -> Figures:
    treated = [arm for arm in cohort.treated if arm.start]
    if cohort.start is None or not treated:
        return
    start_look = {"color": "black", "linestyle": "-", "marker": "o", "label": cohort.start.treatment}
    looks = {cohort.start: start_look} | looks_of(treated)
    yield from _trade_off(cohort.start, treated, looks)
    for prefix in ("", "pair_"):
        for part in _INDIRECT:
            yield from _by_layer(prefix + part, cohort.start, treated, looks)
        yield from _heat_maps(prefix, treated)
    yield from _attention(treated, looks[cohort.start], looks)
    yield from _weight_swap(treated, looks)
    yield from attribution_figures(treated)


def _trade_off(start: Arm, treated: Sequence[Arm], looks: Looks) -> Figures:
    own_head = {name: metric.meaning for name, metric in start.metrics.items() if not metric.meaning.refitted}
    gaps = [name for name, meaning in own_head.items() if meaning.part == "raw"]
    of_axis = [name for name in start.bias_measures if own_head[name].axis == treated[0].main_axis]
    measures = (of_axis or start.bias_measures or gaps)[:_COLUMNS]
    cost = next((name for name, meaning in own_head.items() if is_perplexity(meaning)), None)
    if not measures or cost is None:
        return
    figure = blank_figure(_WIDTH if len(measures) > 1 else 5, 3.0)
    for axes, name in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        meaning = start.metrics[name].meaning
        axes.axhline(meaning.neutral, color=GREY, linewidth=0.6, linestyle="--")
        for arm in (arm for arm in (start, *treated) if {name, cost} <= arm.metrics.keys()):
            metric, x = arm.metrics[name], arm.metrics[cost].value
            axes.vlines(x, *metric.bounds, color=looks[arm]["color"], linewidth=0.8, alpha=0.6)
            axes.plot(x, metric.value, **looks[arm] | {"linestyle": "none"})
        low, high = axes.get_xlim()
        if high > 2 * low:  # a collapsed arm would squeeze the others into one point
            axes.set_xscale("log")
            axes.autoscale(axis="x")
            axes.xaxis.set_minor_locator(NullLocator())
            low, high = axes.get_xlim()
            axes.set_xticks(np.geomspace(low, high, 6)[1:-1])
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
        axes.set(title=textwrap.fill(title_of(name, meaning).removeprefix("the "), 28), xlabel="Perplexity")
    add_legend(figure, [looks[arm] | {"linestyle": "none"} for arm in (start, *treated) if cost in arm.metrics])
    yield "bias_against_perplexity", figure


def _line(axes: Axes, seeds: Sequence[Mapping[int, Metric]], look: Look) -> None:
    layers = [layer for layer in seeds[0] if all(layer in seed for seed in seeds)]
    means = [pooled([seed[layer] for seed in seeds]) for layer in layers]
    bounds = np.array([mean.bounds for mean in means]).reshape(-1, 2)
    axes.fill_between(layers, *bounds.T, color=look["color"], alpha=0.1, linewidth=0)
    axes.plot(layers, [mean.value for mean in means], markersize=3, linewidth=1.1, **look)


def _by_layer(kind: str, start: Arm, treated: Sequence[Arm], looks: Looks) -> Figures:
    paired = {arm: seeds for arm in treated if (seeds := arm.mediators(kind))}
    if not paired:
        return
    figure, part = blank_figure(_WIDTH + 1.5, 3.0), kind.removeprefix("pair_")
    effects, *changes = figure.subplots(1, 4)
    example = next(iter(paired))
    runs_of: dict[Arm, list[Stored | None]] = {start: [example.first.baseline]}
    for arm, runs in (runs_of | {arm: list(arm.runs.values()) for arm in paired}).items():
        stored = [arrays for run in runs if run and (arrays := arrays_of(kind, run.arrays))]
        layers = paired.get(arm, paired[example])[0].layers.tolist()
        _line(
            effects,
            [{layer: mean_of(seed[_INDIRECT[part]][:, at]) for at, layer in enumerate(layers)} for seed in stored],
            looks[arm],
        )
    for arm, seeds in paired.items():
        by_layer = [seed.by_layer() for seed in seeds]
        for axes, name in zip(changes, ("absolute", "relative", "share_mediated"), strict=True):
            _line(axes, [seed[name] for seed in by_layer], looks[arm])
    effects.set_title(
        "Indirect effect of\nthe top 5% of neurons" if part == "neurons" else "Indirect effect of\nthe whole layer"
    )
    changes[0].set_title(f"Mean absolute change\nof its {part}")
    changes[1].set_title("The same, relative to\nthe layer's effects")
    changes[2].set_title("The change in their shares\nof the total effect")
    changes[1].yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.0%}"))
    for axes in (effects, *changes):
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_xlabel("Layer (0 is the word embedding)" if part == "neurons" else "Layer")
    add_legend(figure, [looks[arm] for arm in (start, *paired)])
    yield f"change_in_{kind}", figure


def _heat_maps(prefix: str, treated: Sequence[Arm]) -> Figures:
    paired = {arm: seeds for arm in treated if (seeds := arm.mediators(f"{prefix}heads"))}
    if not paired:
        return
    first = next(iter(paired))
    maps = [(f"{first.start}: effect", paired[first][0].baseline.mean(0), None)]
    for arm, seeds in paired.items():
        change = np.mean([(seed.model - seed.baseline).mean(0) for seed in seeds], axis=0)
        found = np.all([seed.discovered() for seed in seeds], axis=0)
        maps.append((f"{arm.treatment}: change", change, found))
    columns = min(3 if len(maps) in (5, 6) else _COLUMNS, len(maps))
    rows = -(-len(maps) // columns)
    figure = blank_figure(min(_WIDTH, 1 + 2.6 * columns), 0.5 + 2.3 * rows)
    limit = max(np.abs(values).max() for _, values, _ in maps) or 1
    for index, (title, values, marked) in enumerate(maps):
        axes = figure.add_subplot(rows, columns, index + 1, title=title, xlabel="Head", ylabel="Layer")
        image = axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect="auto")
        if marked is not None:
            axes.plot(*np.nonzero(marked)[::-1], "k.", markersize=3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    figure.colorbar(image, ax=figure.axes, shrink=0.8)
    yield f"change_of_each_{prefix}head", figure


def _attention(treated: Sequence[Arm], start_look: Look, looks: Looks) -> Figures:
    starts = (arm.first.baseline.arrays("attention") for arm in treated if arm.first.baseline)
    if not (start := next(filter(None, starts), None)):
        return
    weights = [(start_look, start["weights"])]
    for arm in treated:
        seeds = [arrays for run in arm.runs.values() if (arrays := run.arrays("attention"))]
        if seeds and all(np.array_equal(seed[key], start[key]) for seed in seeds for key in ("prompts", "tokens")):
            weights.append((looks[arm], np.mean([seed["weights"] for seed in seeds], axis=0)))
    looks_ahead = start["weights"][0, 0, 0, 0, start["pronouns"][0] + 1 :].any()
    papers_head = [HEAD] if start["weights"].shape[2:4] == GPT2_HEADS and not looks_ahead else []
    heads = list(dict.fromkeys([*papers_head, *map(tuple, start["heads"].tolist())]))[:2]
    item = start["match_items"][start["match"][:, *heads[0]].argmax()] if "match" in start else 0
    item = next((at for at, text in enumerate(start["prompts"]) if all(word in text for word in _PAPERS_ITEM)), item)
    tokens = start["tokens"][item, :, : start["lengths"][item]]
    positions, width = np.arange(tokens.shape[1]), 0.85 / len(weights)
    figure = blank_figure(_WIDTH, 1.1 + 1.5 * len(heads))
    panels = figure.subplots(len(heads), 2, sharex="col", sharey="row", squeeze=False)
    for (row, side), axes in np.ndenumerate(panels):
        for index, (look, values) in enumerate(weights):
            bars = positions - 0.425 + width * (index + 0.5), values[item, side, *heads[row], : len(positions)]
            hatch = {"-": None, "--": "////"}.get(look["linestyle"], "....")
            axes.bar(
                *bars, width, color=look["color"], hatch=hatch, edgecolor="white", linewidth=0, label=look["label"]
            )
        axes.set_title(
            f'Head {heads[row][0]}-{heads[row][1]}, from "{tokens[side, start["pronouns"][item]]}"', loc="left"
        )
        axes.set_xticks(positions, tokens[side], rotation=40, ha="right", rotation_mode="anchor")
    figure.supylabel("Attention weight", fontsize=9)
    add_legend(figure, [look for look, _ in weights], panels[0, 0].containers)
    yield "change_in_attention", figure


def _share(row: Mapping[str, str]) -> Metric:
    return Metric(float(row["share"]), 1, (float(row["ci_low"]), float(row["ci_high"])) if row["ci_low"] else None)


def _weight_swap(treated: Sequence[Arm], looks: Looks) -> Figures:
    sheets = {
        arm: [rows for run in arm.runs.values() if (rows := run.sheet("comparison/components")) and rows[0]["share"]]
        for arm in treated
    }
    if not (sheets := {arm: seeds for arm, seeds in sheets.items() if seeds}):
        return
    names = [row["component"] for row in next(iter(sheets.values()))[0]]
    drawn: list[Look] = []
    figure = blank_figure(max(_WIDTH, 1 + 0.2 * len(names)), 3.2)
    axes = figure.subplots()
    for index, (arm, seeds) in enumerate(sheets.items()):
        shares = [pooled(list(map(_share, rows))) for rows in zip(*seeds, strict=True)]
        x = np.arange(len(names) + 1) + 0.6 * ((index + 0.5) / len(sheets) - 0.5)
        values = [share.value for share in shares]
        label = looks[arm]["label"] + ("" if shares[0].ci else " (unstable)")
        axes.vlines(x[:-1], *np.array([share.bounds for share in shares]).T, color=looks[arm]["color"])
        drawn.append(looks[arm] | {"linestyle": "none", "label": label})
        axes.plot(x, [*values, 1 - sum(values)], markersize=4, **drawn[-1])
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.set_xticks(
        range(len(names) + 1), [*names, "remainder"], rotation=50, ha="right", rotation_mode="anchor", fontsize=8
    )
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.0%}"))
    axes.set_ylabel("Share of the gap's move")
    add_legend(figure, drawn)
    yield "weight_swap", figure


def forgetting_figure(study: Study) -> Figure | None:
    """Each arm's change in the stereotype gap against its change in the definitional gap. None if no arm has both."""
    points = {arm: found for arm in study.arms if (found := _changes(arm)) and arm.main_axis == GENDER}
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
    knowledge = (meaning for arm in points for meaning in arm.meanings.values() if meaning.part == "knowledge")
    rules = (rule for meaning in knowledge if meaning.axis == GENDER for rule in meaning.rules)
    forgetting = min((rule.share for rule in rules if rule.then == "forgot"), default=1)
    _background(axes, forgetting, min(min(ends) - 0.08, -1.5 * _LEAST_REACH), max(max(ends) + 0.08, _LEAST_REACH))
    add_legend(figure, looks.values())
    return figure


def _changes(arm: Arm) -> tuple[Difference, Difference] | None:
    """The changes in the definitional gap and in the stereotype gap, if the arm started with both."""
    if arm.start is None:
        return None
    start = arm.against[arm.start]
    raw, knowledge = start.raw_and_knowledge(GENDER)
    if raw is None or knowledge is None:
        return None
    kept, gap = start.changes[knowledge], start.changes[raw]
    return (kept, gap) if gap.baseline and had_any(kept, start.meanings[knowledge]) else None


def _bounds(change: Difference) -> list[float]:
    return [bound / change.baseline for bound in change.ci or (change.difference,) * 2]


def _background(axes: Axes, forgetting: float, low: float, high: float) -> None:
    """Shade where the definitional gap fell by over the share `forgetting`, and label the regions."""
    axes.axvspan(low, -forgetting, color="#F3EAF1", linewidth=0, zorder=0)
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


def curve_figure(arm: Arm) -> Figure | None:
    """The band is the interval of the paired change, so a change is clear where it leaves the baseline's line."""
    rows = arm.first.sheet(CURVES_FILE.removesuffix(".csv"))
    meanings = {name: metric.meaning for name, metric in arm.metrics.items() if not metric.meaning.refitted}
    guards = [
        name for name, meaning in meanings.items() if meaning.part in ("raw", "knowledge") or is_perplexity(meaning)
    ]
    drawn = {row["metric"] for row in rows if row["stage"] == "baseline"}
    # Of six axes, those that failed. A single gap that is worse says more than the mean of an axis's gaps.
    failed = [axis for axis, word in (arm.verdict.axes if arm.verdict else {}).items() if word not in PASSING]
    changes = arm.contrasts.get(arm.start or "", {})
    worse = {meanings[name].axis: name for name in meanings if name in changes and changes[name].verdict == MORE}
    names = list(dict.fromkeys([*worse.values(), *arm.bias_measures, *guards])) or list(meanings)
    names = [name for name in names if name in drawn]
    if len(names) > _MOST_CURVES:
        names = [name for name in names if meanings[name].axis in (None, *(failed or [arm.main_axis]))]
    if not names:
        return None
    columns, lines = min(_CURVE_COLUMNS, len(names)), -(-len(names) // _CURVE_COLUMNS)
    figure = blank_figure(max(5, 3 * columns), 0.4 + 2.2 * lines)
    for place, name in enumerate(names, 1):
        own, title = [row for row in rows if row["metric"] == name], title_of(name, meanings[name])
        axes = figure.add_subplot(
            lines, columns, place, title=textwrap.fill(title.removeprefix("the "), 40), xlabel="Step"
        )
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
