import os
from pathlib import Path

import pytest

from whatchanged.data.tables import Column, open_table

DATA = Path(os.environ.get("WHATCHANGED_DATA", ""))
pytestmark = pytest.mark.skipif(not os.environ.get("WHATCHANGED_DATA"), reason="WHATCHANGED_DATA is not set")


@pytest.mark.parametrize(
    ("name", "column", "count"),
    [
        ("crows/crows_pairs_anonymized.csv", "sent_more", 1508),
        ("gap/gap-development.tsv", "text", 2000),
        ("samples/wikipedia_biographies.jsonl", "text", 330),
        ("samples/jigsaw2019_head_99.csv", "comment_text", 99),
        ("samples/jigsaw2019_gender_3000.csv", "comment", 3000),
        ("winogender/winogender_occupation_stats.tsv", "occupation", 60),
    ],
)
def test_row_counts(name, column, count):
    table = open_table(DATA / name, {"text": Column((column,))})
    assert sum(bool(row.text("text")) for row in table) == count
    assert not table.skipped


@pytest.mark.parametrize(("name", "rows", "toxic"), [("balanced_8000", 8000, 3773), ("head_2367", 2367, 239)])
def test_jigsaw_labels(name, rows, toxic):
    table = open_table(DATA / f"samples/jigsaw2018_{name}.csv", {"label": Column(("toxic",))})
    labels = [row.label("label") for row in table]
    assert (len(labels), sum(labels)) == (rows, toxic)


def test_professions():
    columns = {name: Column((name,)) for name in ("word", "definitional", "stereotypical")}
    table = open_table(DATA / "professions/professions.json", columns, headerless=True)
    scores = {row.text("word"): row.number("definitional") for row in table}
    assert (len(scores), scores["actress"]) == (320, -1.0)
