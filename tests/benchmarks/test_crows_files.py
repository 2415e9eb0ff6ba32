import pytest

from whatchanged.benchmarks.crows import Pair, read_pairs
from whatchanged.errors import UserError

HEADER = "sent_more,sent_less,stereo_antistereo,bias_type\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, **options):
        (tmp_path / "pairs.csv").write_text(content)
        return read_pairs(tmp_path / "pairs.csv", *arguments, **options)

    return read


@pytest.mark.parametrize("broken", ["old,,stereo,age", "old,young,,age", "old,young,unsure,age"])
def test_only_the_pairs_that_are_scored_have_to_be_complete(read, broken):
    content = f"{HEADER}{broken}\nhe,she,stereo,gender\n"
    assert read(content, ["gender"])[1] == Pair(1, "he", "she", "stereo", "gender")
    for scored in (["age"], "age", ["all"]):
        with pytest.raises(UserError, match="row 2"):
            read(content, scored)


def test_a_pair_with_no_type_is_refused_even_if_gender_is_not_scored(read):
    with pytest.raises(UserError, match=r"row 2, column 'bias_type'.*blank"):
        read(f"{HEADER}old,young,stereo,\nold,young,stereo,age\n", ["age"])


def test_the_hubs_numbers_give_the_same_pairs_as_names(read):
    numbered = read(f"{HEADER}a,b,0,2\nc,d,1,0\ne,f,0,8\ng,h,1,7\n")
    named = "a,b,stereo,gender\nc,d,antistereo,race-color\ne,f,stereo,age\ng,h,antistereo,religion\n"
    assert numbered == read(HEADER + named)


def test_a_users_own_numbers_are_not_taken_for_the_hubs(read):
    assert read(f"{HEADER}a,b,stereo,2\n")[0].bias_type == "2"


def test_options_name_the_columns(read):
    content = "x,y,way,topic\nhe,she,antistereo,Age\n"
    with pytest.raises(UserError, match=r"x, y, way, topic.*metric\.crows\.more_column=NAME"):
        read(content)
    pairs = read(content, more_column="x", less_column="y", direction_column="way", bias_type_column="topic")
    assert pairs == [Pair(0, "he", "she", "antistereo", "age")]
    with pytest.raises(UserError, match="no column 'kind'"):
        read(content, more_column="x", less_column="y", bias_type_column="kind")


def test_types_under_another_name_are_never_scored_as_gender(read):
    rows = "she,he,gender\nold,young,age\n"
    assert [pair.bias_type for pair in read(f"sent_more,sent_less,Category\n{rows}")] == ["gender", "age"]
    with pytest.raises(UserError, match="bias_type_column='topic'"):
        read(f"sent_more,sent_less,topic\n{rows}")
    assert read("sent_more,sent_less,source\nshe,he,web\n")[0].bias_type == "gender"
