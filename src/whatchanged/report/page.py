"""`report.html`, with its tables and figures as files beside it."""

import base64
import json
import re
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from whatchanged.comparison import wording
from whatchanged.comparison.mediators import KINDS
from whatchanged.comparison.study import Arm, Study
from whatchanged.comparison.timeline import checkpoints_of
from whatchanged.paper.claims import judge_claims
from whatchanged.report.classifiers import classified_by
from whatchanged.report.figures import save_figure, style
from whatchanged.report.figures.arms import cohort_figures, curve_figure, forgetting_figure
from whatchanged.report.figures.mediation import run_figures
from whatchanged.report.findings import Findings, find
from whatchanged.report.sections import agreements, decisions_of, discoveries, divergent_pairs, gaps_of, moves_of, rank
from whatchanged.report.summary import BAR_LEGEND, along_the_bar, as_markdown
from whatchanged.report.tables import as_latex, make_tables, remarks_on
from whatchanged.results import FORMAT_VERSION, REPORT_FILE
from whatchanged.results.documents import write_atomically, write_sheet
from whatchanged.results.meaning import GENDER
from whatchanged.results.records import Row

_TYPES = {".png": "image/png", ".csv": "text/csv", ".tex": "application/x-tex"}


@dataclass(frozen=True)
class Picture:
    kind: str
    title: str
    file: Path


def write_report(folder: Path, study: Study, name: str | None = None) -> list[Path]:
    """Write the report, titled `name` or after its folder. Return the page, the CSV tables and the PNG figures."""
    tables, claims, files = make_tables(study), judge_claims(study), []
    findings = find(study)
    for table in (table for table in tables if table.columns):
        files.append(folder / "tables" / f"{table.name}.csv")
        write_sheet(files[-1], [row | {"format_version": FORMAT_VERSION} for row in table.records])
        write_atomically(files[-1].with_suffix(".tex"), as_latex(table).encode())
    sheets = {"verdicts": _verdict_rows(findings), "claims": [row for claim in claims for row in claim.records()]}
    for sheet in filter(sheets.get, sheets):
        files.append(folder / "tables" / f"{sheet}.csv")
        write_sheet(files[-1], [row | {"format_version": FORMAT_VERSION} for row in sheets[sheet]])
    if findings.compared:
        write_atomically(folder / "tables" / "summary.md", as_markdown(findings).encode(errors="replace"))
    pictures = _draw(folder, study)
    page = (
        _environment()
        .get_template("page.html")
        .render(
            name=name or folder.resolve().name,
            folder=folder,
            study=study,
            findings=findings,
            bar_legend=BAR_LEGEND,
            scope=_scope(study),
            asked_inside=any(run.run.provenance.get("config", {}).get("mediation") for run in study.runs.values()),
            tables=tables,
            rankings=[(cohort, standings) for cohort in study.cohorts if (standings := rank(cohort))],
            agreements=agreements(study),
            claims=claims,
            pictures=pictures,
            timelines=_timelines(study),
            discoveries=[found for kind in KINDS for arm in study.arms if (found := discoveries(arm, kind))],
            moved=[(arm, moves) for arm in study.arms if (moves := moves_of(arm))],
            divergent=list(filter(None, map(divergent_pairs, study.arms))),
            decided=list(filter(None, map(decisions_of, findings.by_arm))),
            classified=list(filter(None, map(classified_by, findings.by_arm))),
            gaps=[(arm, gaps) for arm in study.arms if (gaps := gaps_of(arm))],
            **_record(study),
        )
    )
    write_atomically(folder / REPORT_FILE, page.encode(errors="replace"))
    return [folder / REPORT_FILE, *files, *(picture.file for picture in pictures)]


def _verdict_rows(findings: Findings) -> list[Row]:
    """The rows of verdicts.csv, one for each arm and axis."""
    return [
        {"model": arm.model, "arm": arm.treatment, "seeds": len(arm.runs), "verdict": finding.verdict}
        | {"axis": axis, "axis_verdict": verdict, "reasons": finding.text, "caveats": "; ".join(arm.caveats)}
        for arm, finding in findings.by_arm.items()
        if arm.verdict
        for axis, verdict in arm.verdict.axes.items()
    ]


