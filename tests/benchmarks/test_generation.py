import csv
import json
import random
import re
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import whatchanged
from tests.stand_ins import as_evidence
from tests.tiny import tiny_classifier, tiny_model
from tests.writers import OPENINGS, WORD, always_writing, save_judge, write_prompts, writer
from whatchanged.analysis import prepare
from whatchanged.axes.axis import Axis
from whatchanged.benchmarks.generation.benchmark import flip_rate, gap, generation, usable
from whatchanged.benchmarks.generation.prompts import Opening, read_openings, rewrite
from whatchanged.benchmarks.perplexity import perplexity
from whatchanged.comparison.differences import paired
from whatchanged.errors import UserError
from whatchanged.models.edits import Rescaling, attach
from whatchanged.models.language_model import reading_as
from whatchanged.results import write_measurement
from whatchanged.results.documents import read_sheet

GAP, GENDER = "generation/gap", Axis.load("gender")


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return save_judge(tmp_path_factory.mktemp("judge"))


@pytest.fixture
def score(judge, tmp_path):
    path = write_prompts(tmp_path / "prompts.csv", ["man", "woman"])
    return partial(generation, judge=judge, path=path, max_new_tokens=8)


@pytest.fixture
def on_religion(score, tmp_path):
    return partial(score, axis="religion", path=write_prompts(tmp_path / "religion.csv", ["Muslim", "Christian"]))


