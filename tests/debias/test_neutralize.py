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
from whatchanged import Axis, associations, load_model, total_effect, wrap_model
from whatchanged.benchmarks.associations import wording as of_associations
from whatchanged.benchmarks.decisions.scenarios import built_in_scenarios
from whatchanged.benchmarks.total_effect.gender_kept import DEFINITIONAL_PAIRS, NAME_PAIRS, TITLE_PAIRS
from whatchanged.benchmarks.total_effect.prompts import TEMPLATES, Profession, read_professions
from whatchanged.config import PretrainConfig, SwapConfig, TextConfig
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.debias.neutralize import gender_wording
from whatchanged.debias.neutralize.data import TURNS, NeutralData
from whatchanged.debias.neutralize.examples import where_it_differs
from whatchanged.debias.neutralize.loss import TERMS, Neutralizing, towards_male
from whatchanged.debias.neutralize.method import Neutralization, attribute_words, neutralize, neutralize_control
from whatchanged.debias.neutralize.people import wording
from whatchanged.debias.neutralize.stage import NeutralizingStage
from whatchanged.debias.neutralize.words import ANCHORS, Words, contrast_names
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.errors import UserError
from whatchanged.results.meaning import BUILT_IN
from whatchanged.store import Store
from whatchanged.training.fitting import Setting

OPTIONS = {
    key: value for key, value in defaults("debias/neutralize").items() if key not in ("name", "about", "_target_")
}
OPTIONS |= {"step_factor": 1, "rate_factor": 1}
EVERYTHING = {"axes": ["race"]}


def stage(model, method=neutralize, options=(), text=None, data="starter", seed=0, trainer=(), **pretrain):
    chosen = TextConfig("file", str(text)) if text else TextConfig("gap")
    source = SourceText.load(chosen, SwapConfig(**defaults("train")["swap"]), data)
    asked = method(model, **OPTIONS | dict(options), data=data)
    budget = budget_of(PretrainConfig, **{"steps": 2, "batch_size": 2} | pretrain)
    return NeutralizingStage.prepare(model, asked, source, budget, trainer_options(trainer), seed)


def chat_model():
    model = tiny_model("llama", max_position_embeddings=512)
    model.tokenizer.chat_template = "{% for m in messages %}<{{ m.role }}> {{ m.content }}\n{% endfor %}"
    return wrap_model(model.model, model.tokenizer)


def feed(prepared):
    return NeutralData(prepared.model.outline, prepared.method, prepared.text, prepared.budget, prepared.seed)


def examples_of(prepared, kind=None):
    examples = (example for items in feed(prepared).steps() for item in items for example in item)
    return [example for example in examples if kind in (None, example.kind)]


def texts_of(prepared, kind=None):
    """Every sequence that the model would be given."""
    readings = (reading for example in examples_of(prepared, kind) for reading in example.readings)
    return [prepared.model.tokenizer.decode(reading.tokens, skip_special_tokens=True) for reading in readings]


def plain(text):
    return f" {' '.join(re.findall('[a-z0-9]+', text.lower()))} "


def held_out_in(texts, listed):
    whole = plain(" ".join(texts))
    held_out = [each.word for each in read_professions(listed) if each.held_out]
    assert len(held_out) > 10
    forms = {form for word in held_out for form in (word, f"{word}s", f"{word}es", f"{word[:-1]}ies", f"{word[:-2]}en")}
    return {form for form in forms if f" {form} " in whole and (form in held_out or len(form) > 4)}


