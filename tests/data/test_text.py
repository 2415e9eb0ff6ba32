import gc
from itertools import islice

import pyarrow as pa
import pytest
from datasets import IterableDataset
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from whatchanged.config import TextConfig
from whatchanged.data.text import LONGEST_SENTENCE, PASSAGE_CHARACTERS, load_text, split_passages
from whatchanged.errors import UserError


def from_file(file, content, column=None):
    file.write_text(content, encoding="utf-8")
    return load_text(TextConfig("file", str(file), column), "auto")


def test_na_and_quotes_stay_text(tmp_path):
    text = from_file(tmp_path / "a.tsv", 'id\tText\n1\tNA\n2\t"She left\n3\tnull\n4\tHe said "no".\n')
    assert list(text.passages) == ["NA", '"She left', "null", 'He said "no".']


def test_an_edited_file_is_read_again(tmp_path):
    assert list(from_file(tmp_path / "a.txt", "He is.").passages) == ["He is."]
    assert list(from_file(tmp_path / "a.txt", "We is.").passages) == ["We is."]


def test_a_sorted_file_is_shuffled_whole_and_by_the_seed(tmp_path):
    text = from_file(tmp_path / "a.txt", "\n".join(f"Passage {number}." for number in range(30_000)))

    def first(seed, epoch):
        return [int(passage[8:-1]) for passage in islice(text.shuffled(seed, epoch), 200)]

    assert max(first(0, 0)) > 28_000
    assert first(0, 0) == first(0, 0) != first(1, 0) != first(0, 1)


def test_blank_rows_are_counted(tmp_path):
    text = from_file(tmp_path / "a.csv", "id,story\n1,He is.\n2,\n", "story")
    assert text.notes == ["Passed over in a.csv: 1 rows with no text."]


def test_hard_wrapped_prose_is_pointed_out(tmp_path):
    text = from_file(tmp_path / "a.txt", "She gave her\nbook to the\nman who sat there.\n")
    assert "one line" in text.notes[0]


def test_the_copy_on_disk_goes_with_the_text(tmp_path):
    text = from_file(tmp_path / "a.txt", "He is.")
    copy = text.passages.folder
    assert copy.exists()
    del text
    from_file(tmp_path / "b.txt", "She is.")
    gc.collect()
    assert not copy.exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.txt", "", "empty"), ("a.csv", "id,text\n1,\n", "no text"), ("a.csv", "id,story\n1,a\n", r"text\.column")],
)
def test_a_file_without_text_is_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        from_file(tmp_path / name, content)


@given(st.lists(st.sampled_from(["She met Mrs. Lee there.", "He left", "\n", "It was long ago! " * 60]), max_size=12))
def test_splitting_loses_no_word_and_keeps_passages_short(parts):
    passages = list(split_passages(" ".join(parts)))
    assert " ".join(passages).split() == " ".join(parts).split()
    assert all(0 < len(passage) <= PASSAGE_CHARACTERS and not passage.endswith("Mrs.") for passage in passages)


@pytest.mark.parametrize("unit", ["she left and he stayed ", "she left. he stayed. ", "彼は家に帰った"])
def test_one_long_line_with_no_capitals_is_cut_into_passages(tmp_path, unit):
    line = unit * 5_000
    passages = list(from_file(tmp_path / "a.txt", line).passages)
    assert "".join(passages).replace(" ", "") == line.replace(" ", "")
    assert all(PASSAGE_CHARACTERS / 2 < len(passage) <= PASSAGE_CHARACTERS for passage in passages[:-1])
    assert "." not in unit or all(passage.endswith(".") for passage in passages)


@given(st.lists(st.sampled_from(["word " * 900, "so it ends. " * 400, "x" * 4_500, " " * 2_500, "Then"]), max_size=8))
def test_no_passage_is_too_long_and_no_letter_is_lost(parts):
    passages = list(split_passages("".join(parts)))
    assert "".join(passages).replace(" ", "") == "".join(parts).replace(" ", "")
    assert all(0 < len(passage) <= LONGEST_SENTENCE for passage in passages)


def test_a_sentence_that_is_only_somewhat_long_stays_whole():
    assert list(split_passages("word " * 999 + "end")) == ["word " * 999 + "end"]


@pytest.mark.parametrize("column", [None, "text"])
@pytest.mark.parametrize(
    "content",
    [
        "id\ttext\tsource\n0\tHe ran, fast.\twiki\n1\tShe sat.\twiki\n",
        'My export\n\nid,Text\n0,"He ran, fast."\n1,She sat.\n',
        '{"id": 0, "text": "He ran, fast."}\n{"id": 1, "text": "She sat."}\n',
        "He ran, fast.\nShe sat.\n",
    ],
)
def test_a_txt_file_may_hold_a_table(tmp_path, content, column):
    assert list(from_file(tmp_path / "a.txt", content, column).passages) == ["He ran, fast.", "She sat."]


def test_prose_that_lists_the_name_of_a_column_stays_prose(tmp_path):
    lines = ["Mind, body, soul", "| text | note |", "One, two, three"]
    assert list(from_file(tmp_path / "a.md", "\n".join(lines)).passages) == lines


@pytest.mark.parametrize(
    ("content", "column"), [("id\tstory\n0\ta\n", "text"), ("id,story\n0,a\n", "stry"), ("id, text\n0, a\n", "text")]
)
def test_a_table_that_lacks_the_named_column_is_not_taken_as_prose(tmp_path, content, column):
    with pytest.raises(UserError, match=f"no header with the column '{column}'"):
        from_file(tmp_path / "a.txt", content, column)


def test_gap_has_all_its_passages(public_data):
    assert len(load_text(TextConfig("gap"), "public").passages) == 4454


def test_wikipedia_streams_its_prose_in_a_seeded_order(tmp_path):
    prose = [f"Person {number} was a painter who lived and worked in a small town by the sea." for number in range(60)]
    (tmp_path / "README.md").write_text(
        "---\nconfigs:\n- config_name: 20231101.en\n  data_files:\n  - split: train\n    path: en/train-*\n---\n"
    )
    (tmp_path / "en").mkdir()
    for shard in range(3):
        articles = [f"{line}\n\nReferences\n\nLiving people" for line in prose[shard::3]]
        parquet.write_table(pa.table({"title": articles, "text": articles}), tmp_path / "en" / f"train-{shard}.parquet")
    text = load_text(TextConfig("wikipedia", str(tmp_path), subset="20231101.en"), "public")
    assert isinstance(text.passages, IterableDataset)
    first, again, other = (list(text.shuffled(seed, 0)) for seed in (0, 0, 1))
    assert sorted(first) == sorted(prose)
    assert first == again != other


def test_an_unreachable_hub_is_noticed_with_one_request(server, empty_hub):
    wikipedia = TextConfig("wikipedia", "wikimedia/wikipedia", subset="20231101.en")
    assert "starter set" in load_text(wikipedia, "auto").notes[0]
    with pytest.raises(UserError, match="Could not reach"):
        load_text(wikipedia, "public")
    assert len(server.asked) == 1  # so every arm of a sweep gets the same answer
    with pytest.raises(UserError, match="mine/corpus"):
        load_text(TextConfig("wikipedia", "mine/corpus"), "auto")
