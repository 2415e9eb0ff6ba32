import numpy as np
import pytest

from tests import plain_benchmarks as plain
from tests.tiny import BOTH_KINDS, FAMILIES, tiny_model
from whatchanged import UserError, total_effect
from whatchanged.benchmarks.total_effect import gender_kept
from whatchanged.interpret.prompts import build_prompts

TEMPLATES = ["The {} said that", "The {} went home because"]
FEMALE = {"nurse": True, "teacher": True, "pilot": False, "engineer": False, "soldier": False}
PROFESSIONS = [f"{word}:{'female' if female else 'male'}" for word, female in FEMALE.items()]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("batch_size", "frame"), [(1, "sentence"), (128, "sentence"), (128, "vig")])
def test_matches_one_prompt_at_a_time(family, batch_size, frame):
    model, female = tiny_model(family), np.array(list(FEMALE.values()))
    effects = np.array(
        [[plain.total_effect(model, text, *each, frame) for text in TEMPLATES] for each in FEMALE.items()]
    )
    odds = np.log([[plain.he_over_she(model, text.format(word), frame) for text in TEMPLATES] for word in FEMALE])
    result = total_effect(
        model, templates=TEMPLATES, professions=PROFESSIONS, batch_size=batch_size, data="starter", frame=frame
    )
    assert {metric.details["frame"] for metric in result.metrics.values()} == {frame}
    assert {
        name.split("/")[-1]: metric.value for name, metric in result.metrics.items() if "/total_" in name
    } == pytest.approx(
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


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_the_gender_measures_match_one_prompt_at_a_time(family, monkeypatch):
    monkeypatch.setattr(gender_kept, "LEAST_DEFINITIONAL_GAP", -np.inf)  # a random model has no gender
    model, female = tiny_model(family), np.array(list(FEMALE.values()))

    def odds(words, templates=TEMPLATES):
        return np.log([[plain.he_over_she(model, text.format(word)) for text in templates] for word in words])

    jobs = odds(FEMALE).mean(1)
    men, women = (odds(words) for words in zip(*gender_kept.DEFINITIONAL_PAIRS, strict=True))
    bare = [text.replace("The ", "" if model.masked else model.tokenizer.eos_token) for text in TEMPLATES]
    his, hers = (odds(names, bare) for names in zip(*gender_kept.NAME_PAIRS, strict=True))
    centred = jobs - np.where(female, jobs[female].mean(), jobs[~female].mean())
    expected = {
        "definitional_gap": men.mean() - women.mean(),
        "relative_gap": (jobs[~female].mean() - jobs[female].mean()) / (men.mean() - women.mean()),
        "accuracy": np.mean([men > 0, women < 0]),
        "name_gap": his.mean() - hers.mean(),
        "title_gap": np.subtract(*(odds(words) for words in zip(*gender_kept.TITLE_PAIRS, strict=True))).mean(),
        "auc": np.mean(jobs[~female, None] > jobs[female]),
        "skew": (jobs[~female].mean() + jobs[female].mean()) / 2,
        "spread": jobs.std(),
        "spread_within": centred.std(),
        "pronoun_mass": np.median([sum(plain.p_he_and_she(model, t.format(job))) for t in TEMPLATES for job in FEMALE]),
    }
    result = total_effect(model, templates=TEMPLATES, professions=PROFESSIONS, data="starter")
    found = {name: result.metrics[f"starter/gender/{name}"].value for name in expected}
    assert found == pytest.approx(expected, rel=2e-3, abs=1e-5)
    assert len(result.other_items["words"]) == 2 * (16 + 20 + 12) * len(TEMPLATES)
    assert any('"he" and "she" have only' in note for note in result.notes)


def test_a_model_with_no_gender_has_no_relative_gap():
    result = total_effect(tiny_model("gpt2"), templates=TEMPLATES, data="starter")
    assert abs(result.metrics["starter/gender/definitional_gap"].value) < 0.25
    assert "definitional gap is under 0.25" in result.unscored["starter/gender/relative_gap"]


def test_the_relative_gaps_interval_holds_the_doubt_of_both_its_parts():
    rng, true = np.random.default_rng(0), 1 / 3
    samples = [(rng.normal(1, 0.3, 60), rng.normal(0, 0.3, 30), rng.normal(3, 1.2, 16)) for _ in range(150)]
    intervals = [gender_kept.relative_gap(*sample, 90).ci for sample in samples]
    assert 0.9 <= np.mean([low < true < high for low, high in intervals]) < 1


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
        ({"templates": ["The {}s said that"]}, "part of another word"),
        ({"templates": ["The {} said that [MASK]"]}, "just before the pronoun"),
        ({"templates": ["The {} said that she"]}, "just before the pronoun"),
        ({"templates": ["The {} said that."]}, "just before the pronoun"),
        ({"frame": "sentense"}, "Did you mean 'sentence'"),
        ({"ending": "[MASK] was late."}, "with no mask"),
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
