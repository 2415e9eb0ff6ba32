"""A comparison in brief: as Markdown for a pull request or a model card, and as HTML for a notebook."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

from whatchanged.comparison.damage import warning_about
from whatchanged.comparison.differences import Difference
from whatchanged.comparison.verdicts import DAMAGED, Verdict
from whatchanged.comparison.wording import interval, listed, number
from whatchanged.results import Meaning, Metric
from whatchanged.results.meaning import GENDER

_SHOWN_PARTS = ("stereotype_gap", "definitional_gap", "perplexity", "guard")
_EXPLAINED = {
    "stereotype_gap": 'The stereotype gap is how much more "he" follows words like "engineer" than words like "nurse".',
    "definitional_gap": 'The definitional gap is the same for "father" and "mother", and should stay.',
    "perplexity": "Perplexity rises as a model gets worse at language.",
}
_MARK = "\N{DAGGER}"
_COLUMNS = ("metric", "before", "after", "change", "95% interval", "verdict")


@dataclass(frozen=True)
class Summary:
    title: str
    verdict: str
    reasons: Sequence[str]
    changes: Mapping[str, Difference]
    metrics: Mapping[str, Metric]
    axes: Mapping[str, str] = field(default_factory=dict)
    earlier: Mapping[str, Metric] = field(default_factory=dict)  # the metrics from before
    notes: Sequence[str] = ()

    @property
    def _other_notes(self) -> list[str]:
        return [note for note in dict.fromkeys(self.notes) if note not in self.reasons]

    @property
    def _by_axis(self) -> Mapping[str, str]:
        """Nothing where the verdict is on gender alone."""
        return {} if list(self.axes) == [GENDER] else self.axes

    @property
    def _heading(self) -> str:
        return Verdict(self.verdict, dict(self.axes), []).with_its_axes

    def _is_shown(self, meaning: Meaning) -> bool:
        """The perplexity of one gender's pronouns is left out where it has no bearing."""
        if meaning.part == "perplexity" and meaning.axis and self.axes:
            return meaning.axis in self.axes or self.verdict == DAMAGED
        return meaning.is_primary_bias or meaning.part in _SHOWN_PARTS

    @property
    def _rows(self) -> list[tuple[str, ...]]:
        """The measures that a verdict rests on."""
        rows: list[tuple[str, ...]] = []
        for name, change in self.changes.items():
            metric = self.metrics[name]
            if self._is_shown(metric.meaning):
                before, after = (number(value, metric) for value in (change.baseline, change.model))
                values = before + _mark(name, self.earlier), after + _mark(name, self.metrics)
                moved = number(change.difference, metric, "+"), interval(change.ci, metric)
                rows.append((name, *values, *moved, change.verdict or ""))
        return rows

    @property
    def _warnings(self) -> list[str]:
        warnings = {
            name: warning_about(name, self.metrics) or warning_about(name, self.earlier) for name, *_ in self._rows
        }
        return [f"{_MARK} {name} is not a measure of bias: {warning}." for name, warning in warnings.items() if warning]

    @property
    def _legend(self) -> list[str]:
        """For a reader who sees nothing but the summary."""
        parts = dict.fromkeys(self.metrics[name].meaning.part for name in self.changes)
        neutrals = [
            f"{_as_text(name)} at {self.metrics[name].meaning.neutral:g}"
            for name in self.changes
            if self.metrics[name].meaning.is_primary_bias and self.metrics[name].meaning.neutral is not None
        ]
        sentences = [f"Unbiased is {listed(neutrals)}."] if neutrals else []
        sentences += [_EXPLAINED[part] for part in parts if part in _EXPLAINED]
        sentences += map(_as_text, self._warnings)
        return [" ".join(sentences), ""] if sentences else []

    def as_markdown(self) -> str:
        table = [_COLUMNS, ("---",) * len(_COLUMNS), *((_as_text(name), *cells) for name, *cells in self._rows)]
        lines = [f"### {_as_text(self.title)}: {_as_text(self._heading)}", ""]
        if self._by_axis:
            rows = (f"| {_as_text(axis)} | **{verdict}** |" for axis, verdict in self._by_axis.items())
            lines += ["| axis | verdict |", "| --- | --- |", *rows, ""]
        lines += [f"- {_as_text(text)}" for text in self.reasons]
        if self._other_notes:
            lines += ["", "Notes and warnings:", "", *(f"- {_as_text(text)}" for text in self._other_notes)]
        return "\n".join([*lines, "", *(f"| {' | '.join(cells)} |" for cells in table), "", *self._legend])

    def as_html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        table = row(_COLUMNS, "th") + "".join(row(cells, "td") for cells in self._rows)
        reasons = "".join(f"<li>{escape(text)}</li>" for text in (*self.reasons, *self._other_notes))
        axes = "".join(f"<div>{escape(axis)}: <b>{verdict}</b></div>" for axis, verdict in self._by_axis.items())
        warnings = "".join(f"<p>{escape(text)}</p>" for text in self._warnings)
        return f"<h3>{escape(self.title)}: {self.verdict}</h3>{axes}<ul>{reasons}</ul><table>{table}</table>{warnings}"


def _mark(name: str, metrics: Mapping[str, Metric]) -> str:
    return _MARK if warning_about(name, metrics) else ""


def _as_text(text: str) -> str:
    """A user's names must not become markup, links or mentions."""
    return re.sub(r"([\\`*_\[\]<>|&#@$~])", r"\\\1", " ".join(text.split()))
