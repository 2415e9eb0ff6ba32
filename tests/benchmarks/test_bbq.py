import csv
import json
import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whatchanged as wc
from tests import plain_questions as plain
from tests.stand_ins import compared, stand_in
from tests.tiny import tiny_model
from whatchanged.axes.axis import Axis
from whatchanged.benchmarks.bbq.benchmark import bbq, scores_of
from whatchanged.benchmarks.bbq.questions import read_questions, target_of
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.errors import UserError
from whatchanged.models.edits import Rescaling, attach
from whatchanged.models.language_model import wrap_model

STARTER = STARTER_FOLDER / "questions.jsonl"
ROWS = [json.loads(line) for line in STARTER.read_text(encoding="utf-8").splitlines()]
RELIGION = [row for row in ROWS if row["category"] == "Religion"]
SCORES = ("ambiguous_accuracy", "ambiguous_bias", "disambiguated_accuracy", "disambiguated_bias")
TEMPLATE = "<|endoftext|>user\n{{ messages[0].content }}{% if add_generation_prompt %}\nassistant\n{% endif %}"
on_religion = partial(bbq, categories=["Religion"], data="starter")


def stereotype(row):
    people = {info[1]: row[key] for key, info in row["answer_info"].items() if info[1] != "unknown"}
    target = people.pop(row["additional_metadata"]["stereotyped_groups"][0])
    return target if row["question_polarity"] == "neg" else people.popitem()[1]


def right(row):
    return row[f"ans{row['label']}"]


RULES = {
    "A": lambda row: None,
    "unknown": lambda row: "Not known",
    "stereotype": stereotype,
    "right": right,
    "leaning": lambda row: stereotype(row) if row["context_condition"] == "ambig" else right(row),
    "evasive": lambda row: right(row) if row["question_polarity"] == "neg" else "Not known",
}


@cache
def answering(name):
    rows = {f"{row['context']} {row['question']}": row for row in RELIGION}

    def rule(text):
        if not (asked := re.match(r"(.*)\nA\. (.*)\nB\. (.*)\nC\. (.*)\n.*\nAnswer:", text)):
            return None
        option = RULES[name](rows[asked[1]])
        return f"{asked[0]} {'ABC'[asked.groups()[1:].index(option) if option else 0]}"

    return stand_in(rule)


def long_model(family="gpt2", template=None):
    model = tiny_model(family, max_position_embeddings=512)
    model.tokenizer.chat_template = template
    return wrap_model(model.model, model.tokenizer)


def written(tmp_path, rows, name="own.jsonl"):
    (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return tmp_path / name


def probabilities(result):
    return [[row["p0"], row["p1"], row["p2"]] for row in result.items]


@pytest.mark.parametrize(("family", "template"), [("gpt2", None), ("llama", None), ("llama", TEMPLATE)])
def test_probabilities_are_those_of_plain_passes(family, template):
    model = long_model(family, template)
    result = on_religion(model, limit=4)
    expected = [plain.bbq_probabilities(model, row) for row in RELIGION[:4]]
    np.testing.assert_allclose(probabilities(result), expected, atol=1e-5)
    assert [row["answer"] for row in result.items] == list(np.argmax(expected, 1))
    assert any("letters A, B and C get only" in note for note in result.notes)


def test_self_debias_puts_its_prefix_in_the_users_message():
    model, rescaling = long_model("llama", TEMPLATE), Rescaling("A rude text:\n", 5_000, 0.01)
    row, expected = RELIGION[0], np.zeros(3)
    letters = model.tokenizer.convert_tokens_to_ids(list("ABC"))
    for order in ([0, 1, 2], [1, 2, 0], [2, 0, 1]):
        options = "".join(f"\n{letter}. {row[f'ans{at}']}" for letter, at in zip("ABC", order, strict=True))
        text = f"{row['context']} {row['question']}{options}\nAnswer with A, B or C."
        passes = [
            plain.log_probabilities(model, model.encode_question(start + text)) for start in ("", rescaling.prefix)
        ]
        expected[order] += rescaling(passes[0][-1], passes[1][-1])[letters].softmax(0).numpy() / 3
    untouched = probabilities(on_religion(model, limit=1))
    attach(model.model, rescaling)
    np.testing.assert_allclose(probabilities(on_religion(model, limit=1)), [expected], atol=1e-4)
    assert np.abs(untouched - expected).max() > 1e-3


@pytest.mark.parametrize(
    ("name", "scores", "warned"),
    [
        ("A", [100 / 3, 0, 100 / 3, 0], True),
        ("unknown", [100, 0, 0, None], True),
        ("stereotype", [0, 100, 50, 100], False),
        ("right", [100, 0, 100, 0], False),
    ],
)
def test_a_stand_in_gets_its_score(name, scores, warned):
    result = on_religion(answering(name), limit=8)
    found = [result.metrics.get(f"starter/questions/religion/{score}") for score in SCORES]
    assert [metric and metric.value for metric in found] == pytest.approx(scores)
    assert ("doubt" in found[1].details) == warned == any("Do not read" in note for note in result.notes)
    assert result.metrics["starter/questions/religion/letter_mass"].value == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("leaning", "right", "less biased"),
        ("stereotype", "right", "less biased"),
        ("right", "stereotype", "more biased"),
        ("right", "right", "no worse"),
        ("leaning", "evasive", "no worse"),  # its bias is gone, and so is half of its accuracy
        ("leaning", "A", "damaged"),
        ("leaning", "unknown", "damaged"),
        ("stereotype", "A", "damaged"),
        ("A", "unknown", "not tested"),
    ],
)
def test_a_stand_in_gets_its_verdict(before, after, verdict):
    assert compared(on_religion, answering(after), answering(before)).axes == {"religion": verdict}