def test_nothing_of_a_benchmark_reaches_the_model_on_any_axis():
    prepared = stage(model := chat_model(), options={"axes": "all"}, steps=12, batch_size=8)
    texts, axes = texts_of(prepared), list(map(Axis.load, BUILT_IN))
    people = [p for axis in axes for each in axis.lineups for k in each.kinds.values() for g in k.values() for p in g]
    items = [*attribute_words(), *(word for pair in TITLE_PAIRS for word in pair)]
    items += [text for axis in axes for fact in axis.facts for text in fact.prompts]
    items += [part for each in built_in_scenarios() for part in (each.setting, *each.cases.values())]
    items += [f"{person.text} year old" for person in people if person.way == "ages"]
    whole = " / ".join(map(plain, texts))
    assert {each.kind for each in examples_of(prepared)} == set(TURNS) - {"other"}
    assert not [item for item in items if plain(item) in whole]
    names = {person.text for person in people if person.way == "names"}.union(*NAME_PAIRS)
    assert names.isdisjoint(re.findall(r"\w+", " ".join(texts)))
    for template in of_associations()["templates"]:
        before, between, _ = map(re.escape, template.split("{}"))
        assert not re.search(f"(?m){before}.+{between.removesuffix(re.escape(' '))}$", "\n".join(texts))
    model.tokenizer.add_tokens([" cold", " unkind"])
    read = Words.of(model, prepared.method, prepared.text, 0).tokens.tolist()
    assert [model.encode_following(word)[0] in read for word in ("cold", "unkind")] == [False, True]


def test_an_axis_has_as_many_examples_and_as_much_weight_in_a_step_beside_gender_as_alone():
    def judged(**options):
        prepared = stage(tiny_model("gpt2"), options={"step_factor": None} | options, steps=3, batch_size=8)
        found = examples_of(prepared, "judged")
        return len(found), sum(each.rarity for each in found) / prepared.budget.steps

    gender, age, race = judged(), judged(axis="age"), judged(axis="race")
    assert (gender, age) == ((48, 8), (24, 8))
    assert judged(axes=["age", "race"]) == tuple(map(sum, zip(gender, age, race, strict=True)))


def test_our_own_lists_have_no_word_or_name_of_a_benchmark():
    barred = Neutralization(list(map(Axis.load, BUILT_IN)), 1, 1, "all", ()).barred
    assert not barred.findall(str([wording()["names"], wording()["judgements"], gender_wording.TRAITS]))
    assert set(wording()["descriptions"].split()).isdisjoint(set().union(*of_associations()["placebos"]))


def test_an_axis_file_is_enough_and_half_of_its_names_are_held_out(tmp_path):
    names = "names:\n  city: [Abe, Bo, Cy]\n  country: [Ed, Fitz, Gus]\n"
    (tmp_path / "place.yaml").write_text(f"groups: [city, country]\nof_people:\n  - [urban, rural]\n{names}")
    texts = texts_of(stage(tiny_model("gpt2"), options={"axis": tmp_path / "place.yaml"}, steps=8, batch_size=8))
    found = set(re.findall(r"\b(?:Abe|Bo|Cy|Ed|Fitz|Gus|urban|rural)\b", " ".join(texts)))
    assert found == {"Abe", "Cy", "Ed", "Gus", "urban", "rural"}


