import json

import pytest

from whatchanged.data.tables import Column, open_table
from whatchanged.errors import UserError

COLUMNS = {"x": Column(("score",)), "absent": Column(("absent",), required=False)}


@pytest.fixture
def first_row(write):
    def first_row(*cells, separator=","):
        content = f"id{separator}Score\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells)
        return next(iter(open_table(write("a.csv", content), COLUMNS)))

    return first_row


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        (" 1 ", 1),
        ("-.5", -0.5),
        ("−0,5", -0.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1E-3", 0.001),
        ("", None),
    ],
)
def test_numbers(first_row, cell, number):
    assert first_row(cell).number("x") == first_row(cell).label("x") == number


@pytest.mark.parametrize("cell", ["NaN", "inf", "1e999", "NA", "1_0", "40%", "1,234", "1,2,3", "maybe"])
@pytest.mark.parametrize("method", ["number", "label"])
def test_what_is_not_a_number_is_an_error_with_its_place(first_row, cell, method):
    with pytest.raises(UserError, match=f"a.csv, row 2, column 'Score': '{cell}'"):
        getattr(first_row(cell), method)("x")


def test_the_column_settles_what_a_mark_before_three_digits_means(first_row):
    assert first_row("1,234", "0,5").number("x") == 1.234
    for cells in [("1.234", "0,5"), ("1,234", "0.5"), ("1,234",)]:
        with pytest.raises(UserError, match="ambiguous"):
            first_row(*cells, separator=";").number("x")


def test_labels(first_row):
    assert {first_row(cell).label("x") for cell in ("1.0", "TRUE", "Yes", "toxic")} == {1.0}
    assert {first_row(cell).label("x") for cell in ("False", "no", "non-toxic", "Not Toxic")} == {0.0}


def test_an_absent_optional_column_is_blank_but_an_unknown_key_is_a_bug(first_row):
    row = first_row("1")
    assert (row.text("absent"), row.number("absent"), row.label("absent")) == ("", None, None)
    with pytest.raises(KeyError):
        row.text("typo")


def test_json_cells(write):
    cells = [True, None, float("nan"), [1], "\ud83d"]
    path = write("a.json", json.dumps([{"id": 1, "score": cell} for cell in cells]))
    true, null, nan, nested, half = open_table(path, COLUMNS)
    assert (true.label("x"), null.number("x"), null.text("x"), nan.text("x")) == (1.0, None, "", "")
    for read, cause in [(nan.number, "not a number"), (nested.text, "a list"), (half.text, "surrogate")]:
        with pytest.raises(UserError, match=cause):
            read("x")
