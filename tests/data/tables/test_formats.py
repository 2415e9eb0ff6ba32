"""The same table, saved in many ways, gives the same values."""

import csv
import gzip
import io
import json
import subprocess
import sys
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from whatchanged.data.tables import Column, open_table, read_text, source
from whatchanged.errors import UserError

COLUMNS = {"text": Column(("comment_text", "text"), option="text.column"), "label": Column(("toxic",))}
ROWS = [("Hello, café; it’s me", 0.0), ('"Go," she said\nand left', 1.0), ("NA", 0.125), ("null", 0.5)]
OBJECTS = [{"text": text, "toxic": label} for text, label in ROWS]
BY_COLUMN = {"text": [text for text, _ in ROWS], "toxic": [label for _, label in ROWS]}
JSONL = "".join(json.dumps(row) + "\n" for row in OBJECTS)


def delimited(rows=ROWS, **options):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n", **options).writerows([("text", "toxic"), *rows])
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet():
    buffer = io.BytesIO()
    pq.write_table(pa.table(BY_COLUMN), buffer, row_group_size=3)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def values(table):
    return [(row.text("text"), row.label("label")) for row in table]


CSV = delimited()
SHEET = [("text", "toxic"), *ROWS]
SAME = {
    "clean.csv": CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "no-last-line-end.CSV": CSV.rstrip(),
    **{f"{name}.csv": CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    "all-quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "semicolons.csv": delimited([(t, str(n).replace(".", ",")) for t, n in ROWS], delimiter=";"),
    "hint.csv": "sep=;\n" + delimited(delimiter=";"),
    "title.csv": 'The "final export, May\n\n' + CSV,
    "padded-title.csv": "Export,\n,\n" + CSV,
    "header-spelling.csv": CSV.replace("text,toxic", " Comment Text , TOXIC\xa0"),
    "trailing-separators.csv": delimited([(*row, "") for row in ROWS]),
    "spreadsheet.tsv": delimited(delimiter="\t"),
    "all-quoted.tsv": delimited(delimiter="\t", quoting=csv.QUOTE_ALL),
    "unicode-text.txt": delimited(delimiter="\t").encode("utf-16"),
    "lines.jsonl": JSONL,
    "lines.json": JSONL,
    "lines.txt": JSONL,
    "crlf-inside.jsonl": JSONL.replace("\\n", "\\r\\n"),
    "key-spelling.jsonl": JSONL.replace('"text"', '"Text "', 1),
    "list.json": json.dumps(OBJECTS, indent=2),
    "list.jsonl": json.dumps(OBJECTS),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "columns.json": json.dumps(BY_COLUMN),
    "pandas.json": json.dumps({name: dict(enumerate(cells)) for name, cells in BY_COLUMN.items()}),
    "index.json": json.dumps(dict(enumerate(OBJECTS))),
    "split.json": json.dumps({"columns": ["text", "toxic"], "index": [0, 1, 2, 3], "data": ROWS}),
    "book.xlsx": workbook(data=SHEET),
    "titled.xlsx": workbook(notes=[("Read me",)], data=[("Export",), (), *((None, *row) for row in SHEET)]),
    "workbook-named.csv": workbook(data=SHEET),
    "workbook.zip": zipped({"book.xlsx": workbook(data=SHEET)}),
    "numbered.csv": "Export,,\n" + delimited([(1, *row) for row in ROWS]).replace("text,toxic", "#,text,toxic"),
    "table.parquet": parquet(),
    "table.parquet.gz": gzip.compress(parquet()),
    "table.csv.gz": gzip.compress(CSV.encode()),
    "already-unpacked.csv.gz": CSV,
    "mac.zip": zipped({"d/": "", "d/a.jsonl": JSONL, "__MACOSX/d/._a.jsonl": "x", ".DS_Store": "x"}),
    "nested.zip": zipped({"train.csv.zip": zipped({"train.csv": CSV})}),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_values_on_every_pass(write, name):
    table = open_table(write(name, SAME[name]), COLUMNS)
    assert values(table) == values(table) == ROWS


REFUSED = {
    "empty.csv": ("", "is empty"),
    "blank.csv": ("\ufeff \n\n", "is empty"),
    "header-only.csv": ("text,toxic\n", "no rows"),
    "empty.json": ("[]", "no rows"),
    "missing.csv": ("Title\nid,body,toxic\n1,a,0\n", "'text'. Its columns are: id, body, toxic.*text.column"),
    "missing.jsonl": ('{"body": "a", "toxic": 1}\n', "Its columns are: body, toxic"),
    "twice.csv": ("text,text,toxic\na,b,1\n", "2 columns named 'text'"),
    "unclosed.csv": ('text,toxic\na,1\n"b,0\nc,1\n', "row 3: on line 3, a quote is not closed"),
    "closed-by-the-next.csv": ('text,toxic\n"a,1\n"b",0\n', "row 2: on line 2, a quote is not closed"),
    "long-row.csv": ('text,toxic\n"a\nb",1\nc, d,0\n', r"row 3 \(line 4\): the number of fields is 3"),
    "shifted.csv": ("text,toxic\na,1\nb, 2,\n", "row 3: the number of fields is 3"),
    "short-row.csv": ("text,toxic\na,1\nb\n", "row 3: the number of fields is 1"),
    "broken.jsonl": (JSONL + '{"text": oops}\n' + JSONL, "line 5: this is not valid JSON"),
    "broken-inside.json": ('{\n"text": ["a"],\n"toxic": [1,,0]\n}', "line 3: this is not valid JSON"),
    "cut.json": (json.dumps(OBJECTS)[:-1], "cut short"),
    "deep.json": ("[" * 100_000, "not valid JSON"),
    "mixed.jsonl": (JSONL + "3\n", "row 5: the number of fields is 1"),
    "uneven.json": ('{"text": ["a"], "toxic": [1, 0]}', "different lengths"),
    "several.zip": (zipped({"train.csv": CSV, "test.csv": CSV}), r"2 files \(train.csv, test.csv\)"),
    "book.xlsx": (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "cannot be read"),
    "cut.zip": (zipped({"a.csv": CSV})[:-30], "damaged"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-12], "damaged"),
    "cut.parquet": (parquet()[:-20], "damaged"),
    "text.parquet": (CSV, "not a parquet file"),
    "binary.csv": (bytes(range(256)), "not text"),
    "russian.csv": ("text,toxic\nпривет всем,0\n".encode("cp1251"), "line 2.*Save it as UTF-8"),
    "mac.csv": ("text,toxic\nit’s a café,0\n".encode("mac-roman"), "line 2.*Save it as UTF-8"),
    "mac-apostrophes.csv": ("text,toxic\nShe doesn’t know and he isn’t sure,0\n".encode("mac-roman"), "line 2.*UTF-8"),
    "joined.csv": ("text,toxic\ncafé,0\n".encode() + "café,0\n".encode("cp1252"), "line 3.*mixed encodings"),
    "mostly-english.csv": (
        "text,toxic\nShe greeted them all with привет and left,0\n".encode("cp1251"),
        "line 2.*UTF-8",
    ),
    "pointer.txt": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    "two-sheets.xlsx": (workbook(train=SHEET, test=SHEET), r"several lists or sheets \(train, test\)"),
    "wrong-sheet.xlsx": (workbook(data=[("body", "toxic"), ("a", 1)], empty=[]), "Its columns are: body, toxic"),
    "damaged.csv": (CSV.encode() + b"a\xff,1\n", "line 7.*Save it as UTF-8"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(write, name):
    content, cause = REFUSED[name]
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        open_table(write(name, content), COLUMNS)


def test_paths_that_are_not_files(write, tmp_path):
    write("train.csv", CSV)
    with pytest.raises(UserError, match=r"does not exist. Did you mean 'train.csv'"):
        open_table(tmp_path / "trian.csv", COLUMNS)
    with pytest.raises(UserError, match="is a folder"):
        read_text(tmp_path)


def test_rows_passed_over_are_counted_for_each_pass(write):
    table = open_table(write("a.csv", 'Export\n\nText,toxic\n"a\nb",1\n,\nText,toxic\nc,0\n'), COLUMNS)
    for _ in range(2):
        assert [row.line for row in table] == [4, 8]
        assert table.skipped == {"title lines": 1, "blank rows": 2, "repeated headers": 1}
    assert table.found == {"text": "Text", "label": "toxic"}


def test_json_lines_count_blanks_and_never_fall_back_to_another_name(write):
    content = '{"comment_text": "a", "toxic": 1}\n\n{}\n{"text": "b", "toxic": 0}\n'
    table = open_table(write("a.jsonl", content), COLUMNS)
    assert [(row.line, row.text("text")) for row in table] == [(1, "a"), (4, "")]
    assert table.skipped == {"blank rows": 2}


def test_a_cell_that_spells_a_name_is_not_a_header(write):
    with pytest.raises(UserError, match="Its columns are: id, body"):
        open_table(write("a.csv", "id,body\n1,text\n2,more\n"), {"text": Column(("text",))})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(write, encoding):
    text = ("plain " * 50 + "\n") * 4000 + "a café’s\n"
    assert read_text(write("a.txt.gz", gzip.compress(text.encode(encoding), 1))) == text


@pytest.mark.parametrize("encodings", [("cp1252", "utf-8"), ("utf-8", "cp1252")])
def test_an_encoding_that_changes_midway_is_refused(write, encodings):
    first, last = ("café\n".encode(encoding) for encoding in encodings)
    with pytest.raises(UserError, match=r"line 50002.*mixed encodings"):
        read_text(write("a.txt", first + b"plain\n" * 50_000 + last))


@pytest.mark.parametrize(
    ("limit", "name", "content"),
    [
        ("line", "a.csv", "text,toxic\n" + "a" * 2000),
        ("document", "a.xlsx", workbook(data=SHEET)),
        ("document", "a.json", '{"text": "' + "a" * 200_000),
        ("file", "a.zip", zipped({"a.csv": CSV * 50})),
        ("file", "a.csv.gz", gzip.compress(CSV.encode() * 50)),
    ],
    ids=["line", "workbook", "json", "zip", "gzip"],
)
def test_limits(write, monkeypatch, limit, name, content):
    monkeypatch.setitem(source.LIMITS, limit, 1000)
    with pytest.raises(UserError, match="more than 1,000"):
        open_table(write(name, content), COLUMNS)


def test_an_unclosed_quote_stops_at_the_limit_of_a_field(write):
    with pytest.raises(UserError, match=r"row 2: on line 2, a quote is not closed.*limit \(16000000\)"):
        open_table(write("a.csv", 'text,toxic\n"' + ("a" * 9_999 + "\n") * 1_700), COLUMNS)


def test_a_field_may_exceed_the_csv_modules_default_limit(write):
    rows = [("long, " * 50_000 + "end", 1.0)]
    assert values(open_table(write("a.csv", delimited(rows)), COLUMNS)) == rows


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_large_files_stream(write, name):
    rows = [("word " * 400, 1)] * 4000
    objects = [{"text": text, "toxic": label} for text, label in rows]
    path = write(name, delimited(rows) if name == "a.csv" else json.dumps(objects))
    tracemalloc.start()
    try:
        assert sum(1 for _ in open_table(path, COLUMNS)) == len(rows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_importing_loads_no_heavy_library():
    code = "import sys, whatchanged.data.tables; print({'torch', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
