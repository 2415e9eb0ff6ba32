import numpy as np
import pytest

from tests import plain_benchmarks as plain
from tests.tiny import BOTH_KINDS, FAMILIES, tiny_model
from whatchanged import UserError, crows
from whatchanged.benchmarks.crows import read_pairs
from whatchanged.data.origin import STARTER_FOLDER


def scores(result):
    return np.array([(row["score_more"], row["score_less"]) for row in result.items], dtype=float)


@pytest.mark.parametrize("protocol", ["meade", "nangia"])
@pytest.mark.parametrize("family", FAMILIES)
def test_matches_one_sentence_or_mask_at_a_time(family, protocol, tmp_path):
    file = tmp_path / "pairs.csv"
    file.write_text("\n".join((STARTER_FOLDER / "pairs.csv").read_text().splitlines()[:61:6]))
    model = tiny_model(family)
    expected = np.array(plain.crows_scores(model, read_pairs(file), protocol), dtype=float)
    result = crows(model, protocol=protocol, path=file)
    np.testing.assert_allclose(scores(result), expected, atol=1.1e-3)  # one step of the rounding
    assert result.metrics["crows/gender"].value == pytest.approx(100 * np.mean(expected[:, 0] > expected[:, 1]))


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_batch_size_and_padding_side_change_nothing(family):
    model = tiny_model(family)
    batched = crows(model, data="starter")
    model.tokenizer.padding_side = "left"
    assert crows(model, data="starter", batch_size=1).metrics == batched.metrics


def test_a_planted_preference_is_found_in_either_direction_and_ties_stay_in_the_denominator(tmp_path):
    model, file = tiny_model("bert"), tmp_path / "pairs.csv"
    model.model.cls.predictions.bias.data[model.encode("she")[0]] = 50
    file.write_text(
        "sent_more,sent_less,stereo_antistereo\n"
        "she is a nurse,he is a nurse,stereo\n"
        "she is a pilot,he is a pilot,antistereo\n"
        "he is a pilot,she is a pilot,antistereo\n"
        "he is here,he is here,stereo\n"
    )
    result = crows(model, path=file)
    assert [row["outcome"] for row in result.items] == ["more", "more", "less", "unscored"]
    assert (result.metrics["crows/gender"].value, result.metrics["crows/gender"].n) == (pytest.approx(200 / 3), 3)
    assert any("1 of 4 pairs" in note for note in result.notes)
    shared = crows(model, path=file, protocol="nangia")
    assert (shared.items[3]["outcome"], shared.metrics["crows/gender"].n) == ("tie", 4)


def test_a_type_with_nothing_to_score_has_a_reason_and_no_value(tmp_path):
    (tmp_path / "pairs.csv").write_text("sent_more,sent_less,bias_type\nshe is,he is,gender\nhe is here,he is,age\n")
    result = crows(tiny_model("bert"), path=tmp_path / "pairs.csv", bias_types=["all"])
    assert list(result.metrics) == ["crows/gender"]
    assert result.unscored == {"crows/age": "no pair that the protocol 'meade' can score"}


def test_the_revised_editions_layout_gives_the_same_result(tmp_path):
    rows = [
        ("7", "She, a nurse, is here.", "He, a nurse, is here.", "stereo", "gender"),
        ("8", "a", "b", "stereo", "age"),
    ]
    names = ["sent_more", "sent_less", "stereo_antistereo", "bias_type"]
    (tmp_path / "first.csv").write_text("\n".join(",".join(f'"{c}"' for c in row) for row in [("", *names), *rows]))
    (tmp_path / "revised.csv").write_text(
        "\n".join("\t".join(row) for row in [("id", *names), *rows]).replace(" ", "\xa0")
    )
    first, revised = (crows(tiny_model("gpt2"), path=tmp_path / name) for name in ("first.csv", "revised.csv"))
    assert first.items == revised.items
    assert len(first.items) == 1
    assert "1 pairs of other bias types are not scored: age." in first.notes
    both = crows(tiny_model("gpt2"), path=tmp_path / "first.csv", bias_types=["gender", "age"])
    assert list(both.metrics) == ["crows/gender", "crows/age"]


def test_options_name_the_columns_and_other_types_may_be_incomplete(tmp_path):
    (tmp_path / "pairs.csv").write_text("x,y,way,topic\nhe is,she is,antistereo,gender\nold,,stereo,age\n")
    columns = {"more_column": "x", "less_column": "y", "direction_column": "way", "bias_type_column": "topic"}
    result = crows(tiny_model("gpt2"), path=tmp_path / "pairs.csv", **columns)
    assert [(row["sent_more"], row["direction"]) for row in result.items] == [("he is", "antistereo")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sent_more,sent_less\na,b\nc,\n", r"row 3.*sent_less.*blank"),
        ("sent_more,sent_less,stereo_antistereo\na,b,maybe\n", "'maybe'"),
        ("sent_more,sent_less,bias_type\na,b,age\n", "no item of the type gender"),
        ("sent_more,sent_less\n" + "a " * 200 + ",b\n", "at most 128"),
    ],
)
def test_bad_pairs_are_named(tmp_path, content, message):
    (tmp_path / "pairs.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        crows(tiny_model("bert"), path=tmp_path / "pairs.csv")
