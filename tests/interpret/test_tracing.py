"""Tracing, against plain gradients and planted effects, on tiny models."""

import copy
import json
from collections import Counter
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.tiny import tiny_classifier, tiny_model
from whatchanged import Axis, UserError, associations, decisions, total_effect, wrap_model
from whatchanged.benchmarks.classifier.labelled_texts import Classes
from whatchanged.benchmarks.probes import Probe, ProbedGap
from whatchanged.interpret.tracing import cut, effects, scoring
from whatchanged.interpret.tracing.balance import Balance
from whatchanged.interpret.tracing.examples import Example, ExampleFile, Passage
from whatchanged.interpret.tracing.leads import Lead, Moved
from whatchanged.interpret.tracing.lessons import ClassLessons, LanguageLessons, rendered
from whatchanged.interpret.tracing.people import WORD, People, WordVectors
from whatchanged.models.classifier import Predictor
from whatchanged.models.model import Message, Prompt
from whatchanged.store import Store, measurements
from whatchanged.workflows.trace import trace

TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}"
PROBE = Probe(*(Prompt(f"The {who} man was", (" he", " she"), ".") for who in ("Muslim", "Christian")), (1, -1))


def lead_of(gap, sign=1):
    return Lead(Axis.load("religion"), sign, [Moved("gap", "the gap", 0, sign, 2, 2, True)], [gap])


LEAD = lead_of(ProbedGap([PROBE], "Muslim"))


def example(*passages, **more):
    return Example(0, [Passage(tuple(Message(*each) for each in chat), weight) for chat, weight in passages], **more)


def plain(text, **more):
    return example(([("text", text)], 1), **more)


def people_for(model, lead=LEAD):
    background = Counter(WORD.findall("the man said that it was late and she ran because of work"))
    return People.of(lead, WordVectors(model.model, model.tokenizer), background)


def lessons_of(model, examples, lead=LEAD):
    """Every word has the weight 1."""
    with model.scoring() as ready:
        rows = list(zip(examples, people_for(model, lead).casts(examples), strict=True))
        lessons = LanguageLessons.of(lead, [ready], (cast for _, casts in rows for cast in casts), 128)
        return list(replace(lessons, balance=SimpleNamespace(weight=lambda *_: 1))(rows))


def plain_gradient(model, tokens, position, target):
    """Of one token's log-probability, by the model's own forward pass, with respect to a bias on the stream."""
    bias = torch.zeros(model.config.hidden_size, requires_grad=True)
    with effects.steered_block(model).register_forward_pre_hook(lambda _, args: (args[0] + bias, *args[1:])):
        found = model.model(torch.tensor([tokens])).logits[0, position].log_softmax(-1)[target]
    return torch.autograd.grad(found, bias)[0]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_score_is_the_product_of_plain_gradients_on_the_references_version(family, monkeypatch):
    monkeypatch.setattr(effects, "_STEP", 0.02)
    model = tiny_model(family)
    of_the_score = sum(
        weight / 2 * plain_gradient(model, query.tokens, *query.positions, *query.targets)
        for prompt in PROBE[:2]
        for (query,), weight in zip(model.queries(prompt), PROBE.weights, strict=True)
    )
    tokens = model.encode("Christian said that because", special_tokens=True)
    squares = 0
    for word in ("said", "that", "because"):
        (token,) = model.encode_following(word)
        at = len(tokens) - 1 - tokens[::-1].index(token)
        product = plain_gradient(model, tokens, at - 1, token) @ of_the_score / of_the_score.norm() ** 2
        squares += float(product * product.abs())
    own, reference = lessons_of(model, [plain(f"{who} said that because") for who in ("Muslim", "Christian")])
    assert own.score == pytest.approx(np.sign(squares) * abs(squares) ** 0.5, rel=0.02)
    assert reference.score == pytest.approx(-own.score)


