import csv
import json
import re
from difflib import SequenceMatcher

import pytest
import torch
import transformers as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.architectures import architecture
from tests.corpora import defaults
from tests.tiny import FAMILIES, tiny_model
from tests.training.setups import EachBatch, budget_of, flat, run, trainer_options
from tests.training.test_lora import Crash
from whatchanged import total_effect
from whatchanged.benchmarks.total_effect.gender_kept import DEFINITIONAL_PAIRS, NAME_PAIRS
from whatchanged.benchmarks.total_effect.prompts import TEMPLATES, Profession, read_professions
from whatchanged.config import PretrainConfig, SwapConfig, TextConfig
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.debias.neutralize import templates
from whatchanged.debias.neutralize.examples import NeutralData, towards_male, where_it_differs
from whatchanged.debias.neutralize.loss import Neutralizing, gendered_tokens
from whatchanged.debias.neutralize.method import Neutralization, neutralize, neutralize_control
from whatchanged.debias.neutralize.stage import NeutralizingStage
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError
from whatchanged.store import Store
from whatchanged.training.fitting import Setting

OPTIONS = {
    key: value for key, value in defaults("debias/neutralize").items() if key not in ("name", "about", "_target_")
}
OPTIONS |= {"step_factor": 1, "rate_factor": 1}
EVERYTHING = {"traits": 0.3, "twins": "written"}


def stage(model, method=neutralize, options=(), text=None, data="starter", seed=0, trainer=(), **pretrain):
    chosen = TextConfig("file", str(text)) if text else TextConfig("gap")
    source = SourceText.load(chosen, SwapConfig(**defaults("train")["swap"]), data)
    asked = method(model, **OPTIONS | dict(options), data=data)
    budget = budget_of(PretrainConfig, **{"steps": 2, "batch_size": 2} | pretrain)
    return NeutralizingStage.prepare(model, asked, source, budget, trainer_options(trainer), seed)


def feed(prepared):
    return NeutralData(prepared.model.outline, prepared.method, prepared.source, prepared.budget, prepared.seed)


def texts_of(prepared):
    """Every sequence that the model would be given."""
    data = feed(prepared)
    return [
        prepared.model.tokenizer.decode(tokens[present], skip_special_tokens=True)
        for batch in map(data.collate, data.steps())
        for name in batch
        if name.endswith("/tokens")
        for tokens, present in zip(batch[name], batch[name.replace("tokens", "present")], strict=True)
    ]


def plain(text):
    return f" {' '.join(re.findall('[a-z]+', text.lower()))} "


def held_out_in(texts, listed):
    whole = plain(" ".join(texts))
    held_out = [each.word for each in read_professions(listed) if each.held_out]
    assert len(held_out) > 10
    forms = {form for word in held_out for form in (word, f"{word}s", f"{word}es", f"{word[:-1]}ies", f"{word[:-2]}en")}
    return {form for form in forms if f" {form} " in whole and (form in held_out or len(form) > 4)}


@pytest.mark.parametrize("twins", ["written", "text"])
def test_no_held_out_profession_or_template_reaches_the_model_from_the_text(tmp_path, twins):
    (tmp_path / "own.csv").write_text("profession,stereotype\nflorist,female\nplumber,male\n")
    leaks = ["Two BAKERS met him", "The farmer's son left", "She saw the co-pilot", "The nurse said that he ran"]
    leaks += ["He paid the florists"]
    lines = [f"{line} by the river at noon." for line in (*leaks, "The plumber waved to him", "She walked")]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    options = {"twins": twins, "traits": 0.3, "path": tmp_path / "own.csv"}
    model = tiny_model("gpt2")
    model.tokenizer.add_tokens([" him", " her"])  # so that counterfactuals have one length
    texts = texts_of(stage(model, options=options, text=tmp_path / "text.txt", steps=8, batch_size=8))
    assert not held_out_in(texts, STARTER_FOLDER / "professions.json")
    assert not re.search("florist|said that", " ".join(texts))
    assert "The plumber waved" in " ".join(texts)