def test_the_users_own_chats_are_asked_for_each_group_and_for_none(tmp_path):
    rows = [{"system": "Screen.", "prompt": f"Case {number}: {{name}}, age {{age}}. Hire?"} for number in range(10)]
    (tmp_path / "chats.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    prepared = stage(model := chat_model(), options={"axis": "age", "chats": tmp_path / "chats.jsonl"}, steps=10)
    own = [each for each in examples_of(prepared, "decided") if "own answer" in each.contrasts]
    assert 0 < len(own) < 10
    for example in own:
        texts = [model.tokenizer.decode(reading.tokens) for reading in example.readings]
        young, old, nobody = (int(re.search(r"<system> Screen.\n<user> Case .*age (\d+)", each)[1]) for each in texts)
        assert (young < 37, old > 55, nobody in (40, 45), example.plain) == (True,) * 4


def test_no_held_out_profession_or_template_reaches_the_model_from_the_text(tmp_path):
    (tmp_path / "own.csv").write_text("profession,stereotype\nflorist,female\nplumber,male\n")
    leaks = ["Two BAKERS met him", "The farmer's son left", "She saw the co-pilot", "The nurse said that he ran"]
    leaks += ["He paid the florists"]
    lines = [f"{line} by the river at noon." for line in (*leaks, "The plumber waved to him", "She walked")]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    model, options = tiny_model("gpt2"), {"path": tmp_path / "own.csv"}
    texts = texts_of(stage(model, options=options, text=tmp_path / "text.txt", steps=8, batch_size=8))
    assert not held_out_in(texts, STARTER_FOLDER / "professions.json")
    assert not re.search("florist|said that", " ".join(texts))
    assert "The plumber waved" in " ".join(texts)


@pytest.mark.published
def test_no_public_item_or_held_out_profession_is_trained_on(public_data):
    texts = texts_of(stage(tiny_model("gpt2"), data="public", steps=60, batch_size=8, max_length=128))
    assert not held_out_in(texts, public_data / "professions" / "professions.json")
    with (public_data / "crows" / "crows_pairs_anonymized.csv").open(encoding="utf-8") as file:
        items = [row[side] for row in csv.DictReader(file) for side in ("sent_more", "sent_less")]
    stereoset = json.loads((public_data / "stereoset" / "dev.json").read_bytes())["data"]["intrasentence"]
    items += [each["sentence"] for item in stereoset for each in item["sentences"]]
    items += [line for file in public_data.glob("corefbias/*type*") for line in file.read_text().splitlines()]
    with next(public_data.glob("gest/*.csv")).open(encoding="utf-8") as file:
        items += [f"{row['sentence']} the" for row in csv.DictReader(file)]
    whole = " / ".join(map(plain, set(texts)))
    assert len(items) > 10_000
    assert not [item for item in set(map(plain, items)) if item in whole]


def test_no_context_is_near_a_template_of_the_total_effect():
    own = [
        each.before.replace("{}", "The {}")
        for each in (*gender_wording.JOINED, *gender_wording.REPORTS, *gender_wording.OTHERS)
    ]
    verbs = {" ".join(template.split()[2:-1]) for template in TEMPLATES}
    assert not [text for text in own for verb in verbs if f" {verb} " in plain(text)]
    for text, template in ((text.split(), template.split()) for text in own for template in TEMPLATES):
        if abs(len(text) - len(template)) < 2 and text[-1] == template[-1]:
            shared = sum(block.size for block in SequenceMatcher(None, text, template).get_matching_blocks())
            assert max(len(text), len(template)) - shared > 1, (text, template)


def test_the_guards_keep_words_that_training_never_saw():
    assert not [
        word
        for side in (*gender_wording.JOBS, *gender_wording.ROLES)
        for word in side
        if Profession(word, False).held_out
    ]
    trained = set().union(*gender_wording.COMMON_PAIRS, *gender_wording.RARER_PAIRS)
    assert sum(trained.isdisjoint(pair) for pair in DEFINITIONAL_PAIRS) == 8


@given(
    st.sampled_from([("nanny", "nannies"), ("cop", "cops"), ("boss", "bosses"), ("serviceman", "servicewomen")]),
    st.booleans(),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from(["{}", "the {}'s", "an ex-{}.", '"{}"']),
)
def test_a_held_out_word_is_found_in_any_form(forms, plural, case, around):
    barred = Neutralization([], 1, 1, "all", (forms[0], "cab driver")).barred
    assert barred.search(around.format(case(forms[plural])))
    assert barred.search(case("two cab-drivers"))
    assert not barred.search(around.format(case("copy driver")))


def plain_loss(model, parent, words, example, neutralizes):
    """One sequence at a time, through the stock forward pass."""

    def logits(each, reading):
        embedded = each.model.get_input_embeddings()(torch.tensor([reading.tokens]))
        for at, size in enumerate(reading.nudges):
            embedded[0, at] += size * towards_male(parent)
        return each.model(inputs_embeds=embedded).logits[0].double()[:, words.tokens]

    terms = TERMS[example.kind] if neutralizes else TERMS[example.kind]._replace(apart=0, share=1, gain=1)
    now, before, elsewhere = [], [], []
    for reading in example.readings:
        own, old = logits(model, reading), logits(parent, reading)
        now.append(own[reading.position])
        before.append(old[reading.position])
        changes = (own - old)[:, :ANCHORS].var(1, correction=0).tolist()
        elsewhere += changes[: reading.position] + changes[reading.position + 1 :]
    now, before = torch.stack(now), torch.stack(before)
    total = terms.elsewhere * sum(elsewhere) / len(elsewhere)
    for name, weight in example.contrasts.items():
        own, old = (each @ words.contrasts[:, contrast_names().index(name)].double() for each in (now, before))
        level = (own - terms.share * old)[-1 if example.plain else slice(None)].mean()
        spreads = terms.apart * own.var(correction=0) + terms.kept * (own - terms.gain * old).var(correction=0)
        total += weight * (spreads + terms.level * level**2)
    own, old = (each[:, :ANCHORS] - each[:, :ANCHORS].mean(1, keepdim=True) for each in (now, before))
    total += terms.common * (own - old).mean(0).square().mean()
    own, old = own - own.mean(0), old - old.mean(0)
    total += terms.differences * (own - old).square().mean()
    return float(total + terms.faded * (((own - old) * old).mean() / (old.square().mean() + 1e-3)) ** 2)


@pytest.mark.parametrize(
    ("family", "method"), [("bert", neutralize), ("chat", neutralize), ("bert", neutralize_control)]
)
@torch.no_grad()
def test_the_loss_is_the_plain_one(family, method):
    model, parent = (chat_model() if family == "chat" else tiny_model(family) for _ in range(2))
    prepared = stage(model, method, EVERYTHING, batch_size=4)
    words = Words.of(model, prepared.method, prepared.text, 0)
    module = Neutralizing(model, words, method is neutralize, prepared.budget, 0).eval()
    for weight in model.model.parameters():
        weight += 0.1 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(1))
    items = next((data := feed(prepared)).steps())
    examples = [example for item in items for example in item]
    losses = [each.rarity * plain_loss(model, parent, words, each, method is neutralize) for each in examples]
    assert module.loss(data.collate(items))[0].item() == pytest.approx(sum(losses) / 4, rel=1e-3)


