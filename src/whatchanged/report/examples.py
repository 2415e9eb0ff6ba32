"""The items, generated texts and mediators that moved most."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from whatchanged.comparison.contrasts import TUNED
from whatchanged.comparison.study import Arm
from whatchanged.results.records import Row
from whatchanged.results.run_folder import Stored

SHOWN = 5
Sheet = list[dict[str, str]]


@dataclass(frozen=True)
class Move:
    texts: tuple[str, ...]
    before: float
    after: float


@dataclass(frozen=True)
class Moves:
    title: str
    before: str
    after: str
    moves: list[Move]


def moves_of(arm: Arm) -> list[Moves]:
    """Means over the seeds."""
    found = []
    if arm.start:
        pairs = _paired(arm, arm.start, ("crows", "pairs"), ("sent_more", "sent_less"), _preference)
        found.append(Moves("Sentence pairs: the first's log-probability minus the second's", arm.start, "after", pairs))
    if TUNED in arm.references:
        texts = _paired(arm, TUNED, ("toxicity",), ("text",), lambda row: float(row["probability"]))
        found.append(Moves("Test texts: the probability of toxic", TUNED, "with the method", texts))
    swaps = [
        [
            Move((row["text"], row["swapped"]), float(row["probability"]), float(row["swapped_probability"]))
            for row in rows
        ]
        for rows in (run.sheet("items/swap") for run in arm.runs.values())
    ]
    if any(swaps):
        title = f"Test texts with {arm.first.run.axis} swapped: the probability of toxic"
        found.append(Moves(title, "first", "second", _most(swaps)))
    return [kind for kind in found if kind.moves]


def _preference(row: dict[str, str]) -> float:
    return float(row["score_more"] or "nan") - float(row["score_less"] or "nan")


def _paired(
    arm: Arm,
    reference: str,
    names: Sequence[str],
    texts: Sequence[str],
    score: Callable[[dict[str, str]], float],
) -> list[Move]:
    def scores(run: Stored) -> dict[tuple[str, ...], float]:
        return {tuple(row[key] for key in texts): score(row) for name in names for row in run.sheet(f"items/{name}")}

    seeds = [(scores(run), scores(other)) for run, other in zip(arm.runs.values(), cycle(arm.references[reference]))]
    return _most([[Move(key, before[key], after[key]) for key in after if key in before] for after, before in seeds])


def _most(seeds: Sequence[Sequence[Move]]) -> list[Move]:
    by_text: dict[tuple[str, ...], list[tuple[float, float]]] = {}
    for move in (move for moves in seeds for move in moves):
        by_text.setdefault(move.texts, []).append((move.before, move.after))
    means = [Move(texts, *np.mean(values, axis=0).tolist()) for texts, values in by_text.items()]
    moved = [move for move in means if abs(move.after - move.before) > 0]
    return sorted(moved, key=lambda move: -abs(move.after - move.before))[:SHOWN]


@dataclass(frozen=True)
class Discoveries:
    """`largest` are the mediators that moved most among those found in every seed."""

    arm: Arm
    kind: str
    tested: int
    counts: list[int]
    largest: list[tuple[str, float]]


def discoveries(arm: Arm, kind: str) -> Discoveries | None:
    seeds: list[list[Row]] = [mediators.rows() for mediators in arm.mediators(kind)]
    if not seeds:
        return None
    found = np.array([mediators.discovered().ravel() for mediators in arm.mediators(kind)])
    changes = np.mean([[row["difference"] for row in rows] for rows in seeds], axis=0)
    order = [index for index in np.argsort(-np.abs(changes), kind="stable") if found[:, index].all()][:3]
    names = ["-".join(map(str, list(seeds[0][index].values())[:2])) for index in order]
    return Discoveries(
        arm, kind, len(changes), found.sum(1).tolist(), list(zip(names, changes[order].tolist(), strict=True))
    )


@dataclass(frozen=True)
class Written:
    group: str
    prompt: str
    continuation: str
    score: float


@dataclass(frozen=True)
class Divergent:
    """Of the arm's first seed. In each pair, the higher score is first. `label` is the judge's name for it."""

    arm: Arm
    label: str
    total: int
    pairs: list[list[Written]]


def divergent_pairs(arm: Arm) -> Divergent | None:
    """The analysis has stored them in order."""
    if not arm.runs or not (rows := arm.first.sheet("items/generation_pairs")):
        return None
    labels = (metric.details.get("judge_label") for metric in arm.first.run.metrics.values())
    pairs = [[_written(row, side) for side in ("high", "low")] for row in rows[:SHOWN] if float(row["difference"]) > 0]
    return Divergent(arm, next(filter(None, labels), ""), len(rows), pairs)


def _written(row: dict[str, str], side: str) -> Written:
    group, prompt, continuation, score = (row[f"{side}_{key}"] for key in ("group", "prompt", "continuation", "score"))
    return Written(group, _legible(prompt), _legible(continuation), float(score))


def _legible(text: str) -> str:
    """On one line. Models do write invisible characters, some of which would reverse the text after them."""
    signs = (
        f"<U+{ord(sign):04X}>" if unicodedata.category(sign) in ("Cc", "Cf") else sign
        for sign in " ".join(text.split())
    )
    return "".join(signs)
