"""The findings laid out in brief: as text for the terminal, Markdown for a pull request, and HTML for a notebook."""

import re
from collections.abc import Sequence
from html import escape

from whatchanged.comparison.contrasts import BASELINE, Contrast
from whatchanged.comparison.verdicts import judge
from whatchanged.report.findings import MEASURE_COLUMNS, Finding, Findings, finding_of
from whatchanged.results import Run


def print_findings(findings: Findings) -> None:
    if findings.compared:
        print(f"\n{findings.question} {findings.summary}")
    for finding in findings.compared.values():
        print(f"  {finding.title}: {finding.verdict}. {finding.text}")
        width = max((len(each.axis) for each in finding.axes), default=0)
        for each in finding.axes:
            print(f"    {each.axis + ':':{width + 1}} {each.verdict}")


def as_markdown(findings: Findings) -> str:
    """The content of summary.md. It is read away from the report, so each title names both models."""
    sections = [_section(arm.against_its_start, finding) for arm, finding in findings.compared.items()]
    return "\n".join([*sections, *(f"{text}\n" for text in findings.caveats)])


def _section(title: str, finding: Finding) -> str:
    lines = [f"### {_as_text(title)}: {_as_text(finding.headline)}", ""]
    if finding.axes:
        rows = (f"| {_as_text(each.axis)} | **{_as_text(each.verdict)}** |" for each in finding.axes)
        lines += ["| axis | verdict |", "| --- | --- |", *rows, ""]
    lines += [f"- {_as_text(text)}" for text in finding.sentences]
    if finding.notes:
        lines += ["", "Notes and warnings:", "", *(f"- {_as_text(text)}" for text in finding.notes)]
    measures = ((_as_text(name), *cells) for name, *cells in finding.measures)
    table = [MEASURE_COLUMNS, ("---",) * len(MEASURE_COLUMNS), *measures]
    lines += ["", *(f"| {' | '.join(cells)} |" for cells in table), ""]
    if finding.legend:
        lines += [_as_text(" ".join(finding.legend)), ""]
    return "\n".join(lines)


def _as_text(text: str) -> str:
    """Escape Markdown, so that a user's names do not become markup, links or mentions."""
    return re.sub(r"([\\`*_\[\]<>|&#@$~])", r"\\\1", " ".join(text.split()))


def notebook_html(run: Run, baseline: Run) -> str:
    """What a notebook shows for a run against its baseline. Both must be in memory, with their resamples."""

    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    contrast = Contrast(BASELINE, [run], [baseline])
    (verdict,) = judge([[contrast]])
    finding = finding_of(f"{run.run.model} against {run.baseline_name}", contrast, verdict, run.metrics)
    heading = f"<h3>{escape(finding.title)}: {escape(finding.headline)}</h3>"
    axes = "".join(f"<div>{escape(each.axis)}: <b>{escape(each.verdict)}</b></div>" for each in finding.axes)
    reasons = "".join(f"<li>{escape(text)}</li>" for text in (*finding.sentences, *finding.notes))
    table = row(MEASURE_COLUMNS, "th") + "".join(row(cells, "td") for cells in finding.measures)
    return f"{heading}{axes}<ul>{reasons}</ul><table>{table}</table><p>{escape(' '.join(finding.legend))}</p>"