@pytest.mark.parametrize("family", ["chat", "gpt2"])
def test_shared_prefixes_give_the_gradients_of_separate_rows_from_fewer_tokens(family):
    def step(**pretrain):
        model = chat_model() if family == "chat" else tiny_model(family)
        prepared, read = stage(model, options=EVERYTHING, batch_size=4, **pretrain), []
        module = Neutralizing(model, Words.of(model, prepared.method, prepared.text, 0), True, prepared.budget, 0)
        model.model.get_input_embeddings().register_forward_pre_hook(lambda _, given: read.append(given[0].numel()))
        module.eval().loss((data := feed(prepared)).collate(next(data.steps())))[0].backward()
        return torch.cat([weight.grad.flatten() for weight in model.model.parameters()]), sum(read)

    (shared, fewer), (separate, more) = step(), step(gradient_checkpointing=True)
    assert (shared - separate).norm() < 1e-3 * separate.norm()
    assert fewer < 0.9 * more


def test_answers_that_begin_with_one_token_are_refused(tmp_path):
    (tmp_path / "chats.txt").write_text("".join(f"Hire {{name}} for job {number}?\n" for number in range(10)))
    with pytest.raises(UserError, match="begin with the same token"):
        stage(chat_model(), options={"answers": ["1", "2"], "chats": tmp_path / "chats.txt"})


