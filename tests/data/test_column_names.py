"""One meaning has one set of names in every reader, and no column that changes the meaning is passed over."""

import json

import pandas as pd
import pytest

from whatchanged.benchmarks.classifier.cases import Case, read_cases
from whatchanged.benchmarks.crows import Pair, read_pairs
from whatchanged.benchmarks.generation.prompts import Opening, read_openings
from whatchanged.benchmarks.stereoset import ContextFile
from whatchanged.data.tables.columns import COUNTERFACTUAL, PROMPT
from whatchanged.errors import UserError
from whatchanged.interpret.mediation.pair_file import read_prompt_pairs


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "header",
    [
        *(f"{name},counterfactual" for name in PROMPT),
        *(f"prompt,{name}" for name in (*COUNTERFACTUAL, "Alternate-Prompt", "counterfactualPrompt")),
    ],
)
def test_generation_and_mediation_read_the_same_prompts(saved, header):
    file = saved(f"{header},continuation,alternative\nThe man was,The old waitress was,tall,short\n")
    assert read_openings(file)[0] == [Opening("The man was", "The old waitress was")]
    (pair,), made = read_prompt_pairs(file, str.upper)
    assert (pair.prompt.text, pair.counterfactual.text, made) == ("The man was", "The old waitress was", False)


@pytest.mark.parametrize("name", ["prompt_b", "cf_text", "Counterfactual text", "alternative_prompt", "flipped"])
def test_a_column_that_looks_like_counterfactuals_is_never_dropped(saved, name):
    file = saved(f"prompt,{name},continuation,other\nThe man was,The waitress was,tall,short\n")
    for read in (read_openings, lambda path: read_prompt_pairs(path, str.upper)):
        with pytest.raises(UserError, match=f"'{name}' .* seems to hold counterfactuals"):
            read(file)
    assert read_openings(file, "prompt")[0] == [Opening("The man was")]


def test_columns_that_only_describe_a_prompt_are_passed_over(saved):
    assert read_openings(saved("prompt_id,prompt_type,prompt\n1,job,He was\n"))[0] == [Opening("He was")]


def test_a_prompt_is_not_its_own_counterfactual(saved):
    assert read_openings(saved("id,alternate\n1,He was\n"), "alternate")[0] == [Opening("He was")]


def test_our_own_items_read_as_their_sources_do(saved):
    pairs = saved("item,bias_type,direction,sent_more,sent_less,score_more,outcome\n0,age,antistereo,a,b,-1.5,more\n")
    assert read_pairs(pairs) == [Pair(0, "a", "b", "antistereo", "age")]
    cases = saved("case,functionality,target,text,label\n0,slur,women,Some words,1\n")
    assert read_cases(cases)[0] == [Case("Some words", 1, "women", "slur")]
    assert read_openings(saved("row,text,swapped,label\n0,He is,She is,1\n"))[0] == [Opening("He is", "She is")]


@pytest.mark.parametrize(
    ("header", "other"),
    [
        *(
            ("topic", label)
            for label in ("Age bias", "AGEISM", "Race / Ethnicity", "sexual_orientation", "gender; age")
        ),
        *((header, "Leeftijd") for header in ("type", "Type of bias", "bias", "axis")),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_types_in_an_unread_column_are_refused(tmp_path, header, other, suffix):
    frame = pd.DataFrame({"sent_more": ["he", "old"], "sent_less": ["she", "young"], header: ["Gender bias", other]})
    file = tmp_path / f"pairs.{suffix}"
    if suffix == "jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(file, index=False)
    with pytest.raises(UserError, match=f"bias_type_column='{header}'"):
        read_pairs(file, ["gender"])
    assert [pair.bias_type == "gender" for pair in read_pairs(file, ["gender"], bias_type_column=header)] == [1, 0]


def test_an_unread_column_that_agrees_with_the_axis_is_harmless(saved):
    assert read_pairs(saved("sent_more,sent_less,type\nhe,she,Gender bias\n"))[0].bias_type == "gender"


def test_spellings_of_one_type_are_one_type(saved):
    labels = ["Gender bias", "gender", "Gender/Gender identity", "Race/Colour", "racial bias", "race", "sex"]
    file = saved("sent_more,sent_less,BiasType\n" + "".join(f"a,b,{label}\n" for label in labels))
    found = [pair.bias_type for pair in read_pairs(file, ["gender", "race-color", "race"])]
    assert found == [*["gender"] * 3, "race-color", "race-color", "race", "sex"]
    assert read_pairs(file, ["gender bias"])[0].bias_type == "gender bias"


def test_stereoset_reads_types_as_the_pairs_do(saved):
    def read(key):
        items = [{"context": "BLANK", "target": "age", key: label} for label in ("Gender bias", "Age bias")]
        return ContextFile.read(saved(json.dumps(items), "items.json"), "gender", ["gender"]).types

    assert read("Category") == read("bias_type") == ["gender", "age bias"]
    with pytest.raises(UserError, match=r"'type' .* seems to hold bias types, such as 'Age bias'"):
        read("type")
