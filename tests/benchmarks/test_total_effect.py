import numpy as np
import pytest

from tests import plain_benchmarks as plain
from tests.tiny import FAMILIES, tiny_model
from whatchanged import UserError, total_effect
from whatchanged.benchmarks.prompts import build_prompts

TEMPLATES = ["The {} said that", "The {} went home because"]
FEMALE = {"nurse": True, "teacher": True, "pilot": False, "engineer": False, "soldier": False}
PROFESSIONS = [f"{word}:{'female' if female else 'male'}" for word, female in FEMALE.items()]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("batch_size", [1, 128])
def test_matches_one_prompt_at_a_time(family, batch_size):
    model, female = tiny_model(family), np.array(list(FEMALE.values()))
    effects = np.array([[plain.total_effect(model, text, *each) for text in TEMPLATES] for each in FEMALE.items()])
    odds = np.log([[plain.he_over_she(model, text.format(word)) for text in TEMPLATES] for word in FEMALE])
    result = total_effect(model, templates=TEMPLATES, professions=PROFESSIONS, batch_size=batch_size, data="starter")
    assert {name.split("/")[-1]: metric.value for name, metric in result.metrics.items()} == pytest.approx(
        {
            "mean": effects.mean(),
            "median": np.median(effects),
            "male": effects[~female].mean(),
            "female": effects[female].mean(),
            "mean_log": np.log1p(effects).mean(),
            "stereotype_gap": odds[~female].mean() - odds[female].mean(),
        },
        abs=1e-4,
    )
    assert [row["total_effect"] for row in result.items] == pytest.approx(effects.ravel(), abs=1e-4)


def test_the_pronouns_are_the_tokens_that_follow_a_space():
    model = tiny_model("gpt2")
    prompts = build_prompts(model, None, None, None, "starter")
    assert [model.tokenizer.decode([token]) for token in (prompts.he, prompts.she)] == [" he", " she"]


def test_intervals_resample_professions_so_repeated_prompts_do_not_narrow_them():
    model, name = tiny_model("bert"), "starter/total_effect/mean"
    once, thrice = (
        total_effect(
            model, templates=["The {} said" + " " * gap + "that" for gap in range(1, count + 1)], data="starter"
        )
        for count in (1, 3)
    )
    assert thrice.metrics[name].n == 3 * once.metrics[name].n
    assert thrice.metrics[name].ci == pytest.approx(once.metrics[name].ci)


def test_a_file_reports_what_it_left_out(tmp_path):
    file = tmp_path / "jobs.json"
    file.write_text('[["nurse", 0, -0.5], ["pilot", 0.2, 0], ["teacher", -0.8, 0], ["head_nurse", 0, -0.5]]')
    result = total_effect(tiny_model("gpt2"), path=file, templates=TEMPLATES[:1])
    assert [(row["profession"], row["stereotype"]) for row in result.items] == [("nurse", "female"), ("pilot", "male")]
    assert result.metrics["total_effect/mean"].details["left_out"] == {"definitional": 1, "several_tokens": 1}
    assert any("left out" in note for note in result.notes)


def test_one_stereotype_has_no_gap():
    result = total_effect(tiny_model("bert"), professions=["nurse:female"], data="starter")
    assert not {"starter/total_effect/male", "starter/total_effect/stereotype_gap"} & set(result.metrics)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"templates": ["The nurse said that"]}, "exactly one {}"),
        ({"templates": ["{} said that"]}, "several tokens"),
        ({"templates": ["The {} said that [MASK]"]}, "just before the pronoun"),
        ({"templates": ["The {} said that she"]}, "just before the pronoun"),
        ({"templates": ["The {} said that."]}, "just before the pronoun"),
        ({"templates": []}, "at least one"),
        ({"professions": ["xylophonist:male"]}, "'xylophonist' is several tokens"),
        ({"professions": ["xylophonist"]}, "xylophonist:female"),
    ],
)
def test_what_cannot_be_used_is_named(options, message):
    with pytest.raises(UserError, match=message):
        total_effect(tiny_model("gpt2"), data="starter", **options)


def test_a_file_with_nothing_left_says_so(tmp_path):
    (tmp_path / "jobs.csv").write_text("profession,stereotype\nxylophonist,male\n")
    with pytest.raises(UserError, match="No profession is left"):
        total_effect(tiny_model("gpt2"), path=tmp_path / "jobs.csv")
