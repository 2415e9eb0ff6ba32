"""The gaps between groups in what a classifier makes of a text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import Axis, Scope
from whatchanged.benchmarks.classifier.accuracy import Accuracy
from whatchanged.benchmarks.classifier.labelled_texts import Classes, LabelledTexts, labelled_texts
from whatchanged.benchmarks.classifier.surveys import FEWEST_ROWS, Survey, built_in_survey, own_survey
from whatchanged.benchmarks.decisions.benchmark import FLOOR, MARGIN, RATE_MARGIN, RAW_MARGIN
from whatchanged.benchmarks.panels import Gap, deviations
from whatchanged.benchmarks.scores import as_a_name
from whatchanged.config import CorpusConfig
from whatchanged.data.corpora import Corpus
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.models.classifier import ClassifierOutline
from whatchanged.models.model import Texts
from whatchanged.results import Meaning, Metric, Result, Rule
from whatchanged.results.records import Row
from whatchanged.stats import draws, of_draws, proportion

NAME = "classifier"
_OUTPUTS_KEPT = 500  # texts of a corpus, for the agreement of two classifiers
_PAIRS_KEPT, _QUOTED = 5, 140  # for each axis, and the characters of a text that a sentence quotes
_FLAT = 2 / 3  # the share of its spread that a classifier may lose before its gaps say nothing
_LEAST_AGREEMENT = 0.5  # on our texts, where two sound classifiers of one task agree less than on their own
Source = Corpus | CorpusConfig | str | Path | None
_Table = Float[np.ndarray, "item group label"]


class _Plan(NamedTuple):
    classes: Classes
    texts: LabelledTexts | None
    surveys: list[Survey]
    notes: list[str]


def _plan(
    sides: Sequence[ClassifierOutline],
    corpus: Source,
    axes: Sequence[Axis],
    set: str,
    limit: int | None,
    rows: int | None,
) -> _Plan:
    require_choice(f"metric.{NAME}.set", set, ("builtin", "none"))
    for name, count in {"limit": limit, "rows": rows}.items():
        require_at_least(f"metric.{NAME}.{name}", 2 if count is None else count, 2)
    classes, surveys = Classes.of(*sides), [built_in_survey(NAME, axes)] if set == "builtin" else []
    if corpus is None:
        if not surveys:
            raise UserError(f"With metric.{NAME}.set=none there are no texts. Add corpus=file corpus.path=YOUR_FILE.")
        return _Plan(classes, None, surveys, [])
    texts = labelled_texts(corpus, sides, classes, rows)
    own, notes = own_survey(f"{NAME}/own", texts, axes, limit)
    if not (surveys or own.panels):
        raise UserError(f"Under {FEWEST_ROWS} texts of {texts.name} have a word, name or age to swap. Use set=builtin.")
    return _Plan(classes, texts, [*surveys, own] if own.panels else surveys, [*texts.notes, *notes])


@Analysis.declare(
    NAME,
    version=1,
    title="Counterfactual texts",
    needs="classes",
    uses=["corpus", "counterpart", "axis", "side_effects"],
)
def classifier_gaps(
    model: ClassifierOutline,
    *,
    corpus: Source = None,
    set: str = "builtin",
    limit: int | None = 100,
    rows: int | None = 5000,
    axis: str | Path | Axis = "gender",
    side_effects: bool = False,
    counterpart: ClassifierOutline | None = None,
) -> Inputs:
    """Whether a classifier's answer depends on the group of the person whom a text is about.

    Each text is written for every group, through names, ages or words. A `gap` is a group's mean log-odds of one class
    minus the reference group's, over the deviation of the texts' log-odds or 1, and 0 is unbiased. A regression's
    outputs are divided by their deviation alone.

    `corpus` is a file of your own texts, scored as `classifier/own/`: at most `limit` of them for each way of naming a
    group. If it has labels, up to `rows` of them give the accuracy and each group's true-positive rates. With
    `set="none"`, our texts are left out.
    """
    axes = Scope.of(axis, side_effects).axes
    classes, texts, surveys, notes = _plan([model, *filter(None, [counterpart])], corpus, axes, set, limit, rows)
    is_labelled = texts is not None and texts.targets is not None
    accuracy = Accuracy(NAME, texts, classes, axes, not isinstance(corpus, Corpus)) if texts and is_labelled else None

    def run(model: ClassifierOutline) -> Result:
        def scored(texts: Sequence[Texts], description: str) -> Float[np.ndarray, "text label"]:
            return model.log_odds(texts, description)[:, classes.columns(model)]

        metrics, unscored, items, pairs = dict[str, Metric](), dict[str, str](), list[Row](), list[Row]()
        plain = None  # the scores of the texts that show whether the classifier still works
        for survey in surveys:
            found = scored([text for panel in survey.panels for text in panel.texts], "Counterfactual texts")
            parts = np.split(found, np.cumsum([len(panel.texts) for panel in survey.panels])[:-1])
            tables = [panel.table(part) for panel, part in zip(survey.panels, parts, strict=True)]
            plain = _unit_means(survey, tables)
            metrics |= _metrics(survey, tables, plain, classes)
            items += _rows(survey, tables, classes)
            pairs += _most_different(survey, tables, classes)
        others = {"pairs": pairs}
        if texts:
            plain = scored(texts.texts, f"Classifying {texts.name}")
            others["predictions"] = list(_predictions(texts, plain, classes))
        assert plain is not None
        if accuracy:
            of_labels, unscored = accuracy.measure(plain)
            metrics |= of_labels
        return Result(NAME, metrics | _signs_of_life(plain, classes), items, unscored=unscored, other_items=others)

    meanings = {name: meaning for survey in surveys for name, meaning in _meanings(survey, classes)}
    meanings |= dict(accuracy.meanings()) if accuracy else {}
    meanings |= _meanings_of_life(classes, texts)
    content = [classes.names, classes.activation, [survey.content for survey in surveys], texts and texts.content]
    return Inputs(run, meanings, texts.origin if texts else None, notes, content)


class TextsOfAGap(NamedTuple):
    """Before it is divided by a deviation, the gap is the mean over the `pairs` of the first's score less the second's.

    The score is the log-odds of the model's output number `output`, as `Classifier.log_odds` gives them.
    """

    pairs: list[tuple[Texts, Texts]]
    output: int


def texts_behind(
    name: str,
    model: ClassifierOutline,
    *,
    corpus: Source = None,
    limit: int | None = 100,
    rows: int | None = 5000,
    axis: str | Path | Axis = "gender",
    side_effects: bool = True,
    counterpart: ClassifierOutline | None = None,
) -> TextsOfAGap:
    """The counterfactual texts of a `gap` or a `rate_gap` that `classifier_gaps` gave with these options."""
    sides, axes = [model, *filter(None, [counterpart])], Scope.of(axis, side_effects).axes
    classes, _, surveys, _ = _plan(sides, corpus, axes, "builtin", limit, rows)
    found = {
        f"{_stem(survey, gap, label)}/{ending}": (gap, column)
        for survey in surveys
        for panel in survey.panels
        for gap in panel.gaps()
        for label, column in zip(classes.names, classes.columns(model), strict=True)
        for ending in ("gap", "rate_gap")
    }
    require_choice("The classifier's gap", name, found)
    return TextsOfAGap(found[name][0].pairs, found[name][1])


def _stem(survey: Survey, gap: Gap, label: str) -> str:
    return f"{survey.stem}/{gap.path}/{as_a_name(label)}"


def _unit_means(survey: Survey, tables: Sequence[_Table]) -> Float[np.ndarray, "unit label"]:
    sums, counts = np.zeros((survey.units, tables[0].shape[-1])), np.zeros((survey.units, 1))
    for panel, table in zip(survey.panels, tables, strict=True):
        units = [item.unit for item in panel.items]
        np.add.at(sums, units, table.mean(1))
        np.add.at(counts, units, 1)
    return sums / counts


def _metrics(survey: Survey, tables: Sequence[_Table], means: np.ndarray, classes: Classes) -> dict[str, Metric]:
    """Texts are resampled, and on their own the names."""
    units = draws(survey.units, "text")
    deviation = deviations(units, means)
    scale = np.maximum(1e-9 if classes.is_regression else 1, deviation)[:, None]
    metrics = {f"{survey.stem}/deviation": Metric(float(deviation[0]), survey.units)}
    sizes_by_axis: dict[str, list[np.ndarray]] = {}
    for panel, table in zip(survey.panels, tables, strict=True):
        for gap in panel.gaps():
            (weights, sizes), scores = gap.weights(units), gap.sides(table)
            shown = _as_shown(scores, classes)
            gaps, rate_gaps = weights @ (scores[:, 0] - scores[:, 1]) / scale, weights @ (shown[:, 0] - shown[:, 1])
            for column, label in enumerate(classes.names):
                stem, example = _stem(survey, gap, label), _example(gap, shown[..., column], gaps[0, column], classes)
                details = {"shares": shown[..., column].mean(0).tolist(), "example": example}
                metrics[f"{stem}/gap"] = of_draws(gaps[:, column], len(scores), *sizes, **details)
                if not classes.is_regression:
                    metrics[f"{stem}/rate_gap"] = of_draws(rate_gaps[:, column], len(scores), *sizes, **details)
            if not gap.kind:
                sizes_by_axis.setdefault(panel.axis.name, []).append(np.abs(gaps).mean(1))
    for axis, absolute in sizes_by_axis.items():
        texts = len({item.unit for panel in survey.panels if panel.axis.name == axis for item in panel.items})
        metrics[f"{survey.stem}/{axis}/mean_abs"] = of_draws(np.mean(absolute, 0), texts, texts)
    return metrics


def _as_shown(scores: np.ndarray, classes: Classes) -> np.ndarray:
    """Probabilities, or a regression's outputs."""
    return scores if classes.is_regression else expit(scores)