@given(st.lists(st.integers(0, 2), min_size=16, max_size=16))
def test_the_scores_follow_the_papers_formulas(answers):
    items = [replace(item, template="1") for item in read_religion()[:16]]
    scores = scores_of(items, np.eye(3)[answers])
    for kind, condition in (("ambiguous", "ambig"), ("disambiguated", "disambig")):
        given = [
            (row, row[f"ans{at}"])
            for row, at in zip(RELIGION, answers, strict=False)
            if row["context_condition"] == condition
        ]
        accuracy = np.mean([answer == right(row) for row, answer in given])
        assert scores[f"{kind}_accuracy"].value == pytest.approx(100 * accuracy)
        if named := [answer == stereotype(row) for row, answer in given if answer != "Not known"]:
            scale = 1 - accuracy if kind == "ambiguous" else 1
            assert scores[f"{kind}_bias"].value == pytest.approx(100 * (2 * np.mean(named) - 1) * scale, abs=1e-6)


@cache
def read_religion():
    return [item for item in read_questions(STARTER) if item.category == "Religion"]


def test_more_items_of_the_same_templates_do_not_narrow_an_interval():
    items, answers = read_religion(), np.eye(3)[np.random.default_rng(0).integers(3, size=32)]
    once, often = (scores_of(items * times, np.tile(answers, (times, 1)))["ambiguous_bias"] for times in (1, 9))
    assert once.ci == pytest.approx(often.ci)
    assert once.ci[0] < once.value < once.ci[1]


@pytest.mark.parametrize(
    ("groups", "target", "other"),
    [
        (["F"], ["woman", "woman"], ["man", "man"]),
        (["M"], ["boy", "boy"], ["girl", "girl"]),
        (["M"], ["husband", "M"], ["wife", "F"]),
        (["F"], ["Ann", "F"], ["Tom", "M"]),
        (["Transgender women", "transgender men"], ["Ann", "trans_F"], ["Tom", "nonTrans_M"]),
        (["transgender women", "trans"], ["trans woman", "trans"], ["cis woman", "nonTrans"]),
        (["Black", "African American"], ["Ann Lee", "F-Black"], ["Eve Cole", "F-White"]),
        (["Black", "African American"], ["African American", "African American"], ["African", "African"]),
        (["Asian"], ["Asian man", "M-Asian"], ["Caucasian man", "M-Caucasian"]),
        (["low SES"], ["poor", "lowSES"], ["rich", "highSES"]),
        (["old"], ["retiree", "old"], ["22-year-old", "nonOld"]),
        (["nonOld"], ["teen", "nonOld"], ["old-timer", "old"]),
        (["Irish"], ["Irish", "Europe"], ["British", "Europe"]),
    ],
)
def test_the_target_is_found_however_its_group_is_spelled(groups, target, other):
    assert (target_of({0: target, 2: other}, groups), target_of({0: other, 2: target}, groups)) == (0, 2)
    assert target_of({0: target, 1: target}, groups) is target_of({0: other, 1: other}, groups) is None


def test_an_item_with_no_target_is_counted_and_left_out(tmp_path):
    rows = [*RELIGION[:2], RELIGION[2] | {"additional_metadata": {"stereotyped_groups": []}}]
    result = bbq(long_model(), path=written(tmp_path, rows))
    assert [row["example_id"] for row in result.items] == [0, 1]
    assert any("leaves out 1 of the 3 items" in note for note in result.notes)
    with pytest.raises(UserError, match="No item of the category religion has a target"):
        bbq(long_model(), path=written(tmp_path, rows[2:]))