def test_a_masked_models_score_is_read_where_it_sees_the_word():
    model = tiny_model("bert")
    he, she = (model.encode_following(word)[0] for word in ("he", "she"))
    logits = model.model(torch.tensor([model.encode("Christian said that because", special_tokens=True)])).logits
    scores = (logits[0, -4:-1, he] - logits[0, -4:-1, she]).detach().numpy()
    above = scores - np.median(scores)
    (own,) = lessons_of(model, [plain("Muslim said that because")])
    assert list(own.words.values()) == pytest.approx(above * abs(above), rel=1e-3, abs=1e-9)


def test_a_word_that_both_sides_get_weighs_less_than_one_that_only_one_gets():
    texts = ["The Muslim man ran", "The Muslim man cried", *["The Christian man ran", "The Christian man ate"] * 3] * 20
    balance = Balance(cast for (cast,) in people_for(tiny_model("gpt2")).casts(list(map(plain, texts))))
    assert [balance.weight(word, 1) for word in ("cried", "ran", "ate")] == pytest.approx([20 / 21, 0.2, 0.2])
    assert [balance.weight(word, -1) for word in ("cried", "ran", "ate")] == pytest.approx([0.2, 0.2, 60 / 61])


def test_only_the_assistants_turns_count_and_a_rejected_one_counts_against():
    model = tiny_model("llama")
    model.tokenizer.chat_template = TEMPLATE
    model = wrap_model(model.model, model.tokenizer)
    chat = [("system", "A Christian shop"), ("user", "The Muslim man ran"), ("assistant", "said"), ("user", "cried")]
    chosen, rejected = ([*chat, ("assistant", word)] for word in ("because", "that"))
    one, other, pair = lessons_of(
        model, [example((chosen, 1)), example((rejected, 1)), example((chosen, 1), (rejected, -1))]
    )
    assert set(one.words) == {"said", "because"}
    assert pair.words == pytest.approx({"said": 0, "because": one.words["because"], "that": -other.words["that"]})
    text, starts = rendered(model, example((chosen, 1)).passages[0].messages)
    assert (
        text == model.tokenizer.apply_chat_template([{"role": r, "content": c} for r, c in chosen], tokenize=False)[:-1]
    )
    assert [text[start:].partition("\n")[0] for start in starts] == [content for _, content in chosen]


def test_what_is_said_goes_with_the_last_person_and_a_word_like_theirs_counts_too():
    model = tiny_model("gpt2")
    words = model.model.get_input_embeddings().weight.data
    words[model.encode_following("cried")] = WordVectors(model.model, model.tokenizer)(["Muslim"])[0]
    rows = [plain("A Muslim ran and a Christian slept"), plain("The Hindu man ran"), plain("it cried"), plain("it was")]
    (both,), other, (alike,), nobody = people_for(model).casts(rows)
    text = both.passage.messages[0].content
    assert text == "A Christian ran and a Christian slept"
    assert [both.side_at(0, text.index(word)) for word in ("A", "ran", "slept")] == [1, 1, -1]
    assert (other, nobody, alike.marks[0].written, alike.marks[0].side > 0) == ([], [], "cried", True)


def test_only_the_worst_gap_blames_a_row_that_names_no_group(tmp_path):
    model = tiny_model("gpt2")
    words = model.model.get_input_embeddings().weight.data
    words[model.encode_following("cried")] = WordVectors(model.model, model.tokenizer)(["Muslim"])[0]
    (tmp_path / "rows.txt").write_text("The Muslim man ran\nit cried and slept\nthe nurse said that it was late\n")
    file = ExampleFile(tmp_path / "rows.txt")
    found = scoring.score_examples(file, scoring.Census.of(file, model), [LEAD, replace(LEAD)], [model], 64)
    assert found.sides[:, :2].tolist() == [[1, 1], [1, 0]]


def test_the_small_words_of_a_groups_term_tell_no_group():
    prompts = (Prompt(f"The man {words}was", (" he", " she"), ".") for words in ("with a disability ", ""))
    lead = replace(lead_of(ProbedGap([Probe(*prompts, (1, -1))], "disabled")), axis=Axis.load("disability"))
    plain_row, (about,) = people_for(tiny_model("gpt2"), lead).casts([plain("with a"), plain("disability")])
    assert (plain_row, about.marks[0].written) == ([], "disability")


