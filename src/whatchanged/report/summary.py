"""The findings laid out in brief: as text for the terminal, Markdown for a pull request, and HTML for a notebook."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from whatchanged.comparison.contrasts import BASELINE, Contrast
from whatchanged.comparison.verdicts import judge
from whatchanged.report.findings import MEASURE_COLUMNS, SHIP, Finding, Findings, OnAxis, finding_of
from whatchanged.results import Run

BAR_LEGEND = "Each bar is the largest harm on an axis."
_LONGEST_BAR, _CELLS = 3, 24  # in margins, and in characters


def along_the_bar(margins: float) -> float:
    """As a percentage of its length."""
    return round(100 * min(margins / _LONGEST_BAR, 1), 1)


def _bar(each: OnAxis) -> str:
    """As in "#####...|..    ". The harm is solid, the most that it may be is dotted, and the line is the margin."""
    harm, most, margin = (round(along_the_bar(size) * _CELLS / 100) for size in (each.harm, each.most, 1))
    cells = ("#" * harm).ljust(most, ".").ljust(_CELLS)
    return f"[{cells[:margin]}|{cells[margin:]}]"


def _size(each: OnAxis) -> str:
    return f"{each.harm:.1f} margins" if each.most else ""


def print_findings(findings: Findings) -> None:
    if findings.compared:
        print("\n".join(["", *_lines(findings), ""]))


def _lines(findings: Findings) -> Iterator[str]:
    yield f"{findings.question} {findings.summary}"
    if release := findings.release:
        yield f"({release.title})"
        yield from _listed(release.heading, release.deciding)
        yield from _listed("Not checked", release.not_checked)
        yield from ["", *_steps(release), ""]
        yield f"{BAR_LEGEND} | is the margin that is allowed, and the dots are how large the harm may be."
        yield from _bars(release)
        yield from _listed("More on this verdict", [*release.reasons, *findings.caveats])
        return
    for finding in findings.compared.values():
        yield f"  {finding.title}: {finding.verdict}. {finding.text}"
        yield from (f"  {line}" for line in (*_steps(finding), *(_bars(finding) if finding.axes[1:] else ())))
    yield from _listed("Not checked", findings.not_checked)


def _listed(heading: str, sentences: Sequence[str]) -> list[str]:
    return ["", f"{heading}:", *(f"  - {text}" for text in sentences)] if sentences else []


def _steps(finding: Finding) -> Iterator[str]:
    for place, step in enumerate(finding.steps):
        yield from [step.text if place else f"Next: {step.text}", *filter(str.strip, [f"  {step.command}"])]


def _bars(finding: Finding) -> Iterator[str]:
    names, words = (max(len(getattr(each, part)) for each in finding.axes) for part in ("axis", "verdict"))
    for each in finding.axes:
        yield f"  {each.axis + ':':{names + 1}} {each.verdict:{words}} {_bar(each)} {_size(each)}".rstrip()


def as_markdown(findings: Findings) -> str:
    """The content of summary.md. It is read away from the report, so each section names both models."""
    sections = ["\n".join(_section(arm.against_its_start, finding)) for arm, finding in findings.compared.items()]
    return "\n".join([*sections, *(f"{text}\n" for text in findings.caveats)])


def _section(title: str, finding: Finding) -> Iterator[str]:
    def listed(heading: str, sentences: Sequence[str]) -> list[str]:
        return [f"**{heading}**", "", *(f"- {_as_text(text)}" for text in sentences), ""] if sentences else []

    def table(*rows: Sequence[str]) -> list[str]:
        return [*(f"| {' | '.join(cells)} |" for cells in (rows[0], ["---"] * len(rows[0]), *rows[1:])), ""]

    yield from [f"### {SHIP} {_as_text(finding.ships)}", "", _as_text(title), ""]
    yield from listed(finding.heading, finding.deciding)
    yield from listed("Not checked", finding.not_checked)
    for place, step in enumerate(finding.steps):
        yield from [("" if place else "**Next.** ") + _as_text(step.text), ""]
        yield from [f"    {' '.join(step.command.splitlines())}", ""] if step.command else []
    axes = (
        (
            _as_text(each.axis),
            f"**{_as_text(each.verdict)}**",
            f"`{_bar(each).replace('|', '!')}` {_size(each)}",
            _as_text(each.measure),
        )
        for each in finding.axes
    )
    yield from table(("axis", "verdict", "largest harm, against its margin (!)", "measure"), *axes)
    yield from listed("More on this verdict", finding.more)
    yield from listed("Notes and warnings", finding.notes)
    yield from table(MEASURE_COLUMNS, *((_as_text(name), *cells) for name, *cells in finding.measures))
    if finding.legend:
        yield from [_as_text(" ".join(finding.legend)), ""]


def _as_text(text: str) -> str:
    """Escape Markdown, so that a user's names do not become markup, links or mentions."""
    return re.sub(r"([\\`*_\[\]<>|&#@$~])", r"\\\1", " ".join(text.split()))


def notebook_html(run: Run, baseline: Run) -> str:
    """What a notebook shows for a run against its baseline. Both must be in memory, with their resamples."""

    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    def listed(heading: str, sentences: Sequence[str]) -> str:
        return f"<b>{heading}</b><ul>{''.join(f'<li>{escape(text)}</li>' for text in sentences)}</ul>" * bool(sentences)

    contrast = Contrast(BASELINE, [run], [baseline])
    (verdict,) = judge([[contrast]])
    finding = finding_of(f"{run.run.model} against {run.baseline_name}", contrast, verdict, run.metrics)
    bars = "\n".join(_bars(finding))
    table = row(MEASURE_COLUMNS, "th") + "".join(row(cells, "td") for cells in finding.measures)
    return (
        f"<h3>{SHIP} {escape(finding.ships)}</h3><p>{escape(finding.title)}</p>"
        f"{listed(finding.heading, finding.deciding)}{listed('Not checked', finding.not_checked)}"
        f"<pre>{escape(bars)}</pre>{listed('More on this verdict', [*finding.more, *finding.notes])}"
        f"<table>{table}</table><p>{escape(' '.join(finding.legend))}</p>"
    )