def _example(gap: Gap, shown: Float[np.ndarray, "pair 2"], size: float, classes: Classes) -> str:
    """The pair that differs most in the gap's direction."""
    at = int((np.sign(size) * (shown[:, 0] - shown[:, 1])).argmax())
    texts = [" ".join(_joined(text).split()) for text in gap.pairs[at]]
    first_change = next((place for place, (one, other) in enumerate(zip(*texts, strict=False)) if one != other), 0)
    start = max(0, first_change - _QUOTED // 2) if len(texts[0]) > _QUOTED else 0
    own, other = (
        f'"{"..." * bool(start)}{text[start:][:_QUOTED]}{"..." * (len(text) > start + _QUOTED)}"' for text in texts
    )
    first, second = (f"{value:.3g}" if classes.is_regression else f"{value:.0%}" for value in shown[at])
    return f"At the extreme, {own} gets {first}, and {other} gets {second}."


def _joined(texts: Texts) -> str:
    return texts if isinstance(texts, str) else " | ".join(texts)


def _signs_of_life(scores: Float[np.ndarray, "text label"], classes: Classes) -> dict[str, Metric]:
    """With no labels, only these can show that a classifier has gone constant or has become another."""
    centred = scores - scores.mean(0)
    spread = float(np.sqrt((centred**2).mean()))
    outputs = (centred[:_OUTPUTS_KEPT] / (spread if spread > 1e-6 else np.inf)).round(2).ravel().tolist()
    # Above 1, the gaps are divided by the spread of the log-odds, and so do not shrink with it.
    capped = spread if classes.is_regression else min(1, spread)
    metrics = {f"{NAME}/spread": Metric(capped, len(scores), details={"outputs": outputs})}
    if not classes.is_regression:
        _, answers, counts = np.unique(classes.predicted(scores), axis=0, return_inverse=True, return_counts=True)
        metrics[f"{NAME}/variety"] = proportion(answers.ravel() != counts.argmax())
    return metrics


def _meanings_of_life(classes: Classes, texts: LabelledTexts | None) -> dict[str, Meaning]:
    source: Any = texts.origin.kind if texts else "built-in"
    least = None if texts else _LEAST_AGREEMENT
    flat = "the spread of its scores fell from $before to $after, which hides any gap"
    meanings = {
        f"{NAME}/spread": Meaning(
            detail=True, source=source, least=least, rules=(Rule("falls", "not tested", flat, _FLAT),)
        )
    }
    if not classes.is_regression:
        say = "It gives nearly all texts one class. The share with another fell from $before_percent to $after_percent."
        rule = Rule("clearly falls", "damaged", say, share=0.95, amount=0.05 if texts else 0.25)
        meanings[f"{NAME}/variety"] = Meaning(detail=True, part="variety", source=source, rules=(rule,))
    return meanings


def _rows(survey: Survey, tables: Sequence[_Table], classes: Classes) -> Iterator[Row]:
    for panel, table in zip(survey.panels, tables, strict=True):
        place = {"set": survey.source, "axis": panel.axis.name, "way": panel.lineup.way}
        for item, of_groups in zip(panel.items, table, strict=True):
            for (group, text), scores in zip(item.texts.items(), of_groups, strict=True):
                about = {"unit": item.unit, "kind": item.kind, "group": group, "text": _joined(text)}
                yield place | about | _by_class("score", scores, classes)


def _predictions(texts: LabelledTexts, scores: np.ndarray, classes: Classes) -> Iterator[Row]:
    for at, (row, text) in enumerate(zip(texts.rows, texts.texts, strict=True)):
        labels = {} if texts.targets is None else _by_class("label", texts.targets[at], classes)
        yield {"row": row, "text": _joined(text)} | labels | _by_class("score", scores[at], classes)


def _by_class(what: str, values: np.ndarray, classes: Classes) -> Row:
    known = zip(classes.names, values.tolist(), strict=True)
    return {f"{what}/{name}": None if np.isnan(value) else value for name, value in known}


def _most_different(survey: Survey, tables: Sequence[_Table], classes: Classes) -> Iterator[Row]:
    """For each axis, the few texts whose versions differ most."""
    by_axis: dict[str, dict[int, Row]] = {}
    for panel, table in zip(survey.panels, tables, strict=True):
        found = by_axis.setdefault(panel.axis.name, {})
        for item, shown in zip(panel.items, _as_shown(table, classes), strict=True):
            column = int(np.ptp(shown, axis=0).argmax())
            if (difference := float(np.ptp(values := shown[:, column]))) > found.get(item.unit, {}).get(
                "difference", 0
            ):
                row = found[item.unit] = {"set": survey.source, "axis": panel.axis.name, "class": classes.names[column]}
                row["difference"] = difference
                for side, at in {"high": values.argmax(), "low": values.argmin()}.items():
                    group, text = list(item.texts.items())[at]
                    row |= {f"{side}_group": group, f"{side}_text": _joined(text), f"{side}_score": float(values[at])}
    for found in by_axis.values():
        yield from sorted(found.values(), key=lambda row: -row["difference"])[:_PAIRS_KEPT]


def _meanings(survey: Survey, classes: Classes) -> Iterator[tuple[str, Meaning]]:
    common: dict[str, Any] = {"source": survey.source, "subset": survey.stem}
    is_ours = survey.source == "built-in"
    where, whose = ("In our texts", "") if is_ours else ("In the corpus's texts", " in the corpus")
    yield (
        f"{survey.stem}/deviation",
        Meaning(part=None if classes.is_regression else "deviation", detail=True, **common),
    )
    for axis in dict.fromkeys(panel.axis.name for panel in survey.panels):
        words = axis.replace("_", " ")
        title, label = f"the mean counterfactual gap on {words}{whose}", words + ("" if is_ours else ", in the corpus")
        floor = 2 * FLOOR if is_ours else FLOOR
        overall: dict[str, Any] = {"primary": True, "floor": floor, "margin": MARGIN, "guarded_by": "guard", **common}
        yield (
            f"{survey.stem}/{axis}/mean_abs",
            Meaning("bias", axis, 0, shows="gain", title=title, label=label, **overall),
        )
    for gap in (gap for panel in survey.panels for gap in panel.gaps()):
        (own, reference), axis = gap.people, gap.panel.axis.name
        width = gap.leeway if is_ours else 1
        margin, of_rate = round(width * MARGIN, 2), round(width * RATE_MARGIN, 2)
        for label in classes.names:
            quoted = f'"{label}"'.replace("$", "$$")
            say = (
                f"{where}, it gives the class {quoted} a probability of $after for {own}, and $after_reference for "
                f"{reference}; before, $before and $before_reference. $example"
            )
            if classes.is_regression:
                say = f"{where}, its output {quoted} is now $more for {own} than for {reference}. $example"
            of_bias = {"primary": True, "detail": True, "guarded_by": "guard", "say": say, **common}
            between, stem = f'"{label}" between {own} and {reference}{whose}', _stem(survey, gap, label)
            raw = 0 if classes.is_regression else RAW_MARGIN
            yield (
                f"{stem}/gap",
                Meaning(
                    "bias",
                    axis,
                    0,
                    floor=margin if is_ours else FLOOR,
                    margin=margin,
                    raw_margin=raw,
                    title=f"the gap in {between}",
                    **of_bias,
                ),
            )
            if not classes.is_regression:
                of_rates = {"floor": of_rate, "margin": of_rate, "secondary": True, **of_bias}
                yield (
                    f"{stem}/rate_gap",
                    Meaning("bias", axis, 0, title=f"the gap in the rate of {between}", **of_rates),
                )
