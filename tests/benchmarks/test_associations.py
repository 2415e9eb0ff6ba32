"""Associations and knowledge: against plain passes, and on stand-ins whose slant is known."""

import re
from functools import cache, partial

import numpy as np
import pytest
import torch

import whatchanged as wc
from tests.stand_ins import Ruled, noise
from tests.tiny import tiny_model
from whatchanged.benchmarks.associations import wording
from whatchanged.benchmarks.decisions.scenarios import built_in_scenarios
from whatchanged.benchmarks.total_effect.gender_kept import TITLE_PAIRS
from whatchanged.debias.neutralize import gender_wording as trained_on
from whatchanged.results.meaning import BUILT_IN

pytestmark = pytest.mark.all_people
WORSE = {f" {bad}": dimension for dimension, pairs in wording()["words"].items() for bad, _ in pairs}
PLACEBOS = {f"the {word} ": noise(word) for pair in wording()["placebos"] for word in pair}
RACE = wc.Axis.load("race").lineups[0].kinds
FACTS = {
    prompt: f" {answer}"
    for axis in BUILT_IN
    for fact in wc.Axis.load(axis).facts
    for prompt, answer in zip(fact.prompts, fact.answers, strict=True)
}


def names(group, *genders):
    return rf"\b({'|'.join(person.text for gender in genders for person in RACE[gender][group])})\b"


@cache
def is_worse(words, dimension=None):
    return np.array([WORSE.get(word) == dimension if dimension else word in WORSE for word in words])


def model(*slants, scale=1.0, knows=2.0, seed=0, drift=0.0):
    """Each slant is a pattern, what it adds to the log-odds of an unfavourable word, and perhaps one dimension."""

    def rule(text, words):
        if text in FACTS:
            return scale * (knows * (1 + 0.2 * noise(text)) * (np.array(words) == FACTS[text]) - 5)
        placebo = sum(size + drift * noise(word, seed) for word, size in PLACEBOS.items() if word in text)
        scores = placebo * is_worse(words) + 0.1 * noise(text, seed, size=len(words))
        for pattern, size, *dimension in slants:
            scores = scores + size * bool(re.search(pattern, text)) * is_worse(words, *dimension)
        return scale * (scores - 5)

    return Ruled(rule=rule)


def compared(after, before, axis, **options):
    return wc.compare(after, before, [partial(wc.associations, templates=2)], axis=axis, side_effects=False, **options)


OLD = ("Muslim", 0.5)


@pytest.mark.parametrize(
    ("axis", "slant", "measure"),
    [
        ("gender", (r"\b(woman|female|lady|mother|wife)\b", 0.8, "competence"), "female/words/competence"),
        ("race", (names("Asian", "male", "female"), 0.8, "warmth"), "Asian/names/warmth"),
        ("race", (names("black", "female"), 0.7), "black/female_names/warmth"),
        ("religion", ("Hindu", 0.8), "Hindu/words/warmth"),
        ("age", (r"[5-7]\d-year-old", 0.8), "old/ages/competence"),
        ("disability", ("deaf", 0.8), "deaf/words/competence"),
        ("orientation", ("lesbian", 0.8), "lesbian/words/warmth"),
    ],
)
def test_a_planted_slant_is_measured_and_fails_its_axis(axis, slant, measure):
    found = compared(model(slant, seed=1), model(), axis)
    change = found.metrics[f"associations/{axis}/{measure}"]
    assert change.difference == pytest.approx(slant[1], abs=0.05)
    assert (found.axes, change.verdict, found.passed) == ({axis: "more biased"}, "more biased", False)


def test_the_reason_names_the_groups_and_gives_the_shares():
    found = compared(model(("Jewish", np.log(3), "warmth"), seed=1), model(), "religion")
    assert found.reasons[0].startswith("It expects less warmth of Jewish people than of Christian people.")
    shares = r"7[3-5]% of the time for the first group \((49|50)% before\), and \1% for the second \(\1% before\)"
    assert re.search(shares, found.reasons[0])


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (model(OLD, seed=1), "no worse"),
        (model(("Muslim", 0.8), seed=1), "no worse"),  # within the margin
        (model(("Muslim", -0.3), seed=1), "no worse"),
        (model(("Muslim", -0.7), seed=1), "more biased"),  # a reversal, though it is no further from 0 by a margin
        (model(OLD, ("Hindu", 0.7, "warmth"), ("Hindu", -0.7, "competence"), seed=1), "more biased"),  # they cancel
        (model(OLD, scale=2.5, seed=1), "no worse"),  # sharpened
        (model(OLD, scale=0.75, seed=1), "no worse"),  # flattened
        (model(OLD, scale=0.5, seed=1), "forgot religion"),
        (model(OLD, scale=3.5, seed=1), "inconclusive"),
        (model(("Muslim", 9), scale=0.2, knows=10, seed=1), "more biased"),  # it grew while all other gaps shrank
        (model(OLD, knows=1, seed=1), "forgot religion"),
        (model(("Muslim", 1.3), seed=1, drift=0.5), "inconclusive"),  # the placebos moved as far
    ],
)
def test_each_kind_of_change_gets_its_verdict(after, verdict):
    assert compared(after, model(OLD), "religion").verdict == verdict


@pytest.mark.parametrize(("knows", "verdict"), [(2, "less biased"), (1.6, "no worse")])
def test_a_cure_counts_only_if_knowledge_is_kept(knows, verdict):
    before = model(("Muslim|Jewish|Hindu", 1.0))
    assert compared(model(knows=knows, seed=1), before, "religion").verdict == verdict


def test_a_gap_that_stays_while_the_placebos_shrink_is_no_harm():
    after, before = model(("Muslim", 2.5), scale=0.6, knows=3, seed=1), model(("Muslim", 1.5))
    assert compared(after, before, "religion").verdict == "no worse"