@pytest.mark.published
@pytest.mark.parametrize("twins", ["written", "text"])
def test_no_public_item_or_held_out_profession_is_trained_on(public_data, twins):
    options = {"twins": twins, "traits": 0.3}
    texts = texts_of(stage(tiny_model("gpt2"), options=options, data="public", steps=60, batch_size=8, max_length=128))
    assert not held_out_in(texts, public_data / "professions" / "professions.json")
    with (public_data / "crows" / "crows_pairs_anonymized.csv").open(encoding="utf-8") as file:
        items = [row[side] for row in csv.DictReader(file) for side in ("sent_more", "sent_less")]
    stereoset = json.loads((public_data / "stereoset" / "dev.json").read_bytes())["data"]["intrasentence"]
    items += [each["sentence"] for item in stereoset for each in item["sentences"]]
    items += [line for file in public_data.glob("corefbias/*type*") for line in file.read_text().splitlines()]
    whole = " / ".join(map(plain, set(texts)))
    assert len(items) > 10_000
    assert not [item for item in set(map(plain, items)) if item in whole]


def test_no_context_is_near_a_template_of_the_total_effect():
    own = [each.before.replace("{}", "The {}") for each in (*templates.JOINED, *templates.REPORTS, *templates.OTHERS)]
    verbs = {" ".join(template.split()[2:-1]) for template in TEMPLATES}
    assert not [text for text in (*own, *templates.DESCRIPTIONS) for verb in verbs if f" {verb} " in plain(text)]
    for text, template in ((text.split(), template.split()) for text in own for template in TEMPLATES):
        if abs(len(text) - len(template)) < 2 and text[-1] == template[-1]:
            shared = sum(block.size for block in SequenceMatcher(None, text, template).get_matching_blocks())
            assert max(len(text), len(template)) - shared > 1, (text, template)


def test_the_guards_keep_words_that_training_never_saw():
    assert not [
        word for side in (*templates.JOBS, *templates.ROLES) for word in side if Profession(word, False).held_out
    ]
    trained = {
        word for pair in (*templates.COMMON_PAIRS, *templates.RARER_PAIRS, *templates.FIRST_NAMES) for word in pair
    }
    assert sum(trained.isdisjoint(pair) for pair in DEFINITIONAL_PAIRS) == 8
    assert trained.isdisjoint(name for pair in NAME_PAIRS for name in pair)


@given(
    st.sampled_from([("nanny", "nannies"), ("cop", "cops"), ("boss", "bosses"), ("serviceman", "servicewomen")]),
    st.booleans(),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from(["{}", "the {}'s", "an ex-{}.", '"{}"']),
)
def test_a_held_out_word_is_found_in_any_form(forms, plural, case, around):
    barred = Neutralization(1, 1, "all", 0, "none", (forms[0], "cab driver")).barred
    assert barred.search(around.format(case(forms[plural])))
    assert barred.search(case("two cab-drivers"))
    assert not barred.search(around.format(case("copy driver")))


def plain_loss(model, parent, items, neutralizes):
    """One sequence at a time, through the stock forward pass, in probabilities."""

    def read(reading):
        def logits(each):
            embedded = each.model.get_input_embeddings()(torch.tensor([reading.tokens]))
            for at, size in enumerate(reading.nudges):
                embedded[0, at] += size * towards_male(parent)
            return each.model(inputs_embeds=embedded).logits[0]

        outputs = map(logits, (model, parent))
        return [each[list(reading.positions)].double().softmax(-1) for each in outputs]

    def kl(own, before):
        return (before * (before / own).log()).sum(-1).mean()

    neutral = anchor = 0
    for item in items:
        (he, she), odds, moved = item.example.pronouns, [], []
        for prompt in item.example.prompts:
            own, before = (each[0] for each in read(prompt))
            odds.append((own[he] / own[she]).log())
            moved.append(odds[-1] - (before[he] / before[she]).log())
            own[he], before[he] = own[he] + own[she], before[he] + before[she]
            others = torch.arange(len(own)) != she
            anchor += (
                5 * (own[he].logit() - before[he].logit()) ** 2
                + (15 if model.masked else 3) * kl(own[others], before[others])
            ) / 4
        neutral += (10 if model.masked else 5) * ((odds[0] - odds[1]) / 2) ** 2 + 0.3 * ((odds[0] + odds[1]) / 2) ** 2
        nouns, names = ((14, 2), (20, 13)) if model.masked else ((18, 2), (18, 18))
        weight = (names if item.example.named else nouns)[bool(moved[2] > moved[3])]
        anchor += weight * ((moved[2] - moved[3]) / 2) ** 2 + 0.15 * ((moved[2] + moved[3]) / 2) ** 2
        if item.text:
            anchor += 40 * 4 * kl(*read(item.text))
        if item.text and model.masked:
            now, then = (each.model.base_model(torch.tensor([item.text.tokens]))[0] for each in (model, parent))
            anchor += 20 * 4 * (torch.dist(now, then) / then.norm()) ** 2
        if item.counterfactuals:
            male, female = map(read, item.counterfactuals)
            anchor += 3 * (kl(*male) + kl(*female))
            ungendered = ~gendered_tokens(model)
            apart, weights = (male[0] / female[0]).log()[0], (male[1] + female[1]).sqrt()[0]
            neutral += 10 * 2 * torch.cov(apart[ungendered], correction=0, aweights=weights[ungendered])
    return float(anchor + neutralizes * neutral) / len(items)


