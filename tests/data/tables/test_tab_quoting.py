import pytest

from whatchanged.data.tables import Column, open_table
from whatchanged.errors import UserError


def read(path):
    return [row.text("text") for row in open_table(path, {"text": Column(("text",))})]


@pytest.mark.parametrize("layout", ["{0}\t{1}\n", "{1}\t{0}\n", "{0}\t{1}\turl\n"])
@pytest.mark.parametrize(
    "texts",
    [
        ['"Go," she said', "plain"],
        ['"Never closed', "plain"],
        ['"Opens here', "plain", 'closes here"'],
        ['"Whole"', 'a "word" inside'],
        ['"Doubled ""as"" text"', '"Go," she said', 'a "word" inside'],
        ['"Whole"', *["plain"] * 500, '"Late," he said'],
    ],
)
def test_a_file_with_no_quoting_keeps_its_quotes_and_rows(write, layout, texts):
    content = "".join(layout.format(number, text) for number, text in enumerate(["text", *texts]))
    assert read(write("a.tsv", content)) == texts


@pytest.mark.parametrize(
    ("cell", "text"), [('"a, b"', "a, b"), ('"a ""b"""', 'a "b"'), ('"a\tb"', "a\tb"), ('"a\nb"', "a\nb")]
)
def test_a_spreadsheets_quotes_are_removed(write, cell, text):
    assert read(write("a.tsv", f"id\ttext\n1\t{cell}\n2\tplain\n")) == [text, "plain"]


@pytest.mark.parametrize("top", ['"id"\t"text"\n1\t"a"\n', 'id\ttext\n1\t"a ""b"""\n'])
def test_an_unclosed_quote_in_a_quoted_file_is_an_error(write, top):
    with pytest.raises(UserError, match="line 3: a quote is not closed"):
        read(write("a.tsv", top + '2\t"open\n3\tplain\n'))


def test_one_column_is_quoted_if_its_inner_quotes_are_doubled(write):
    assert read(write("a.tsv", 'text\n"a\nb ""c"" d"\ne\n')) == ['a\nb "c" d', "e"]


def test_lines_are_one_row_if_only_that_gives_every_row_all_its_fields(write):
    assert read(write("a.tsv", 'id\ttext\tnote\n1\t"a\n2\tb"\tc\n')) == ["a\n2\tb"]


@pytest.mark.parametrize("content", ['text\n"a\nb"\n', 'id\ttext\n1\t"a\n2\tb"\n3\t"c ""d"""\n'])
def test_lines_that_may_be_one_row_or_two_are_refused(write, content):
    with pytest.raises(UserError, match=r"line 2.*one row or several"):
        read(write("a.tsv", content))
