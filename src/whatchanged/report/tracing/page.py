"""A trace's `report.html`, and its lines in the terminal."""

import re
from collections.abc import Iterator
from pathlib import Path

import jinja2

from whatchanged.report.tracing.record import SCORES_FILE, SUMMARY_FILE, TopRow, TraceRecord
from whatchanged.results.documents import write_atomically
from whatchanged.results.ownership import REPORT_FILE, drafting, is_ours


def write_page(folder: Path, record: TraceRecord) -> None:
    here = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([here, here.with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("trace.html").render(record=record, advice=record.advice(Path()), pieces=_pieces)
    write_atomically(folder / REPORT_FILE, page.encode(errors="replace"))


def is_trace(folder: Path) -> bool:
    return is_ours(folder) and (folder / SUMMARY_FILE).is_file()


def rebuild_trace(folder: Path) -> None:
    record = TraceRecord.read(folder)
    with drafting(folder, "report", [REPORT_FILE]) as draft:
        write_page(draft.folder, record)
    print_trace(record, folder)


def _pieces(row: TopRow) -> Iterator[tuple[str, str]]:
    """The row's text in pieces, each with the tag that marks it, or with none."""
    tags = {word.casefold(): "mark" for word in row.words} | {row.person.casefold(): "b"}
    for piece in filter(None, re.split(r"([^\W_]+)", row.text)):
        yield piece, tags.get(piece.casefold(), "")


def print_trace(record: TraceRecord, folder: Path) -> None:
    """No row is printed, since a log has no warning to put it behind."""
    lines = [record.headline]
    for cause in record.causes:
        lines += ["", f"{cause.axis.replace('_', ' ').capitalize()}: {cause.change}"]
        lines += (f"  {sentence}" for sentence in (cause.finding, *cause.in_common))
    lines += ["", *(f"Note: {note}" for note in record.notes), f"Next: {record.advice(folder)}"]
    lines += [f"  {record.gate_command}"] if record.recommended and record.gate_command else []
    lines += [f"Every row's score: {folder / SCORES_FILE}", f"Report: {folder / REPORT_FILE}"]
    print("\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines))
