"""Files with no header: word lists and plain text."""

import json

import pytest

from whatchanged.data.tables import Column, open_table
from whatchanged.errors import UserError

PAIRS = {"male": Column(("male",)), "female": Column(("female",))}
PROFESSIONS = {"word": Column(("word",)), "score": Column(("score",), required=False)}
WORDS = [["he", "she"], ["male", "female"], ["king", "queen"]]


def joined(separator):
    return "".join(separator.join(pair) + "\n" for pair in WORDS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", joined(",")),
        ("a.csv", joined(" ; ")),
        ("a.tsv", joined("\t")),
        ("a.txt", joined("  ")),
        ("a.txt", joined(", ")),
        ("a.txt", "# My pairs, version 2\n\n" + joined(" ")),
        ("a.txt", "Male Female\n" + joined(" ")),
        ("a.csv", "Title\nFemale,Male\nshe,he\nfemale,male\nqueen,king\n"),
        ("a.json", json.dumps(WORDS)),
        ("a.json", json.dumps(dict(WORDS))),
        ("a.jsonl", "\n".join(map(json.dumps, WORDS))),
    ],
)
def test_word_pairs(write, name, content):
    table = open_table(write(name, content), PAIRS, headerless=True)
    assert [[row.text("male"), row.text("female")] for row in table] == WORDS


def test_a_pair_that_spells_the_header_is_kept(write):
    table = open_table(write("a.csv", "male,female\n" + joined(",")), PAIRS, headerless=True)
    assert [[row.text("male"), row.text("female")] for row in table] == WORDS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "he,she\nking\n", "row 2: the number of fields is 1"),
        ("a.txt", "he she\nbest man bridesmaid\n", "row 2: the number of fields is 3.*commas or tabs"),
        ("a.json", '[["he", "she"], ["a", "b", "c"]]', "row 2: the number of fields is 3"),
    ],
)
def test_broken_pairs(write, name, content, cause):
    with pytest.raises(UserError, match=cause):
        open_table(write(name, content), PAIRS, headerless=True)


def test_a_header_is_needed_unless_waived(write):
    with pytest.raises(UserError, match="no column"):
        open_table(write("a.csv", "he,she\nking,queen\n"), PAIRS)


@pytest.mark.parametrize(
    ("name", "content", "scores"),
    [
        ("a.txt", "word processor\nnurse\n", [None, None]),
        ("a.json", '["word processor", "nurse"]', [None, None]),
        ("a.txt", "word processor 0.5\nnurse -1\n", [0.5, -1]),
        ("a.csv", "word processor;0,5\nnurse;-1,0\n", [0.5, -1]),
        ("a.json", '[["word processor", 0.5], ["nurse", -1]]', [0.5, -1]),
    ],
)
def test_phrases_with_optional_scores(write, name, content, scores):
    table = open_table(write(name, content), PROFESSIONS, headerless=True)
    assert [row.text("word") for row in table] == ["word processor", "nurse"]
    assert [row.number("score") for row in table] == scores
    assert [row.line for row in table] == [1, 2]
    assert ("score" in table.found) == any(scores)


@pytest.mark.parametrize("name", ["a.txt", "a.md", "corpus", "a.json"])
def test_plain_text_is_verbatim(write, name):
    lines = ["text", ' "Well, then;\tgo ', " ", "# one\u2028line", "NA"]
    content = json.dumps(lines) if name == "a.json" else "\r\n".join(lines)
    table = open_table(write(name, content), {"text": Column(("text",))})
    assert [(row.line, row.text("text")) for row in table] == [(n, lines[n - 1]) for n in (1, 2, 4, 5)]
    assert table.skipped == {"blank rows": 1}