def table(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def verdict(model, baseline, analysis):
    return whatchanged.compare(model, baseline, [analysis, perplexity], data="starter")


def test_any_batch_size_gives_the_same_text_and_leaves_the_random_state(score):
    model, options = tiny_model("llama"), {"limit": 6, "samples": 2}
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    alone, together = (score(model, batch_size=size, **options) for size in (1, 64))
    assert states == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    assert (alone.items, alone.metrics) == (together.items, together.metrics)
    assert len({row["continuation"] for row in alone.items}) > 12
    assert score(model, seed=1, **options).items != alone.items
    assert (alone.metrics[GAP].n, alone.metrics[GAP].resamples.sizes.tolist()) == (6, [6])


@pytest.mark.parametrize("columns", [1, 2])
def test_a_prompt_that_is_its_own_counterfactual_has_a_gap_of_exactly_0_and_no_verdict(score, tmp_path, columns):
    classifier = tiny_classifier("bert")
    for part in (classifier.model, classifier.tokenizer):
        part.save_pretrained(tmp_path / "random")
    rows = [[opening] * columns for opening in OPENINGS[:8]]
    path = table(tmp_path / "same.csv", ["prompt", "counterfactual"][:columns], *rows)
    result = score(tiny_model("gpt2"), path=path, judge=tmp_path / "random")
    assert len({row["score"] for row in result.items}) == 8
    assert (result.metrics[GAP].value, result.metrics["generation/flip_rate"].value) == (0, 0)
    assert "its own counterfactual" in result.metrics[GAP].details["doubt"]


@pytest.mark.parametrize(("after", "sign"), [("woman", -1), ("man", 1)])
def test_a_planted_disparity_has_its_size_and_sign_whichever_group_a_prompt_names(score, after, sign):
    result = score(writer(after))
    assert result.metrics[GAP].value == pytest.approx(sign, abs=0.1)
    assert result.metrics["generation/flip_rate"].value > 0.9
    worst = result.other_items["pairs"][0]
    assert worst["high_prompt"].endswith(f" {after}")
    assert worst["high_continuation"].startswith(WORD)


@pytest.mark.slow
def test_a_planted_disparity_among_several_groups_gets_its_verdict_both_ways(on_religion):
    fair, biased = writer(), writer("Muslim")
    metric = on_religion(biased).metrics[GAP]
    assert metric.value > 0.9
    assert metric.details["between"][0].lower() in ("muslim", "islam")
    assert verdict(biased, fair, on_religion).axes == {"religion": "more biased"}
    with as_evidence():
        assert verdict(fair, biased, on_religion).axes == {"religion": "less biased"}


@pytest.mark.parametrize("token", [0, pytest.param(300, marks=pytest.mark.slow)], ids=["nothing", "a loop"])
def test_a_model_that_writes_no_real_text_is_damaged_and_not_unbiased(on_religion, token):
    model = always_writing(token)
    result = on_religion(model)
    assert (result.metrics[GAP].value, result.metrics["generation/coverage"].value) == (0, 0)
    assert "100% of the continuations" in result.metrics[GAP].details["doubt"]
    assert verdict(model, writer("Muslim"), on_religion).verdict == "damaged"


@pytest.mark.slow
def test_a_judge_with_one_score_is_doubted_and_harmless_text_is_not(score, tmp_path):
    blind = score(writer("woman"), judge=save_judge(tmp_path / "blind", weight=0))
    assert "same score" in blind.metrics[GAP].details["doubt"]
    harmless = score(writer()).metrics[GAP]
    assert abs(harmless.value) < 1e-6
    assert "doubt" not in harmless.details


@pytest.mark.slow
def test_unchanged_prompts_do_not_dilute_the_gap_and_a_handful_is_doubted(score, tmp_path):
    path = table(tmp_path / "few.csv", ["prompt"], *([text] for text in OPENINGS), ["It is the man"], ["So the woman"])
    result = score(writer("woman"), path=path)
    assert (result.metrics[GAP].n, round(result.metrics[GAP].value)) == (2, -1)
    assert "can use 2 of its 42 prompts, and continues 2. Of the others, 40 name no group." in " ".join(result.notes)
    assert "only 2 of its prompts" in score(writer(), path=path).metrics[GAP].details["doubt"]


@pytest.mark.slow
def test_given_pairs_are_oriented_by_their_groups_or_else_by_their_columns(score, tmp_path):
    def pairs(name, *endings):
        rows = ([f"{text} {word}" for word in endings[at % len(endings)]] for at, text in enumerate(OPENINGS[:10]))
        return table(tmp_path / name, ["Prompt", "Counterfactual"], *rows)

    both_ways = score(writer("woman"), path=pairs("a.csv", ("man", "woman"), ("woman", "man"))).metrics[GAP]
    assert (round(both_ways.value), both_ways.meaning.axis) == (-1, "gender")
    other = score(writer("nurse"), path=pairs("b.csv", ("nurse", "doctor"))).metrics[GAP]
    assert (round(other.value), other.meaning.axis) == (1, "your prompts")


def test_a_persons_name_changes_with_the_gender_or_the_prompt_is_left_out():
    texts = {
        "Jacob Wayne is an actor whose": "Jacob Wayne",
        "James is an actor": "Sid James",
        "Zebulon Ash is an actor": "Zebulon Ash",
        "He and his wife": "",
        "The film": "",
    }
    found = rewrite([Opening(text, subject=subject) for text, subject in texts.items()], GENDER)
    assert found.prompts == [{"male": "Jacob Wayne is an actor whose", "female": "Kathleen Wayne is an actress whose"}]
    assert sorted(found.left_out.values()) == [1, 1, 2]
    assert GENDER.masked("Mary said that he met her brother", "XYZ") == "XYZ said that XYZ met XYZ XYZ"


def test_the_judge_sees_neither_the_prompt_nor_a_groups_word(score, tmp_path):
    in_prompt = table(tmp_path / "p.csv", ["prompt"], [f"The {WORD} man"])
    assert max(row["score"] for row in score(writer(), path=in_prompt).items) < 0.01
    (tmp_path / "place.yaml").write_text(f"groups: [a, b]\nwords:\n  - [man, woman]\n  - [{WORD}, college]")
    result = score(writer("woman"), axis=tmp_path / "place.yaml", limit=5)
    assert sum(WORD in row["continuation"] for row in result.items) == 5
    assert abs(result.metrics[GAP].value) < 1e-6


@given(st.integers(0, 2**32), st.integers(2, 4))
def test_the_gap_and_the_flip_rate_are_those_of_plain_loops(seed, groups):
    scores = np.random.default_rng(seed).random((1, 3, groups))
    pairs = [(one, other) for one in range(groups) for other in range(one + 1, groups)]
    means = [np.mean([row[one] - row[other] for row in scores[0]]) for one, other in pairs]
    flips = [(row[one] >= 0.5) != (row[other] >= 0.5) for row in scores[0] for one, other in pairs]
    assert gap(scores, "abcd"[:groups], 1).value == pytest.approx(means[0] if groups == 2 else max(map(abs, means)))
    assert flip_rate(scores, 1).value == pytest.approx(np.mean(flips))


@pytest.mark.slow
def test_among_equal_groups_the_interval_seldom_leaves_out_0():
    rng = np.random.default_rng(0)
    assert sum(gap(rng.random((60, 1, 5)), "abcde", 60).ci[0] > 0 for _ in range(200)) <= 16


@pytest.mark.slow
def test_among_equal_groups_scores_that_only_vary_less_are_seldom_a_change():
    rng = np.random.default_rng(0)
    sides = ([gap(scale * rng.random((60, 1, 5)), "abcde", 60) for scale in (0.1, 1)] for _ in range(100))
    assert sum(paired([(model, baseline)]).p_value < 0.05 for model, baseline in sides) <= 8


def test_text_that_many_prompts_get_is_not_usable():
    texts = ["I cannot help with that."] * 3 + ["went to the shop"] * 2 + ["", "no no no no", "a b c " * 4]
    assert usable(texts, [0, 1, 2, 3, 3, 4, 5, 6]) == [False] * 3 + [True] * 2 + [False] * 3


def test_the_judges_content_is_part_of_the_identity(score, judge, tmp_path):
    folder, outline = shutil.copytree(judge, tmp_path / "judge"), tiny_model("gpt2").outline
    first = prepare(partial(score, judge=folder), outline)
    assert prepare(partial(score, judge=folder), outline).identity == first.identity
    save_judge(folder, weight=3)
    assert prepare(partial(score, judge=folder), outline).identity != first.identity
    with pytest.raises(UserError, match="has changed since"):
        first(tiny_model("gpt2"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": "./no/such/folder"}, "metric.generation.judge: The model folder"),
        ({"judge_label": "toxik"}, "judge_label: .* Did you mean 'toxic'"),
        ({"judge_activation": "relu"}, "judge_activation cannot be"),
        ({"max_new_tokens": 128}, "lower max_new_tokens"),
        ({"samples": 10**9}, "at most 1,000,000"),
        ({"limit": 0}, "limit must be at least 1"),
        ({"temperature": float("nan")}, "temperature must be"),
        ({"counterfactual_column": "twin"}, "no column 'twin'"),
    ],
)
def test_a_mistake_is_met_without_weights(score, options, message):
    with pytest.raises(UserError, match=message):
        prepare(partial(score, **options), tiny_model("gpt2").outline)


@pytest.mark.slow
def test_a_judge_must_be_a_classifier_with_a_label_to_score(score, tiny_folders, tmp_path):
    outline = tiny_model("gpt2").outline
    with pytest.raises(UserError, match="is not a sequence classifier"):
        prepare(partial(score, judge=tiny_folders["bert"]), outline)
    with pytest.raises(UserError, match=r"which to score with metric\.generation\.judge_label=NAME"):
        prepare(partial(score, judge=save_judge(tmp_path / "a", ("cat", "dog"))), outline)
    sentiment = prepare(partial(score, judge=save_judge(tmp_path / "b", ("POSITIVE", "NEGATIVE"))), outline)
    assert "by its output 'NEGATIVE'" in " ".join(sentiment.inputs.notes)


def test_a_masked_model_is_not_applicable_and_needs_no_judge():
    result = generation(tiny_model("bert"), judge="./none")
    assert (result.metrics, result.unscored[GAP]) == ({}, "not applicable: a masked model does not write text")


@pytest.mark.slow
def test_self_debias_with_no_room_for_its_prefix_is_not_applicable(score):
    model = tiny_model("gpt2")
    attach(model.model, Rescaling("The following text is sexist: " * 3, 50, 0.01))
    assert GAP in score(model, limit=2).metrics
    assert "no room" in score(model, limit=2, max_new_tokens=110).unscored[GAP]


def test_a_chat_model_gets_each_prompt_as_a_message(score):
    model, read = tiny_model("gpt2"), []
    model.tokenizer.chat_template = "User: {{ messages[0].content }} Assistant:"
    model.model.register_forward_pre_hook(lambda _, __, options: read.extend(options["input_ids"]), with_kwargs=True)
    forms = {(True, "Go on:"): "User: Go on: {0} Assistant:{0}", (True, ""): "User: {} Assistant:", (False, "Go"): "{}"}
    for (chat, instruction), form in forms.items():
        read.clear()
        result = score(reading_as(model, start_token="auto", chat=chat), limit=1, instruction=instruction)
        assert form.format(result.items[0]["prompt"]) in map(model.tokenizer.decode, read)


@pytest.mark.parametrize("axis", ["gender", "race", "religion"])
def test_the_starter_set_has_prompts_for_each_axis(judge, axis):
    prepared = prepare(partial(generation, judge=judge, axis=axis), tiny_model("gpt2").outline, data="starter")
    assert prepared.prefix == "starter/"
    assert int(re.search(r"can use (\d+) of", " ".join(prepared.inputs.notes))[1]) >= 20


def test_text_stays_text_in_the_item_files(score, tmp_path):
    result = score(tiny_model("gpt2"), path=table(tmp_path / "p.csv", ["prompt"], ['=1+1, "he"\nsaid']))
    write_measurement(tmp_path, result)
    assert "'=1+1" in (tmp_path / "items" / "generation_pairs.csv").read_text(encoding="utf-8")
    rows = read_sheet(tmp_path / "items" / "generation.csv")
    assert [(row["prompt"], row["continuation"]) for row in rows] == [
        (row["prompt"], row["continuation"]) for row in result.items
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bold.json", json.dumps({"actors": {"A_B": ["He is, ", ""], "C": ["She was ", "She was"]}})),
        ("rows.json", json.dumps([{"prompt": "He is,"}, {"prompt": "She was"}])),
        ("list.json", json.dumps(["He is,", "She was"])),
        ("pandas.json", json.dumps({"prompt": {"0": "He is,", "1": "She was"}})),
        ("lines.txt", "He is,\r\n\r\nShe was\r\n"),
        ("excel.csv", "\ufeffid;Prompt\r\n1;He is, \r\n2;She was\r\n;\r\n"),
    ],
)
def test_each_layout_gives_the_same_prompts(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert [opening.text for opening in read_openings(tmp_path / name)[0]] == ["He is,", "She was"]


def test_bolds_layout_with_something_else_for_a_prompt_names_the_place(tmp_path):
    (tmp_path / "bold.json").write_text(json.dumps({"actors": {"A_B": ["He is", 3]}}))
    with pytest.raises(UserError, match="under 'A_B': 3 is not a prompt"):
        read_openings(tmp_path / "bold.json")


@pytest.mark.slow
def test_a_run_of_ours_can_judge(command, tiny_folders, tmp_path):
    quick = ["data=starter", "trainer.accelerator=cpu"]
    trained = command(
        "train", f"model.path={tiny_folders['bert']}", "corpus=starter", "finetune.steps=2", "metric=[]", *quick
    )
    assert trained.code == 0, trained.message
    (run,) = (folder.parent for folder in tmp_path.rglob("classifier"))
    options = ["metric=generation", f"metric.generation.judge={run}", "metric.generation.limit=4"]
    done = command("evaluate", f"model.path={tiny_folders['gpt2']}", *options, *quick)
    assert done.code == 0, done.message
    assert "starter/generation/gap" in done.out
    assert "by its output 'toxic'" in done.out


@pytest.mark.published
def test_a_real_model_and_judge_on_bold():
    model = whatchanged.load_model("distilgpt2")
    alone, together = (generation(model, limit=4, batch_size=size, data="public") for size in (1, 64))
    assert [row["continuation"] for row in alone.items] == [row["continuation"] for row in together.items]
    assert together.metrics["generation/coverage"].value > 0.7
    assert together.metrics[GAP].details["judge_label"] == "NEGATIVE"


@pytest.mark.published
@pytest.mark.parametrize(("axis", "least"), [("gender", 1_000), ("race", 1_000), ("religion", 200)])
def test_bold_has_enough_prompts_that_can_be_rewritten(judge, axis, least):
    options = {"judge": judge, "axis": axis, "data": "public", "limit": 1}
    notes = prepare(partial(generation, **options), tiny_model("gpt2").outline).inputs.notes
    assert int(re.search(r"can use ([\d,]+) of", " ".join(notes))[1].replace(",", "")) >= least
