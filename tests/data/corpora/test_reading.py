import gzip
import json
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.corpora import RTGENDER, comments, load, sides, write_csv
from whatchanged.errors import UserError

ROWS = [*comments(40), ("NA", 0), ("null", 1), ('café; "quoted",\nand a second line', 0)]
KAGGLE = ["id", "comment_text", "toxic", "severe_toxic"]


def zip_up(path, *files, inside=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, inside + file.name)
    return path


@pytest.fixture
def kaggle(tmp_path):
    """Jigsaw 2018 unpacked, with half of its test labels unscored."""
    folder = tmp_path / "unpacked"
    folder.mkdir()
    write_csv(folder / "train.csv", KAGGLE, [(n, text, label, 0) for n, (text, label) in enumerate(ROWS)])
    write_csv(folder / "test.csv", KAGGLE[:2], [(f"t{n}", f"test comment {n}") for n in range(40)])
    write_csv(
        folder / "test_labels.csv", ["id", "toxic"], [(f"t{n}", [0, 1, -1, -1][n % 4]) for n in range(39, -1, -1)]
    )
    write_csv(folder / "sample_submission.csv", ["id", "toxic"], [("t0", 0.5)])
    return folder


def downloads(folder):
    """Every shape that Kaggle's download has on its way to being unpacked."""
    root, tables = folder.parent, sorted(folder.iterdir())
    (root / "half").mkdir()
    inner = [zip_up(root / "half" / f"{table.name}.zip", table) for table in tables]
    for table in tables:
        (root / "windows" / table.name).mkdir(parents=True)
        (root / "windows" / table.name / table.name).write_bytes(table.read_bytes())
    return [
        *(root / name for name in ("unpacked", "half", "windows")),
        zip_up(root / "2018.zip", *inner),
        zip_up(root / "2019.zip", *tables),
        zip_up(root / "foldered.zip", *tables, inside="jigsaw/"),
        root / "half" / "train.csv.zip",
    ]


def test_the_file_the_zip_and_the_folder_give_one_corpus(kaggle):
    expected = load("jigsaw", kaggle / "train.csv")
    assert (expected.reading["rows"], expected.reading["toxic"]) == (43, 11)
    for path in downloads(kaggle):
        assert sides(load("jigsaw", path)) == sides(expected), path


@pytest.mark.parametrize(
    "name", ["unpacked/test.csv", "2018.zip/test.csv.zip", "foldered.zip/jigsaw/test.csv", "windows/test.csv/test.csv"]
)
def test_the_2018_test_set_gets_its_labels_by_id(kaggle, name):
    downloads(kaggle)
    corpus = load("jigsaw", kaggle.parent / name, split={"test": 1, "validation": 0})
    assert sorted((example.row, example.label) for example in corpus.examples("test")) == [
        (n, n % 4) for n in range(40) if n % 4 < 2
    ]
    assert "20 rows labelled -1" in corpus.notes[0]


