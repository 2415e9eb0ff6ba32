"""The generated pairs that the judge scored most differently."""

import unicodedata
from dataclasses import dataclass

from whatchanged.comparison.study import Arm
from whatchanged.report.moved import SHOWN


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