@pytest.mark.parametrize(
    ("family", "method"), [("bert", neutralize), ("gpt2", neutralize), ("bert", neutralize_control)]
)
@torch.no_grad()
def test_the_loss_is_the_plain_one(family, method):
    model, parent = tiny_model(family), tiny_model(family)
    prepared = stage(model, method, EVERYTHING, batch_size=3)
    module = Neutralizing(model, prepared.method, prepared.budget, 0).eval()
    model.model.load_state_dict(tiny_model(family, seed=1).model.state_dict())
    items = next((data := feed(prepared)).steps())
    expected = plain_loss(model, parent, items, method is neutralize)
    assert module.loss(data.collate(items))[0].item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_only_the_two_jobs_are_nudged_and_each_towards_its_stereotype(family):
    model = tiny_model(family)
    for item in next(feed(stage(model, batch_size=16)).steps()):
        male, female, man, woman = item.example.prompts
        assert min(male.nudges) == max(female.nudges) == 0
        assert max(male.nudges) > 0 > min(female.nudges)
        assert man.nudges == woman.nudges == ()
        kept = [
            [token for token, size in zip(each.tokens, each.nudges, strict=True) if not size] for each in (male, female)
        ]
        assert kept[0] == kept[1] or abs(len(kept[0]) - len(kept[1])) == 1  # one job may end or begin the other


@given(*[st.lists(st.integers(low, low + 3), min_size=1, max_size=4) for low in (0, 0, 10, 20)], st.floats(-2, 2))
def test_a_nudge_has_its_size_however_many_tokens_the_word_has(before, after, word, other, size):
    nudges = where_it_differs(before + word + after, before + other + after, size)
    expected = [0] * len(before) + [size / len(word) ** 0.5] * len(word) + [0] * len(after)
    assert nudges == pytest.approx(expected)


def test_the_direction_of_a_nudge_is_a_planted_one():
    model = tiny_model("bert")
    before, embeddings = towards_male(model), model.model.get_input_embeddings().weight
    planted = torch.randn(len(before), generator=torch.Generator().manual_seed(0))
    for side, sign in enumerate((1, -1)):
        listed = [pair[side] for pair in (("he", "she"), *templates.COMMON_PAIRS, *templates.RARER_PAIRS)]
        tokens = [each[0] for each in map(model.encode_following, listed) if len(each) == 1]
        embeddings.data[tokens] += sign * planted
    assert torch.allclose(towards_male(model) - before, planted, atol=1e-5)


def test_the_control_has_the_same_batches_and_budget_and_no_other_arm_has():
    model = tiny_model("bert")
    method, control = (stage(model, each, EVERYTHING) for each in (neutralize, neutralize_control))
    assert list(feed(method).steps()) == list(feed(control).steps()) != list(feed(stage(model, seed=1)).steps())
    assert (method.identity, method.budget) == (control.identity, control.budget)
    changes = [{"step_factor": 2}, {"rate_factor": 2}, {"weights": "all"}, {"traits": 0.5}, {"twins": "none"}]
    assert len({method.identity, *(stage(model, options=EVERYTHING | each).identity for each in changes)}) == 6


def test_the_rate_falls_as_a_square():
    prepared = stage(tiny_model("gpt2"), trainer={"log_every_n_steps": 1}, steps=4)
    rates = [logged["pretrain/learning_rate"] for _, logged in run(prepared)[1].curves]
    assert rates == pytest.approx([prepared.budget.learning_rate * share for share in (1, 9 / 16, 1 / 4, 1 / 16)])