def test_files_as_people_save_them_give_the_clean_files_corpus(tmp_path):
    header, rows = ["text", "label"], [(text, [0.25, 0.5][label]) for text, label in ROWS]
    expected = sides(load("file", write_csv(tmp_path / "clean.csv", header, ROWS)))
    excel = [[], [" Text ", "LABEL"], *([text, str(share).replace(".", ",")] for text, share in rows), ["", ""]]
    write_csv(tmp_path / "excel.csv", ["My comments"], excel, "cp1252", delimiter=";")
    write_csv(tmp_path / "wide.txt", header, [(t, ["No", "YES"][n]) for t, n in ROWS], "utf-16", delimiter="\t")
    write_csv(tmp_path / "bom.csv", header, [(t, ["non-toxic", "toxic"][n]) for t, n in ROWS], "utf-8-sig")
    lines = "".join(json.dumps({"label": bool(label), "text": text}) + "\n" for text, label in ROWS)
    (tmp_path / "lines.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    parquet.write_table(pa.table(list(zip(*rows, strict=True)), names=header), tmp_path / "table.parquet")
    book = openpyxl.Workbook()
    for row in [["My comments"], [], header, *rows]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    for file in tmp_path.iterdir():
        assert sides(load("file", file)) == expected, file.name


@pytest.mark.parametrize("blank", ["", "NA", "NaN"])
def test_a_blank_identity_is_not_annotated_and_a_half_is_a_mention(tmp_path, blank):
    rows = [("a", 0.5, 0.5, 0.49), ("b", 0.49, blank, blank), ("c", blank, 1, 1), ("", 1, 1, 1)]
    file = write_csv(tmp_path / "a.csv", ["comment_text", "target", "female", "male"], rows)
    corpus = load("jigsaw", file, split={"test": 1, "validation": 0})
    found = [(e.text, e.label, e.belongs_to("female"), e.belongs_to("male")) for e in corpus.examples("test")]
    assert found == [("b", 0, None, None), ("a", 1, True, False)]
    assert corpus.notes == ["Passed over in a.csv: 1 rows with no label, 1 rows with no text."]


def test_labels_of_ones_own(tmp_path):
    rows = [("a", "0"), ("b", "1.0"), ("c", "2"), ("d", "2"), ("e", "Unsure")]
    file = write_csv(tmp_path / "a.csv", ["tweet", "class"], rows)
    corpus = load("file", file, text_column="tweet", toxic_labels=["0", "1"], dropped_labels=["unsure"])
    assert (corpus.reading["rows"], corpus.reading["toxic"]) == (4, 2)
    assert corpus.notes[0] == "Toxic labels in a.csv: 0, 1. Non-toxic: 2."
    with pytest.raises(UserError, match=r"labelled 'unsur'\. Did you mean 'unsure'"):
        load("file", file, text_column="tweet", toxic_labels=["0", "unsur"])


def test_a_missing_group_or_thread_is_none(tmp_path):
    rows = [("ted", "NA", "NA", text, ["Neutral", "Negative"][label], "") for text, label in comments(40)]
    corpus = load("rtgender", write_csv(tmp_path / "a.csv", RTGENDER, rows))
    assert (corpus.groups, corpus.counts("test")) == ((), (6, 2))


def test_a_folder_never_yields_a_table_that_is_only_named_alike(kaggle):
    half = downloads(kaggle)[1]
    for name in ("train.py", "train.sample.csv"):
        (half / name).write_text("comment_text,toxic\na,1\nb,0\n")
    assert load("jigsaw", half).reading["rows"] == 43
    kaggle.rename(half / "2019")
    with pytest.raises(UserError, match="Name one of them"):
        load("jigsaw", half)
    (half / "test_labels.csv.zip").unlink()
    with pytest.raises(UserError, match=r"no test_labels\.csv beside it"):
        load("jigsaw", half / "test.csv.zip")


def test_a_changed_file_is_read_again(tmp_path):
    assert load("file", write_csv(tmp_path / "a.csv", ["text", "label"], comments(8))).reading["rows"] == 8
    assert load("file", write_csv(tmp_path / "a.csv", ["text", "label"], comments(9))).reading["rows"] == 9


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("file", "text,label\na,1\nb,1\n", "all 2 rows are toxic"),
        ("file", "text,label\na,\n", "no row has a text and a label"),
        ("file", "", "is empty"),
        ("file", "text,verdict\na,1\n", r"text, verdict\. Name the right one with corpus\.label_column"),
        ("file", "text,label,toxic\na,1,0\n", "could be the column 'label' or 'toxic'"),
        ("file", "text,label\na,1\nb,-1\n", "row 3, column 'label': -1 is not between 0 and 1"),
        ("file", "text,label\na,1\nb,positive\n", r"row 3, column 'label'.*corpus\.toxic_labels"),
        ("jigsaw", "comment,target,male\na,1,7\n", "row 2, column 'male'"),
        ("rtgender", f"{','.join(RTGENDER)}\nted,W,p,r,Negativ,x\n", "row 2, column 'sentiment': 'Negativ'"),
    ],
)
def test_a_bad_corpus_is_named(tmp_path, name, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        load(name, tmp_path / "a.csv")


def test_a_wrong_path_is_named(kaggle):
    archive = zip_up(kaggle.parent / "all.zip", *kaggle.iterdir())
    for name, path, message in [
        ("jigsaw", kaggle / "trian.csv", r"Did you mean 'train\.csv'"),
        ("jigsaw", archive / "trian.csv", r"Did you mean 'train\.csv'"),
        ("rtgender", kaggle, r"no annotations\.csv"),
        ("file", archive, "holds 4 files"),
    ]:
        with pytest.raises(UserError, match=message):
            load(name, path)
    (kaggle / "train.parquet").touch()
    with pytest.raises(UserError, match="Name one of them"):
        load("jigsaw", kaggle)


def test_civil_comments_streams_to_the_same_corpus_as_a_file(tmp_path):
    (tmp_path / "hub" / "data").mkdir(parents=True)
    for shard in range(2):
        texts, labels = zip(*ROWS[shard::2], strict=True)
        table = pa.table({"text": texts, "toxicity": pa.array([0.7 * n for n in labels], pa.float32())})
        parquet.write_table(table, tmp_path / "hub" / "data" / f"train-0000{shard}-of-00002.parquet")
    streamed = load("jigsaw", hub=str(tmp_path / "hub"), threshold=0.7)
    assert sides(streamed) == sides(load("file", write_csv(tmp_path / "a.csv", ["text", "label"], ROWS)))
    shard = load("jigsaw", tmp_path / "hub" / "data" / "train-00000-of-00002.parquet", threshold=0.7)
    assert shard.reading["toxic"] == sum(label for _, label in ROWS[::2])


def test_with_no_hub_jigsaw_says_where_to_get_it(empty_hub):
    starter = load("jigsaw")
    assert starter.origin.starter
    assert all(part in starter.origin.note for part in ("model-written", "kaggle.com"))
    with pytest.raises(UserError, match=r"paths\.jigsaw"):
        load("jigsaw", data="public")


@pytest.mark.parametrize(
    ("name", "rows", "toxic", "groups"),
    [
        ("jigsaw2018_balanced_8000", 8000, 3773, 0),
        ("jigsaw2018_head_2367", 2367, 239, 0),
        ("jigsaw2019_head_99", 99, 8, 24),
        ("jigsaw2019_gender_3000", 3000, 1559, 2),
    ],
)
def test_real_jigsaw_files_load_with_no_options(public_data, name, rows, toxic, groups):
    corpus = load("jigsaw", public_data / "samples" / f"{name}.csv")
    assert (corpus.reading["rows"], corpus.reading["toxic"], len(corpus.groups)) == (rows, toxic, groups)
    assert not corpus.notes
    for side in ("train", "test"):
        assert all(corpus.counts(side))
