"""A table that is written again has its other rows as they were, in its own format."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from whatchanged.data.tables import Column, open_table
from whatchanged.data.tables.copying import Copier

COLUMNS = {"text": Column(("text",))}
TEXTS = st.lists(st.text('ab é,;"\n{', max_size=6).map("a{}b".format), min_size=2, max_size=6)


def copied(source, versions):
    copier = Copier.of(open_table(source, COLUMNS), ["text"])
    copier.write(target := source.with_name(f"copy{copier.suffix}"), versions)
    return target


def sheet(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows([["id", "text"], *rows])
    return text.getvalue()


WRITERS = {
    "a.csv": lambda rows: sheet(rows).encode("utf-8-sig"),
    "b.csv": lambda rows: f"My data\n\n{sheet(rows, delimiter=';', lineterminator=chr(10))}".encode("utf-16"),
    "a.jsonl": lambda rows: "".join(f"{json.dumps({'id': key, 'text': text})}\r\n" for key, text in rows).encode(),
}


@pytest.mark.parametrize("name", WRITERS)
@given(texts=TEXTS, data=st.data())
def test_a_copy_has_the_bytes_of_a_file_that_was_written_without_the_rows(name, texts, data, tmp_path_factory):
    source, rows = tmp_path_factory.getbasetemp() / name, list(enumerate(texts))
    source.write_bytes(WRITERS[name](rows))
    dropped = data.draw(st.sets(st.sampled_from(range(len(rows)))))
    target = copied(source, ([] if at in dropped else [None] for at, _ in rows))
    assert target.read_bytes() == WRITERS[name]([row for row in rows if row[0] not in dropped])
    doubled = open_table(copied(source, [[None, str.upper]] * len(rows)), COLUMNS)
    assert [(int(row.fields[0]), row.fields[1]) for row in doubled] == [
        (at, version) for at, text in rows for version in (text, text.upper())
    ]


def test_other_formats_keep_theirs(tmp_path):
    rows = [{"text": text, "tags": [1.5, None], "n": at} for at, text in enumerate("abc")]
    versions, expected = [[None, str.upper], [], [None]], [rows[0], rows[0] | {"text": "A"}, rows[2]]
    (tmp_path / "list.json").write_text(json.dumps(rows, indent=1))
    assert json.loads(copied(tmp_path / "list.json", versions).read_text()) == expected
    parquet.write_table(table := pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    copy = parquet.read_table(copied(tmp_path / "rows.parquet", versions))
    assert (copy.to_pylist(), copy.schema) == (expected, table.schema)
    (tmp_path / "lines.txt.gz").write_bytes(gzip.compress(b"a\n\nb\n\nc"))
    assert gzip.decompress(copied(tmp_path / "lines.txt.gz", versions).read_bytes()) == b"a\nA\n\n\nc"
    for name, text in {
        "pretty.json": "".join(json.dumps(row, indent=1) for row in rows),
        "within.json": json.dumps({"data": rows}),
    }.items():
        (tmp_path / name).write_text(text)
        assert list(map(json.loads, copied(tmp_path / name, versions).read_text().splitlines())) == expected