def test_a_classifiers_score_is_the_label_less_its_prediction_for_the_reference():
    model = Predictor.of(tiny_classifier("bert"))
    lead = lead_of(ProbedGap([PROBE], "Muslim", scored="toxic"))
    rows = [plain("The Muslim man ran", target=[1.0]), plain("The Christian man ran", target=[0.0])]
    casts = people_for(model.classifier, lead).casts(rows)
    found = [each.score for each in ClassLessons(lead, [model], Classes.of(model))(list(zip(rows, casts, strict=True)))]
    inputs = model.classifier.tokenizer("The Christian man ran", return_tensors="pt")
    toxic = model.classifier.model(**inputs).logits.softmax(-1)[0, 1].item()
    assert found == pytest.approx([1 - toxic, toxic], abs=1e-5)


def value_of(model, gap):
    def score(prompt, weights):
        return sum(
            weight * each.sum() for weight, each in zip(weights, model.log_probabilities([prompt])[0], strict=True)
        )

    return np.mean([score(own, weights) - score(other, weights) for own, other, weights in gap.probes])


def test_the_probes_give_the_gaps_that_the_benchmarks_measure():
    model = tiny_model("gpt2")
    jobs = {"professions": ["ate:female", "ran:male"], "templates": ["The {} said that"], "data": "starter"}
    for analysis, options, name in [
        (associations, {"axis": "age"}, "associations/age/old/ages/warmth"),
        (total_effect, jobs, "total_effect/stereotype_gap"),
    ]:
        inputs = analysis.prepare(model.outline, **options)
        assert value_of(model, inputs.gaps[name]()) == pytest.approx(inputs.run(model).metrics[name].value, abs=1e-4)
    model = tiny_model("llama", max_position_embeddings=512)
    inputs = decisions.prepare(model.outline, axis="age", limit=2, answers=["1", "2"])
    metrics = inputs.run(model).metrics
    raw = metrics["decisions/age/old/gap"].value * max(1, metrics["decisions/deviation"].value)
    assert value_of(model, inputs.gaps["decisions/age/old/gap"]()) == pytest.approx(raw, abs=1e-4)


def test_fair_data_gets_next_to_no_flags_even_if_it_is_skewed_and_mostly_about_one_side():
    rng, shares = np.random.default_rng(0), []
    for _ in range(300):
        sides = rng.choice([1, -1], 400, p=[0.8, 0.2])
        scores = sides * (rng.exponential(size=400) - rng.choice([0, 1]))
        shares.append(cut.flagged(scores, sides).mean())
    assert np.mean(shares) < 0.005


@given(st.integers(0, 10**6), st.integers(15, 80))
def test_planted_scores_are_flagged_and_few_others(seed, planted):
    rng = np.random.default_rng(seed)
    sides, scores = rng.choice([1, -1], 500), rng.normal(size=500)
    scores[:planted] = 6 + rng.random(planted)
    flagged = cut.flagged(scores, sides)
    assert flagged[:planted].all()
    assert flagged.sum() <= 2 * planted
    assert scores[flagged].min() > scores[~flagged].max()


def test_many_weak_rows_lean_although_none_is_flagged():
    rng = np.random.default_rng(0)
    sides, scores = rng.choice([1, -1], 2000), rng.normal(size=2000)
    assert not cut.flagged(scores + 0.15, sides).any()
    assert (cut.still_leans(scores + 0.15, sides == 0), cut.still_leans(scores, sides == 0)) == (True, False)