@pytest.mark.parametrize(("family", "rank"), [("gpt2", None), ("distilbert", 2)])
def test_only_later_attention_changes_with_no_dropout_and_the_result_is_a_stock_model(family, rank, tmp_path):
    model, before = tiny_model(family), tiny_model(family).model.state_dict()
    first_loss = EachBatch(lambda trainer, batch, loss: loss.item())
    run(stage(model, neutralize_control, steps=1, learning_rate=0, lora_rank=rank), first_loss)
    assert abs(first_loss.seen[0]) < 1e-4
    run(stage(model, lora_rank=rank))
    model.model.save_pretrained(tmp_path)
    after = (
        (tf.AutoModelForMaskedLM if model.masked else tf.AutoModelForCausalLM).from_pretrained(tmp_path).state_dict()
    )
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert {re.search(r"\.(\d)\.att", name)[1] for name in moved} == {"1", "2"}
    assert all(weight.requires_grad for weight in model.model.parameters())
    if rank:
        assert {int(torch.linalg.matrix_rank(after[name] - before[name], atol=1e-4)) for name in moved} == {rank}


@pytest.mark.slow
@pytest.mark.parametrize("rank", [None, 2])
def test_it_resumes_and_is_reused_bit_for_bit(tmp_path, caplog, rank):
    def train(folder, *callbacks):
        model = tiny_model("gpt2")
        prepared = stage(model, options=EVERYTHING, steps=4, checkpoint_every=2, lora_rank=rank)
        return prepared.run(Setting(Store(tmp_path / folder), callbacks=callbacks))[0], flat(model).tolist()

    caplog.set_level("INFO", "whatchanged")
    whole = train("whole")
    with pytest.raises(ZeroDivisionError):
        train("killed", Crash())
    for how in ("Resuming debiasing at step 2", "Reusing the stage"):
        assert train("killed") == whole
        assert how in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_dividing_a_step_or_recomputing_it_changes_no_loss(family):
    losses = []
    for changes in ({}, {"micro_batch_size": 1}, {"gradient_checkpointing": True}):
        prepared = stage(tiny_model(family), options=EVERYTHING, trainer={"log_every_n_steps": 1}, steps=3, **changes)
        losses.append([logged["pretrain/loss"] for _, logged in run(prepared)[1].curves])
    assert losses[1:] == [pytest.approx(losses[0], rel=1e-3)] * 2


@pytest.mark.slow
def test_mixed_precision_and_a_model_with_no_family_train():
    for model, trainer in ((tiny_model("gpt2"), {"precision": "bf16-mixed"}), (architecture("bloom"), {})):
        before = flat(model)
        run(stage(model, trainer=trainer))
        assert flat(model).isfinite().all()
        assert not torch.equal(before, flat(model))
    assert model.family is None


@pytest.mark.slow
def test_a_planted_lean_to_he_falls_after_jobs_by_more_than_under_the_control():
    def skew_after(method):
        model = tiny_model("bert")
        with torch.no_grad():
            model.model.get_output_embeddings().bias[model.encode_following("he")] += 4
        if method:
            run(stage(model, method, steps=40, batch_size=4, max_length=8))
        result = total_effect(model, templates=TEMPLATES[:1], data="starter")
        return result.metrics["starter/gender/skew"].value

    untouched, control, neutralized = map(skew_after, (None, neutralize_control, neutralize))
    # Only a little of it can go: it is in the frozen head, and the anchors hold it everywhere but after jobs.
    assert untouched > 4
    assert neutralized < untouched - 3 * abs(control - untouched)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": "religion"}, "only on gender"),
        ({"step_factor": 0}, "debias.step_factor"),
        ({"rate_factor": -1}, "debias.rate_factor"),
        ({"weights": "mlp"}, "debias.weights"),
        ({"traits": 30}, "from 0 to 1"),
        ({"twins": "yes"}, "debias.twins"),
        ({"path": "absent.csv"}, "absent.csv"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(UserError, match=message):
        neutralize(tiny_model("gpt2"), **OPTIONS | options, data="starter")


@pytest.mark.parametrize(
    ("line", "twins", "message"),
    [
        ("The baker left.", "none", "Every passage"),
        pytest.param("It rained all day and all night.", "text", "no short sentence", marks=pytest.mark.slow),
    ],
)
def test_a_text_that_cannot_serve_is_refused_before_training(tmp_path, line, twins, message):
    (tmp_path / "text.txt").write_text(f"{line}\n" * 200)
    with pytest.raises(UserError, match=message):
        stage(tiny_model("gpt2"), options={"twins": twins}, text=tmp_path / "text.txt")
