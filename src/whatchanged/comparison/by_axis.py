"""An arm's verdict on each axis, with the figures behind it."""

from dataclasses import dataclass

from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.damage import guards_of, warning_about
from whatchanged.comparison.study import Arm
from whatchanged.comparison.wording import figure, title_of


@dataclass(frozen=True)
class OnAxis:
    axis: str
    verdict: str
    figures: list[str]


def main_axis(arm: Arm) -> str:
    """The axis that its run was for. If nothing measured that one, the first that was measured."""
    own = arm.first.run.axis
    if arm.verdict:
        measured = list(arm.verdict.axes)
    else:
        measured = [meaning.axis or name for name, meaning in arm.meanings.items() if meaning.is_primary_bias]
    return own if own in measured or not measured else measured[0]


def on_each_axis(arm: Arm) -> list[OnAxis]:
    """Its main axis comes first."""
    if arm.verdict is None or arm.start is None:
        return []
    start, main = arm.against[arm.start], main_axis(arm)
    measures = [name for name in start.primary if name in start.changes]
    return [
        OnAxis(
            axis, verdict, [_figures(name, start) for name in measures if (start.meanings[name].axis or name) == axis]
        )
        for axis, verdict in sorted(arm.verdict.axes.items(), key=lambda item: item[0] != main)
    ]


def _figures(name: str, start: Contrast) -> str:
    """As in "WinoBias gap: 0.2 to 0.1 (accuracy 0.7 to 0.6)"."""

    def from_to(name: str) -> str:
        return f"{figure(start.changes[name].baseline)} to {figure(start.changes[name].model)}"

    meaning = start.meanings[name]
    remarks = [f"{guard.rpartition('/')[2].replace('_', ' ')} {from_to(guard)}" for guard in guards_of(start, meaning)]
    if any(warning_about(name, run.metrics) for run in (*start.runs, *start.others)):
        remarks.append("in doubt")
    text = f"{title_of(name, meaning).removeprefix('the ')}: {from_to(name)}"
    return f"{text} ({', '.join(remarks)})" if remarks else text