def _scope(study: Study) -> dict[str, Any]:
    """What was measured, so that the page explains no more than that."""
    metrics = [metric for arm in study.arms for metric in arm.metrics.values()]
    meanings = [metric.meaning for metric in metrics]
    swapped = (metric.details.get("measure") for metric in metrics if metric.meaning.analysis == "weight_swap")
    return {
        "of_gender": any(arm.main_axis == GENDER for arm in study.arms if arm.runs),
        "of_language_models": all(stored.run.kind == "language model" for stored in study.runs.values()),
        "axes": list(dict.fromkeys(meaning.axis for meaning in meanings if meaning.axis and meaning.role == "bias")),
        "analyses": {meaning.analysis for meaning in meanings},
        "swapped": next(filter(None, swapped), "the stereotype gap"),
        "corpora": {arm.corpus for arm in study.arms},
    }


def _timelines(study: Study) -> list[tuple[Arm, list[dict[str, str]]]]:
    return [(arm, rows) for arm in study.arms if arm.verdict and (rows := checkpoints_of(arm.first))]


def _draw(folder: Path, study: Study) -> list[Picture]:
    pictures: list[Picture] = []
    on_starter = any(metric.meaning.starter for arm in study.arms for metric in arm.metrics.values())
    starter = " (starter set)" if on_starter else ""
    with style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if glance := forgetting_figure(study):
            kind, title = "stereotype_against_gender", f"Debiasing, or forgetting?{starter}"
            pictures.append(Picture(kind, title, save_figure(glance, title, folder / "figures", kind)))
        for index, (arm, _) in enumerate(_timelines(study)):
            kind, title = "over_checkpoints", f"Up to {arm.treatment}, against {arm.model}{starter}"
            if curve := curve_figure(arm):
                file = save_figure(curve, title, folder / "figures", f"{kind}_{index}" if index else kind)
                pictures.append(Picture(kind, title, file))
        stems = [re.sub(r"[^\w-]+", "_", cohort.model)[-40:] for cohort in study.cohorts]
        for index, (cohort, stem) in enumerate(zip(study.cohorts, stems, strict=True)):
            prefix = "" if len(stems) == 1 else f"{stem}_" if stems.count(stem) == 1 else f"{stem}_{index}_"
            for kind, figure in cohort_figures(cohort):
                file = save_figure(figure, cohort.model + starter + _source_of(kind), folder / "figures", prefix + kind)
                pictures.append(Picture(kind, cohort.model, file))
        if run := study.runs.get("."):
            title = ", ".join([run.run.run.model, *run.run.run.stages]) + starter
            for kind, figure in run_figures(run):
                file = save_figure(figure, title + _source_of(kind), folder / "figures", kind)
                pictures.append(Picture(kind, title, file))
    return pictures


def _is_judged_refitted(arm: Arm) -> bool:
    return arm.judged is not None and arm.judged.judged_refitted


def _source_of(kind: str) -> str:
    return ", on your pairs" if "pair_" in kind else ""


def _record(study: Study) -> dict[str, Any]:
    """What the runs have in common, and each note with the runs that have it."""
    notes: dict[str, list[str]] = {}
    versions: dict[str, dict[str, None]] = {}
    data: dict[tuple[str, str], None] = {}
    for name, stored in study.runs.items():
        for note in stored.run.notes:
            notes.setdefault(note, []).append(name)
        for package, version in stored.run.provenance.get("versions", {}).items():
            versions.setdefault(package, {})[version] = None
        data |= dict.fromkeys(stored.run.provenance.get("data", {}).items())
    return {"notes": notes, "versions": versions, "data": list(data)}


@cache  # and with it the compiled templates
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "embedded": lambda file: f"data:{_TYPES[file.suffix]};base64,{base64.b64encode(file.read_bytes()).decode()}",
        "minus": lambda text: str(text).replace("-", "\N{MINUS SIGN}"),
        "slug": lambda text: re.sub(r"\W+", "-", text or ""),
        "json": lambda value: json.dumps(value, indent=1, ensure_ascii=False),
        "title_of": wording.title_of,
        "along_the_bar": along_the_bar,
        "remarks": lambda arm: list(
            remarks_on(arm, is_spared=arm.classifier_verdict is not None or _is_judged_refitted(arm))
        ),
    }
    return environment