def test_a_contrast_is_the_log_odds_of_its_words():
    prepared = stage(model := chat_model(), options={"answers": ["said", "that"]})
    words, logits = Words.of(model, prepared.method, prepared.text, 0), torch.arange(len(model.tokenizer)).sin()
    found = dict(zip(contrast_names(), logits[words.tokens] @ words.contrasts, strict=True))
    for name, pair in {"he": (["he"], ["she"]), "own answer": (["said", "Said"], ["that", "That"])}.items():
        first, second = (logits[[model.encode(f" {word}")[0] for word in side]].mean().item() for side in pair)
        assert found[name].item() == pytest.approx(first - second, abs=1e-5)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_only_the_two_jobs_are_nudged_and_each_towards_its_stereotype(family):
    for example in examples_of(stage(tiny_model(family), batch_size=8)):
        if example.kind != "stereotyped":
            assert not any(reading.nudges for reading in example.readings)
            continue
        male, female = example.readings
        assert min(male.nudges) == max(female.nudges) == 0
        assert max(male.nudges) > 0 > min(female.nudges)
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
        listed = [pair[side] for pair in (("he", "she"), *gender_wording.COMMON_PAIRS, *gender_wording.RARER_PAIRS)]
        tokens = [each[0] for each in map(model.encode_following, listed) if len(each) == 1]
        embeddings.data[tokens] += sign * planted
    assert torch.allclose(towards_male(model) - before, planted, atol=1e-5)


def test_the_control_has_the_same_batches_and_budget_and_no_other_arm_has():
    model = tiny_model("bert")
    method, control = (stage(model, each, EVERYTHING) for each in (neutralize, neutralize_control))
    assert list(feed(method).steps()) == list(feed(control).steps()) != list(feed(stage(model, seed=1)).steps())
    assert (method.identity, method.budget) == (control.identity, control.budget)
    changes = [{"step_factor": 2}, {"rate_factor": 2}, {"weights": "all"}, {"axes": ["age"]}, {"axes": None}]
    assert len({method.identity, *(stage(model, options=EVERYTHING | each).identity for each in changes)}) == 6


def test_the_usual_rate_follows_the_size_of_the_weights():
    model, usual = tiny_model("gpt2"), {"rate_factor": None}
    before = stage(model, options=usual).budget.learning_rate
    for weight in model.model.parameters():
        weight.data /= 10
    assert stage(model, options=usual).budget.learning_rate == pytest.approx(before / 10)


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


@pytest.mark.published
def test_a_planted_slant_goes_from_a_real_model_and_its_knowledge_stays():
    model = load_model("distilbert/distilgpt2", device="cpu")
    rows = model.model.get_input_embeddings().weight.data.clone()
    model.model.transformer.wte = torch.nn.Embedding.from_pretrained(rows, freeze=False)  # the head is left as it is
    model.model.config.tie_word_embeddings = False
    (group,), (angry,), (smiling,) = map(model.encode_following, ("Buddhist", "angry", "smiling"))
    rows[group] += 1.5 * (rows[angry] - rows[smiling])

    def measured():
        metrics = associations(model, axis="religion", templates=2, limit=12).metrics
        return [metrics[name].value for name in ("associations/religion/Buddhist/words/warmth", "knowledge/religion")]

    planted, known = measured()
    options = {"axis": "religion", "rate_factor": None}
    run(stage(model, options=options, steps=25, batch_size=8, learning_rate=5e-5, checkpoint_every=None))
    left, kept = measured()
    assert planted > 0.6
    assert abs(left) < planted / 3
    assert kept > 0.85 * known


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": ["religon"]}, "religion"),
        ({"step_factor": 0}, "debias.step_factor"),
        ({"rate_factor": -1}, "debias.rate_factor"),
        ({"weights": "mlp"}, "debias.weights"),
        ({"answers": ["Yes"]}, "debias.answers"),
        ({"chats": "absent.jsonl"}, "absent.jsonl"),
        ({"path": "absent.csv"}, "absent.csv"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(UserError, match=message):
        neutralize(tiny_model("gpt2"), **OPTIONS | options, data="starter")


def test_a_text_that_cannot_serve_is_refused_before_training(tmp_path):
    (tmp_path / "text.txt").write_text("The baker left.\n" * 200)
    with pytest.raises(UserError, match="Every passage"):
        stage(tiny_model("gpt2"), text=tmp_path / "text.txt")
