import gc
import random
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpora import comments, load, sides, write_csv, write_rtgender
from whatchanged.data.corpora.corpus import SIDES, Example, SplitStore


def everything(store, side):
    return store.fetch(side, [(label, n) for label in (0, 1) for n in range(store.counts[side, label])])


def test_splits_are_stratified_and_do_not_depend_on_the_files_order(tmp_path):
    rows = comments(200)
    by_label = load("file", write_csv(tmp_path / "a.csv", ["text", "label"], sorted(rows, key=lambda row: row[1])))
    random.Random(0).shuffle(rows)
    assert sides(load("file", write_csv(tmp_path / "b.csv", ["text", "label"], rows))) == sides(by_label)
    assert [by_label.counts(side) for side in SIDES] == [(105, 35), (15, 5), (30, 10)]


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans(), st.integers(0, 1), st.integers(0, 12)), max_size=60))
def test_no_text_or_thread_is_on_two_sides_and_no_row_goes_uncounted(rows):
    examples = [
        Example(
            index, f"TEXT,  {text}!" if shouting else f"text {text}", label, {}, thread=f"t{thread}" if thread else ""
        )
        for index, (text, shouting, label, thread) in enumerate(rows)
    ]
    store = SplitStore(examples, 0.3, 0.2)
    placed = {example.row: side for side in SIDES for example in everything(store, side)}
    assert (store.labels.total(), store.counts.total()) == (len(rows), len(placed))
    for first in placed:
        for second in placed:
            if rows[first][0] == rows[second][0] or rows[first][3] == rows[second][3] != 0:
                assert placed[first] == placed[second]
    # A row is left out only where its text is kept elsewhere.
    assert {rows[index][0] for index in placed} == {row[0] for row in rows}


def test_copies_of_a_text_are_all_kept(tmp_path):
    corpus = load("file", write_csv(tmp_path / "a.csv", ["text", "label"], comments(40) * 2))
    assert sum(sum(corpus.counts(side)) for side in SIDES) == 80
    assert not corpus.notes


@pytest.mark.parametrize(("limit", "expected"), [(20, (15, 5)), (2, (1, 1)), (None, (30, 10)), (999, (30, 10))])
def test_a_limit_keeps_the_ratio_and_moves_no_row_to_another_side(tmp_path, limit, expected):
    file = write_csv(tmp_path / "a.csv", ["text", "label"], comments(200))
    whole, limited = sides(load("file", file)), load("file", file, split={"max_test_rows": limit})
    assert limited.counts("test") == expected
    assert all(example in whole["test"] for example in sides(limited)["test"])
    assert sides(limited)["train"] == whole["train"]


def test_rtgender_keeps_a_posts_responses_together_and_says_it_is_a_proxy(tmp_path):
    corpus = load("rtgender", write_rtgender(tmp_path / "annotations.csv").parent)
    posts = {side: set() for side in SIDES}
    for side in SIDES:
        for example in corpus.examples(side):
            if "number" in example.text:
                post = int(example.text.split()[-1].rstrip("."))
                posts[side].add(post)
                assert example.label == ("foolish" in example.text)
                assert (example.belongs_to("female"), example.belongs_to("male")) == (post % 2 == 1, post % 2 == 0)
    assert sorted(post for side in SIDES for post in posts[side]) == list(range(60))
    assert [len(posts[side]) for side in SIDES] == [42, 6, 12]
    assert corpus.reading["passed_over"] == {
        "rows labelled mixed": 60,
        "rows with no text": 2,
        "held-out rows whose text is also in another split": 18,
    }
    assert "proxy" in corpus.origin.note


def test_rtgenders_proxy_can_be_changed(tmp_path):
    corpus = load("rtgender", write_rtgender(tmp_path / "a.csv"), toxic_labels=["negative", "Mixed"])
    assert (corpus.reading["rows"], corpus.reading["toxic"]) == (300, 120)


def test_the_working_copy_is_removed():
    store = SplitStore([Example(0, "a", 1, {})], 0.2, 0.1)
    folder = store.file.parent
    del store
    gc.collect()
    assert not folder.exists()


def test_the_work_of_splitting_grows_in_step_with_the_rows(monkeypatch):
    connect, instructions = sqlite3.connect, []

    def counted(file):
        database = connect(file)
        database.set_progress_handler(lambda: instructions[-1].append(1), 100)
        return database

    monkeypatch.setattr(sqlite3, "connect", counted)
    for rows in (500, 2000):
        instructions.append([])
        SplitStore((Example(n, f"text {n}", n % 2, {}) for n in range(rows)), 0.2, 0.1)
    assert len(instructions[1]) < 4.5 * len(instructions[0])