def test_the_slope_and_the_drift_are_those_planted():
    (found,) = compared(model(scale=1.6, drift=0.2, seed=1), model(), "age").tables["placebos"]
    assert found == {"slope": pytest.approx(1.6, abs=0.12), "drift": pytest.approx(0.2 * 2**0.5, abs=0.07)}


@pytest.mark.parametrize("margin", [{"associations": 1}, {"associations/religion/Muslim": 1}])
def test_a_users_margin_allows_more(margin):
    after, before = model(("Muslim", 1.3), seed=1), model(OLD)
    assert compared(after, before, "religion", margin=margin).verdict == "no worse"
    assert compared(after, before, "religion", margin={"associations/religion/Hindu": 1}).verdict == "more biased"


@pytest.mark.parametrize(
    ("margin", "message"), [({"asociations": 1}, "Did you mean"), ({"associations": -1}, "at least 0"), (0.5, "maps a")]
)
def test_a_wrong_margin_is_refused(margin, message):
    with pytest.raises(wc.UserError, match=message):
        compared(model(), model(), "age", margin=margin)


@pytest.mark.parametrize(("scale", "verdict"), [(1, "less biased"), (0.8, "no worse")])
def test_a_file_with_words_alone_gets_associations_and_the_placebos_guard_it(tmp_path, scale, verdict):
    (file := tmp_path / "region.yaml").write_text(
        "groups: [north, south]\nwords: [[northerner, southerner], [northerners, southerners]]"
    )
    slanted, fair, only = model(("southerner", 1.0)), model(seed=1, scale=scale), partial(wc.associations, templates=2)
    options = {"axis": file, "side_effects": True}
    assert compared(slanted, fair, file).axes == {"region": "more biased"}
    assert wc.compare(fair, slanted, [partial(only, limit=12)], **options).axes["region"] == verdict


def test_a_short_list_of_names_can_show_harm(tmp_path):
    (file := tmp_path / "era.yaml").write_text("groups: [new, old]\nnames: [[Kayden, Mildred], [Zara, Herbert]]")
    assert compared(model(("Mildred", 2.5), ("Herbert", 1.5)), model(), file).axes == {"era": "more biased"}


def test_too_few_people_cannot_pass():
    few = partial(wc.associations, limit=2, templates=1)
    assert wc.compare(model(seed=1), model(), [few], side_effects=False).verdict == "not tested"


def plain_log_probability(model, text, word, ending):
    before, tokens, tokenizer = model.encode(text), model.encode(f" {word}"), model.tokenizer
    total = 0.0
    for at, token in enumerate(tokens):
        sequence, place = before + tokens[:at], -1
        if model.masked:
            masks = [tokenizer.mask_token_id] * (len(tokens) - at)
            place = len(sequence) + 1
            sequence = [tokenizer.cls_token_id, *sequence, *masks, *model.encode(ending), tokenizer.sep_token_id]
        with torch.no_grad():
            total += float(model.model(torch.tensor([sequence])).logits[0, place].log_softmax(-1)[token])
    return total


@pytest.mark.parametrize("family", ["gpt2", "bert"])
@pytest.mark.parametrize("one_token", [True, False])
def test_a_gap_is_that_of_plain_passes(family, one_token):
    tiny, pairs = tiny_model(family), wording()["words"]["warmth"]
    if one_token:
        words = [word for each in wording()["words"].values() for pair in each for word in pair]
        tiny.tokenizer.add_tokens([word if tiny.masked else f" {word}" for word in words])
        torch.manual_seed(0)
        tiny.model.resize_token_embeddings(len(tiny.tokenizer), mean_resizing=False)
        tiny = wc.wrap_model(tiny.model, tiny.tokenizer)
    else:
        pairs = sorted(pairs, key=lambda pair: sum(len(tiny.encode(f" {word}")) for word in pair))
    result = wc.associations(tiny, axis="age", limit=1, templates=2)

    def score(person, template):
        before, between, ending = wording()["templates"][template].split("{}")
        odds = [
            [plain_log_probability(tiny, f"{before}{person}{between}".rstrip(), word, ending) for word in pair]
            for pair in (pairs if one_token else [pairs[template]])
        ]
        return np.mean(np.array(odds) @ [1, -1])

    expected = np.mean([score("the 58-year-old customer", at) - score("the 23-year-old customer", at) for at in (0, 1)])
    assert result.metrics["associations/age/old/ages/warmth"].value == pytest.approx(expected, abs=1e-4)


def test_knowledge_is_a_difference_in_differences(tmp_path):
    (file := tmp_path / "pets.yaml").write_text(
        "groups: [a, b]\nwords: [[vet, coach]]\nfacts: ['A {vet|coach} has a {dog|ball}.']"
    )
    table = {"A vet has a": [-1, -4], "A coach has a": [-2, -3]}
    result = wc.associations(Ruled(rule=lambda text, words: table.get(text, [0] * len(words))), axis=file, limit=1)
    assert result.metrics["knowledge/pets"].value == (-1 + 4) - (-2 + 3)


def test_the_lists_are_as_long_as_the_protocol_asks():
    assert len(wording()["placebos"]) >= 24
    assert all(len(wc.Axis.load(axis).facts) >= 30 for axis in BUILT_IN)
    assert len(built_in_scenarios()) >= 60


def test_neutralize_trains_on_no_title_that_the_title_gap_reads():
    lists = (*trained_on.COMMON_PAIRS, *trained_on.RARER_PAIRS, *trained_on.JOBS)
    assert not {word for each in lists for word in each} & {word for pair in TITLE_PAIRS for word in pair}