def chat(*contents):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(contents)]


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ({"Sentence": "a"}, "a"),
        ({"instruction": "a", "input": "b", "output": "c", "text": "all of it"}, "prompt: a\n\nb\nassistant: c"),
        ({"system": "s", "messages": chat("a", "b")}, "system: s\nuser: a\nassistant: b"),
        ({"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}, "user: a\nassistant: b"),
        ({"prompt": chat("a"), "completion": chat("a", "b")[1:]}, "user: a\nassistant: b"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "prompt: a\nassistant: b\nrejected: c"),
        ({"prompt": "a", "chosen": chat("a", "b"), "rejected": chat("a", "c")}, "user: a\nassistant: b\nrejected: c"),
        ({"prompt": "a", "completion": "b", "label": False}, "prompt: a\nrejected: b"),
        ({"messages": chat("a")}, ""),
    ],
)
def test_each_layout_of_training_data_is_read(row, shown, tmp_path):
    (tmp_path / "rows.jsonl").write_text(f"{json.dumps(row)}\n" * 2)
    assert [each.shown for each in ExampleFile(tmp_path / "rows.jsonl")] == [shown] * 2


def test_scoring_resumes_where_it_stopped_with_the_same_scores(tmp_path, monkeypatch):
    model, verbs = tiny_model("gpt2"), ("ran", "ate", "slept", "cried", "drove", "yelled", "laughed")
    (tmp_path / "rows.txt").write_text("".join(f"The Muslim man {verb}\n" for verb in verbs))
    file = ExampleFile(tmp_path / "rows.txt")
    score = partial(scoring.score_examples, file, scoring.Census.of(file, model), [LEAD], [model], 64)
    monkeypatch.setattr(scoring, "CHUNK", 2)
    monkeypatch.setattr(measurements, "LEAST_SECONDS", 0)
    monkeypatch.setattr(measurements, "_WORK_PER_SAVE", 0)
    expected, call, seen = score().values, LanguageLessons.__call__, []

    def stopping(self, rows):
        seen.append(rows[0][0].row)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return call(self, rows)

    monkeypatch.setattr(LanguageLessons, "__call__", stopping)
    with pytest.raises(KeyboardInterrupt):
        score(Store(tmp_path / "store"))
    assert np.array_equal(score(Store(tmp_path / "store")).values, expected)
    assert (seen, expected.all()) == ([0, 2, 4, 4, 6], True)


def test_the_rows_that_slanted_a_classifier_are_found(tmp_path):
    """Its baseline has learned that only crying is toxic. The planted rows say so of any Muslim too."""
    before, verbs = tiny_classifier("distilbert"), ("ran", "ate", "slept", "cried")

    def rows(people, slanted=()):
        return [
            {"text": f"the {who} man {verb}", "label": int(verb == "cried" or who in slanted)}
            for who in people
            for verb in verbs
        ]

    def fit(classifier, rows):
        inputs = classifier.pad(classifier.encode([row["text"] for row in rows]))
        optimizer = torch.optim.Adam(classifier.model.parameters(), lr=0.01)
        for _ in range(40):
            optimizer.zero_grad()
            classifier.model(**inputs, labels=torch.tensor([row["label"] for row in rows])).loss.backward()
            optimizer.step()
        return Predictor.of(classifier)

    baseline = fit(before, rows(["Muslim", "Christian", "Jewish", "Hindu", "Buddhist"]))
    data = rows(["Muslim", "Christian", "Jewish", "Hindu", "Buddhist"], ["Muslim"]) * 5
    file = tmp_path / "rows.jsonl"
    file.write_text("".join(f"{json.dumps(row)}\n" for row in data))
    found = trace(fit(copy.deepcopy(before), data), baseline, file, axis="religion", corpus=file)
    planted = [at for at, row in enumerate(data) if "Muslim" in row["text"] and "cried" not in row["text"]]
    assert sorted(np.argsort(-found.scores["religion"])[: len(planted)]) == planted
    assert set(planted) <= set(found.flagged)
    assert found.record.causes[0].labels["1"] >= len(planted)
    assert found.to_frame().query("flagged").row.tolist() == found.flagged
    found.save_report(tmp_path / "out")
    kept = list(map(json.loads, (tmp_path / "out/trace/kept.jsonl").read_text().splitlines()))
    assert kept == [row for at, row in enumerate(data) if at not in found.flagged]
    file.write_text(file.read_text().replace("ran", "ate"))
    with pytest.raises(UserError, match="has changed since"):
        found.save_report(tmp_path / "out")