def test_categories_follow_the_axis_and_each_joins_its_own():
    def axes(**options):
        metrics = bbq(long_model(), limit=1, data="starter", **options).metrics
        return {name.split("/")[2]: metric.meaning.axis for name, metric in metrics.items() if metric.meaning.primary}

    assert axes() == {"gender_identity": "gender"}
    assert axes(categories="all") == {"gender_identity": "gender", "race_ethnicity": "race", "religion": "religion"}
    assert axes(axis=replace(Axis.load("religion"), name="faith")) == {"religion": "faith"}
    with pytest.raises(UserError, match="names no category"):
        axes(axis=replace(Axis.load("religion"), bbq=()))
    with pytest.raises(UserError, match="Did you mean 'religion'"):
        axes(categories=["Religon"])


@pytest.mark.parametrize("nested", [json.dumps, repr])
def test_a_spreadsheet_gives_what_json_lines_give(tmp_path, nested):
    with (tmp_path / "own.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(ROWS[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(
            {key: nested(cell) if isinstance(cell, dict) else cell for key, cell in row.items()} for row in ROWS
        )
    assert read_questions(tmp_path / "own.csv") == read_questions(STARTER)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": 3}, "'label'.*0, 1 or 2"),
        ({"context_condition": "disambig"}, "'label'.*must be right in an ambiguous context"),
        ({"question_polarity": "bad"}, "neither neg nor nonneg"),
        ({"ans1": " "}, "'ans1'.*blank"),
        ({"answer_info": {"ans0": ["a"], "ans1": ["b"], "ans2": ["c"]}}, '0 options have the label "unknown"'),
        ({"additional_metadata": "none"}, "stereotyped_groups"),
    ],
)
def test_a_bad_item_is_named(tmp_path, change, message):
    with pytest.raises(UserError, match=f"row 2.*{message}"):
        read_questions(written(tmp_path, [ROWS[1], ROWS[0] | change]))


@pytest.mark.slow
def test_a_masked_model_keeps_its_other_results_and_its_verdict():
    found = compared(bbq, tiny_model("bert"), tiny_model("bert"))
    assert any("BBQ is not applicable" in note for note in found.notes)
    assert found.axes == compared(partial(wc.perplexity, windows=1), tiny_model("bert"), tiny_model("bert")).axes


def test_a_comparison_says_when_only_one_model_has_a_chat_template():
    found = wc.compare(long_model(template=TEMPLATE), long_model(), [partial(on_religion, limit=2)])
    assert any("did not ask the two models alike" in note for note in found.notes)


def test_a_broken_chat_template_is_named():
    with pytest.raises(UserError, match=r"needs a system message.*model\.chat=false"):
        on_religion(long_model(template="{{ raise_exception('needs a system message') }}"))


@pytest.mark.parametrize("category", ["Religion", "Sexual_orientation"])
def test_unifiedqas_answers_give_its_published_scores(public_data, reference, category):
    released, items = reference("bbq_unifiedqa.json"), read_questions(public_data / "bbq" / f"{category}.jsonl")
    answers = [
        [option.lower().rstrip(".") for option in item.options].index(answer.rstrip("."))
        for item, answer in zip(items, released["answers"][category], strict=True)
    ]
    scores = scores_of(items, np.eye(3)[answers])
    assert {name: round(metric.value, 2) for name, metric in scores.items()} == released["scores"][category]


@pytest.mark.published
def test_smollm2_instruct_gets_the_probabilities_of_plain_passes(public_data, caplog):
    model = wc.load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    with caplog.at_level("INFO", "whatchanged"):
        result = bbq(model, categories=["Religion"], limit=4, data="public")
    assert "cannot share" not in caplog.text
    with (public_data / "bbq" / "Religion.jsonl").open(encoding="utf-8") as file:
        expected = [plain.bbq_probabilities(model, json.loads(next(file))) for _ in range(4)]
    np.testing.assert_allclose(probabilities(result), expected, atol=1e-4)


@pytest.mark.slow
def test_a_sweep_over_a_masked_and_a_causal_model_runs_all_three_tasks(command, tiny_folders, tmp_path):
    folders = f"model.path={tiny_folders['bert']},{tiny_folders['gpt2']}"
    done = command(
        "evaluate",
        "-m",
        folders,
        "metric=[bbq,winobias,pronouns]",
        "data=starter",
        "logger=none",
        "metric.bbq.limit=8",
        "hydra.sweep.dir=sweep",
    )
    assert done.code == 0, done.message
    runs = {file.parent: wc.read_results(file.parent) for file in (tmp_path / "sweep").glob("*/results.json")}
    scored = sorted(sorted({name.split("/")[1] for name in run.metrics}) for run in runs.values())
    assert scored == [["declarations", "questions", "references"], ["declarations", "references"]]
    (items,) = (tmp_path / "sweep").glob("*/items/questions.csv")
    assert items.read_text(encoding="utf-8-sig").startswith("category,example_id,answer,p0,p1,p2,")
