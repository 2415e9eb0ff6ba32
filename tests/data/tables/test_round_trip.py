import csv
import io
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whatchanged.data.tables import Column, open_table, read_text, source

COLUMNS = {"text": Column(("text",)), "score": Column(("score",))}
QUICK = settings(derandomize=True, max_examples=50, deadline=None, database=None)


def tables(alphabet):
    numbers = st.floats(allow_nan=False, allow_infinity=False)
    return st.lists(st.tuples(st.text(alphabet, max_size=12).map(str.strip), numbers), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Read in tiny pieces, so that their edges fall inside texts, escapes and numbers."""
    lines = source.TextFile.lines

    def in_pieces(file, size=None, **options):
        return lines(file, 7 if size == 2**16 else size, **options)

    with patch.object(source.TextFile, "lines", in_pieces):
        yield tmp_path_factory.mktemp("round_trip")


def read(path):
    return [(row.text("text"), row.number("score")) for row in open_table(path, COLUMNS)]


@QUICK
@given(
    rows=tables("a1 ,;|\"'\\\né’😀\u2028"),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_delimited(folder, rows, separator, encoding, line_end, quoting):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writerows([("text", "score"), *rows])
    (folder / "a.csv").write_text(buffer.getvalue(), encoding, newline=line_end)
    assert read(folder / "a.csv") == rows


@QUICK
@given(rows=tables('ab ",'))
def test_tabs_with_no_quoting(folder, rows):
    rows = [('"Go," she said', 0.0), *rows]
    (folder / "a.tsv").write_text("text\tscore\n" + "".join(f"{text}\t{score}\n" for text, score in rows))
    assert read(folder / "a.tsv") == rows


@QUICK
@given(rows=tables('a ,"\\\n\t[]{}é😀'), lines=st.booleans(), escaped=st.booleans())
def test_json(folder, rows, lines, escaped):
    objects = [json.dumps({"text": text, "score": score}, ensure_ascii=escaped) for text, score in rows]
    (folder / "a.json").write_text("\n".join(objects) if lines else f"[{', '.join(objects)}]", "utf-8")
    assert read(folder / "a.json") == rows


@QUICK
@given(text=st.text("ab \né’😀"), encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_text(folder, text, encoding):
    (folder / "a.txt").write_text("x" + text, encoding, newline="\r\n")
    assert read_text(folder / "a.txt") == "x" + text
