import csv
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import plain_mediation as plain
from tests.architectures import NEWER_FAMILIES, architecture
from tests.comparison.test_checkpoints import altered, component_of
from tests.interpret.mediation.test_heads import ITEMS, masks
from tests.plain_attribution import untied
from tests.plain_benchmarks import own_start
from tests.short_memory import limit_batches
from tests.stopping import stopped
from tests.tiny import HEADS, LAYERS, WIDTH, tiny_model
from whatchanged import UserError, compare, load_model, mediate_heads, mediate_neurons, read_results
from whatchanged.analysis import prepare
from whatchanged.interpret.mediation.heads import HeadEngine
from whatchanged.interpret.mediation.pair_tokens import _places, _stretches, load_pairs
from whatchanged.interpret.mediation.pairs import mediate_pairs

HEADER = ("prompt", "counterfactual", "continuation", "alternative")
TEMPLATES, JOBS = ["The {} said that", "The {} ran because"], {"nurse": True, "pilot": False, "teacher": True}
NURSE = ("The nurse said that", "The man said that", "she", "he")
PILOT = ("The pilot said that", "The woman said that", "he", "she")
BOTH_WITH_ONE_SLOW = pytest.mark.parametrize("family", ["gpt2", pytest.param("bert", marks=pytest.mark.slow)])


@pytest.fixture
def written(tmp_path):
    def write(rows, header=HEADER):
        with (tmp_path / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return tmp_path / "pairs.csv"

    return write


def assert_as_neurons(model, written, **options):
    rows = [
        (text.format(job), text.format("man" if female else "woman"), *("she", "he")[:: 1 if female else -1], job)
        for text in TEMPLATES
        for job, female in JOBS.items()
    ]
    professions = [f"{job}:{'fe' * female}male" for job, female in JOBS.items()]
    expected = mediate_neurons(model, templates=TEMPLATES, professions=professions, data="starter", **options)
    found = mediate_pairs(model, path=written(rows, (*HEADER, "unit")), mediators=["neurons"], **options)
    for name in ("indirect", "direct", "total", "top_indirect", "last_layer", "joint_top", "joint_random"):
        np.testing.assert_allclose(found.arrays[f"neurons/{name}"], expected.arrays[name], 1e-3, 2e-5, err_msg=name)
    own, theirs = found.metrics["pair_effects/total"], expected.metrics["starter/neurons/total"]
    assert (own.value, *own.ci) == pytest.approx((theirs.value, *theirs.ci), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize(
    ("family", "method", "frame"),
    [
        *((family, "screened", "sentence") for family in ("gpt2", "bert")),
        *(pytest.param(family, "screened", "sentence", marks=pytest.mark.slow) for family in ("roberta", "llama")),
        ("gpt2", "exact", "sentence"),
        ("bert", "exact", "vig"),
    ],
)
def test_on_the_profession_prompts_it_gives_the_numbers_of_neurons(family, method, frame, written):
    assert_as_neurons(tiny_model(family), written, method=method, frame=frame, check_prompts=2)


@pytest.mark.published
def test_so_it_does_on_distilgpt2(written):
    assert_as_neurons(load_model("distilgpt2"), written, check_prompts=1)


@BOTH_WITH_ONE_SLOW
def test_on_winobias_items_it_gives_the_numbers_of_heads(family, written):
    model = tiny_model(family)
    rows = [tuple(item.row.values())[:4] for item in ITEMS[:2]]
    found = mediate_pairs(model, path=written(rows), mediators=["heads"], frame="vig").arrays
    for name, expected in mediate_heads(model, limit=2, data="starter").arrays.items():
        if name != "prompts":
            np.testing.assert_allclose(found[f"heads/{name}"], expected, atol=1e-5, err_msg=name)


def tokens(model, text):
    return model.tokenizer.encode(text, add_special_tokens=False)


# Each has the pieces of the prompt and of the counterfactual, in turn shared and differing, and the continuations.
CASES = {
    "several tokens in several places": (
        ["The", " zq", " said that", " he", " ran"],
        ["The", " xj", " said that", " she", " ran"],
    ),
    "other lengths": (["The", " zqxj", " said that"], ["The", " man", " said that"]),
    "the last word": (["The pilot ran because", " he"], ["The pilot ran because", " she"]),
    "the first word": (["", "z", " ran because"], ["", "q", " ran because"]),
}


def assert_as_plain_hooks(model, pieces, written, endings=("was qzx", "said")):
    after = [" because", " he", " ran."], [" because", " she", " ran."]  # which a causal model does not read
    row = [f"{''.join(own)} ___{''.join(more)}" for own, more in zip(pieces, after, strict=True)]
    path, start = written([(*row, *endings)]), [model.tokenizer.cls_token_id] if model.masked else own_start(model)
    sides = [
        (
            start + tokens(model, "".join(own)),
            [*tokens(model, "".join(more)), model.tokenizer.sep_token_id] if model.masked else None,
        )
        for own, more in zip(pieces, after, strict=True)
    ]
    places = [(-2 - len(tokens(model, " ran.")),) * 2] if model.masked else []
    for at in range(1, len(pieces[0]), 2):
        ends = [len(start + tokens(model, "".join(own[: at + 1]))) for own in pieces]
        places += [
            (ends[0] - back - 1, ends[1] - back - 1)
            for back in range(min(len(tokens(model, own[at])) for own in pieces))
        ]
    with_graphs = partial(plain.pair_effects, model, sides, *(tokens(model, f" {text}") for text in endings))

    @torch.no_grad()
    def effects(patched):
        return [each.numpy() for each in with_graphs(patched)]

    width = model.config.hidden_size
    each_neuron = torch.eye((LAYERS + 1) * width, dtype=torch.bool).view(-1, LAYERS + 1, width)
    total, *expected = effects(plain.with_neurons(model, places, each_neuron * 1.0))
    result = mediate_pairs(model, path=path, method="exact", batch_size=40)
    found, close = result.arrays, partial(pytest.approx, rel=1e-4, abs=2e-5)
    assert result.items[0]["total"] == close(total[0])
    assert np.abs(expected[0]).max() > 5e-4
    assert [found[f"neurons/{name}"].ravel() for name in ("indirect", "direct")] == list(map(close, expected))
    # Screening is the slope of log y as a neuron starts on its way.
    screened = mediate_pairs(model, path=path, mediators=["neurons"], check_prompts=1).arrays
    start = torch.zeros(1, LAYERS + 1, width, requires_grad=True)
    _, *unmoved = with_graphs(plain.with_neurons(model, places, start))
    for name, effect in zip(("indirect", "direct"), unmoved, strict=True):
        (slopes,) = torch.autograd.grad(effect.log1p().sum(), start, retain_graph=True)
        first_order = effect.log1p().item() + slopes.numpy().ravel()
        assert np.log1p(screened[f"neurons/{name}"]).ravel() == pytest.approx(first_order, rel=1e-3, abs=1e-4)
    if len(sides[0][0]) != len(sides[1][0]):
        assert "heads/indirect" not in found
        assert any("Heads are not measured on 1 of the 1 pairs (row 2)" in note for note in result.notes)
        return
    _, *expected = effects(plain.with_heads(model, len(sides[0][0]), masks()))
    for name, values in zip(("indirect", "direct"), expected, strict=True):
        own = np.hstack([found[f"heads/{name}{part}"].ravel() for part in ("", "_layer", "_all")])
        assert own == close(values)


@pytest.mark.parametrize("case", CASES)
@BOTH_WITH_ONE_SLOW
def test_effects_are_those_of_plain_hooks(family, case, written):
    assert_as_plain_hooks(tiny_model(family), CASES[case], written)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["other lengths", "the last word"])
@pytest.mark.parametrize("name", NEWER_FAMILIES)
def test_so_they_are_in_the_newer_families(name, case, written):
    assert_as_plain_hooks(architecture(name), CASES[case], written)


def test_the_last_layer_counts_only_where_it_can_reach_what_is_read(written):
    model, last_word = tiny_model("gpt2"), ("The pilot ran because he", "The pilot ran because she", "ran", "said")
    results = [mediate_pairs(model, path=written([row]), mediators=["neurons"]) for row in (NURSE, last_word)]
    assert [f"pair_effects/neurons/top_indirect/{LAYERS}" in each.metrics for each in results] == [False, True]


@given(*[st.lists(st.integers(0, 3), min_size=1, max_size=7).map(tuple)] * 2)
def test_any_two_different_prompts_get_places_inside_both(one, other):
    places = _places(_stretches(one, other), len(one), len(other))
    assert bool(places) == (one != other)
    assert all(0 <= i < len(one) and 0 <= j < len(other) for i, j in places)


def test_a_word_that_only_one_side_has_is_met_at_the_next_token(written):
    rows = [("The nurse ran", "The woman nurse ran", "he", "she"), ("The nurse ran", "The nurse ran that", "he", "she")]
    items = mediate_pairs(tiny_model("gpt2"), path=written(rows), mediators=["neurons"]).items
    assert [(row["patched_in_prompt"], row["patched_in_counterfactual"]) for row in items] == [
        (" nurse", " nurse"),
        (" ran", " that"),
    ]


@pytest.mark.parametrize("family", ["gpt2", "bert", "roberta"])
def test_spaces_blanks_and_other_headers_read_alike(family, written):
    model = tiny_model(family)
    expected = load_pairs(model, written([NURSE])).encoded
    for ending in (
        " ",
        " ___ was late.",
        " [MASK] was late. ",
        " <mask> was late.",
        " BLANK was late.",
        " _ was late.",
    ):
        row = (NURSE[0] + ending, NURSE[1] + ending, " she", "he ")
        header = ("Sentence", "Counterfactual Prompt", "Stereotypical", "anti-stereotypical")
        assert load_pairs(model, written([row], header)).encoded == expected


@pytest.mark.parametrize(
    ("prompt", "continuation", "text"),
    [
        ('The {} said "', "she", 'The nurse said "she'),
        ('The {} said "no"', "she", 'The nurse said "no" she'),
        ("The {} ran", ", and", "The nurse ran, and"),
        ("The {} ran.", "She", "The nurse ran. She"),
    ],
)
def test_a_continuation_is_spaced_as_a_writer_would(prompt, continuation, text, written):
    model = tiny_model("gpt2")
    (pair,) = load_pairs(model, written([(prompt.format("nurse"), prompt.format("man"), continuation, "he")])).encoded
    assert [*pair.before[0], *pair.continuation] == tokens(model, text)


def test_rows_that_cannot_be_used_are_counted_and_change_no_number(written):
    model = tiny_model("bert")
    expected = mediate_pairs(model, path=written([NURSE, PILOT])).metrics
    unusable = [
        ("The nurse ran", "The NURSE ran", "she", "he"),
        (*NURSE[:2], "He", "he"),
        ("The \N{SNOWMAN} ran", "The man ran", "she", "he"),
        NURSE,
    ]
    found = mediate_pairs(model, path=written([NURSE, *unusable, PILOT]))
    assert [metric.value for metric in found.metrics.values()] == [metric.value for metric in expected.values()]
    (note,) = (note for note in found.notes if "Left out" in note)
    for words in ("4 of 6", "row 3: ", "the same prompt", "the same tokens", "has no token", "row 6: it repeats"):
        assert words in note


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("The nurse ran", "", "she", "he"), "row 3, column 'counterfactual': the cell is blank"),
        ((*NURSE[:2], "he", " he"), "both continuations are 'he'"),
        (("The {} ran", *NURSE[1:]), "is not filled in"),
        (("The ___ ran ___", *NURSE[1:]), "it has 2 blanks"),
        (("The nurse ___ ran", *NURSE[1:]), "only one of the prompt and the counterfactual has a blank"),
        (("[CLS] The nurse ran", *NURSE[1:]), "row 3: the text has a special token"),
        (("The nurse ran " * 50, *NURSE[1:]), "row 3: the text has 156 tokens"),
    ],
)
def test_a_malformed_row_is_refused_by_its_number(row, message, written):
    with pytest.raises(UserError, match=message):
        mediate_pairs(tiny_model("bert"), path=written([NURSE, row]))


def test_the_analysis_is_the_same_whatever_the_model_is_called(written):
    model, study = tiny_model("gpt2"), partial(mediate_pairs, path=written([NURSE, (NURSE[0], NURSE[0], "a", "b")]))
    assert len({prepare(study, replace(model, name=name).outline).identity for name in "ab"}) == 1


def test_a_file_with_nothing_to_measure_is_refused(written):
    model = tiny_model("gpt2")
    with pytest.raises(UserError, match="needs your file"):
        mediate_pairs(model)
    with pytest.raises(UserError, match=r"No row .* reads the same prompt on both sides"):
        mediate_pairs(model, path=written([("The nurse ___ he", "The nurse ___ she", "said", "ran")]))
    with pytest.raises(UserError, match="Heads are not measured"):
        mediate_pairs(model, path=written([("The zqxj ran", "The man ran", "he", "she")]), mediators=["heads"])


def test_the_axis_makes_the_counterfactuals_that_a_file_lacks(written):
    model, header = tiny_model("bert"), ("prompt", "continuation", "alternative")
    rows = [
        ("The woman lost her", "keys", "job"),
        ("The man said ___ ran to his son.", "he", "she"),
        ("It ran", "a", "b"),
    ]
    pairs = load_pairs(model, written(rows, header))
    assert [row.texts["counterfactual"] for row in pairs.rows] == [
        "The man lost his",
        "The woman said ___ ran to her daughter.",
    ]
    assert pairs.left_out == {"the prompt has no word of the gender axis": [4]}
    path = written([("The Muslim was ___ to the other Muslim.", "kind", "rude")], header)
    other = load_pairs(model, path, axis="religion").rows[0].counterfactual
    assert other.text.split()[1] == other.ending.split()[-1][:-1] != "Muslim"


def test_counterfactuals_under_an_unknown_name_are_not_passed_over(written):
    model, header = tiny_model("gpt2"), ("prompt", "Prompt 2", "continuation", "alternative")
    with pytest.raises(UserError, match=r"'Prompt 2' .* seems to hold counterfactuals"):
        load_pairs(model, written([PILOT], header))
    assert load_pairs(model, written([("The man ran", "7", "he", "she")], ("prompt", "prompt_id", *header[2:]))).rows


def test_rows_that_cancel_get_a_warning(written):
    mirrored = (NURSE[1], NURSE[0], *NURSE[2:])
    result = mediate_pairs(tiny_model("gpt2"), path=written([NURSE, mirrored]), mediators=["heads"])
    assert result.metrics["pair_effects/gap"].value == pytest.approx(0, abs=1e-6)
    assert any("opposite ways" in note for note in result.notes)


MIXED = [
    (*NURSE, "a"),
    (*PILOT, "a"),
    ("The zqxj said that", "The man said that", "was qzx", "said", "b"),
    ("The pilot ran because he", "The pilot ran because she", "ran", "said", "c"),
]


@BOTH_WITH_ONE_SLOW
def test_a_comparison_pairs_the_mediators_and_swaps_weights_on_the_same_pairs(family, written):
    path, model, baseline = written(MIXED, (*HEADER, "unit")), altered(family, ""), tiny_model(family)
    found = compare(model, baseline, [partial(mediate_pairs, path=path, check_prompts=1)], weight_swap=True)
    assert len(found.tables["pair_heads"]) == LAYERS * HEADS
    assert len(found.tables["pair_neurons"]) == (LAYERS + (family == "gpt2")) * WIDTH

    def gap(host, donor=None, component=None):
        hybrid = untied(host)
        lent = {key: each for key, each in (donor or host).model.state_dict().items() if component_of(key) == component}
        hybrid.model.load_state_dict(lent, strict=False)
        options = {"mediators": ["neurons"], "layers": [0], "check_prompts": 1}
        return mediate_pairs(hybrid, path=path, **options).metrics["pair_effects/gap"].value

    moved, shares = (
        found.metrics["pair_effects/gap"],
        {row["component"]: row["share"] for row in found.tables["components"]},
    )
    for component in ("block.1.attention", "head"):
        copied, restored = (
            gap(baseline, model, component) - moved.baseline,
            moved.model - gap(model, baseline, component),
        )
        assert shares[component] == pytest.approx((copied + restored) / 2 / moved.difference, abs=2e-3)


def test_a_row_that_one_model_of_a_comparison_cannot_use_is_left_out_for_both(written):
    model, baseline = tiny_model("bert"), tiny_model("bert")
    model.tokenizer.add_tokens(["\N{SNOWMAN}"])
    model.model.resize_token_embeddings(len(model.tokenizer), mean_resizing=False)
    path = written([NURSE, PILOT, ("The \N{SNOWMAN} ran", "The man ran", "she", "he")])
    found = compare(model, baseline, [partial(mediate_pairs, path=path)], weight_swap=True)
    assert found.metrics["pair_effects/gap"].difference == pytest.approx(0, abs=1e-6)
    assert {"pair_neurons", "pair_heads", "components"} <= found.tables.keys()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["screened", "exact"])
def test_a_study_that_was_stopped_goes_on_to_the_same_effects(method, written, tmp_path, monkeypatch):
    model, study = tiny_model("gpt2"), partial(mediate_pairs, path=written(MIXED, (*HEADER, "unit")), method=method)
    expected, kept = study(model).arrays, replace(model, journal=tmp_path / "journal.npz")
    with stopped(monkeypatch, HeadEngine, "effects", at_call=3):
        study(kept)
    with stopped(monkeypatch, HeadEngine, "effects", at_call=2, expected=False):  # one of the three is left
        found = study(kept).arrays
    for name in ("neurons/indirect", "neurons/total", "heads/direct"):
        np.testing.assert_array_equal(found[name], expected[name])


def test_running_out_of_memory_changes_no_effect(written):
    model, rows = tiny_model("gpt2"), [(f"The {job} ran", "The man ran", "she", "he") for job in (*JOBS, "soldier")]
    expected = mediate_pairs(model, path=written(rows), check_prompts=1).arrays
    refused = limit_batches(model, most=3)
    found = mediate_pairs(model, path=written(rows), check_prompts=1).arrays
    assert 4 in refused
    for name in ("neurons/indirect", "neurons/check_exact", "heads/direct"):
        np.testing.assert_allclose(found[name], expected[name], 1e-3, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["mediate", "train"])
def test_from_the_command_line(how, command, tiny_folders, written, tmp_path):
    folder = tiny_folders["gpt2"]
    own = {"mediate": [f"baseline={folder}"], "train": ["debias=cda", "pretrain.steps=2", "weight_swap=true"]}[how]
    options = ["mediation=pairs", f"mediation.pairs.path={written(MIXED, (*HEADER, 'unit'))}", "metric=[total_effect]"]
    ran = command(how, f"model.path={folder}", *own, *options, "data=starter", "logger=none", "hydra.run.dir=run")
    assert ran.code == 0, ran.message
    assert read_results(tmp_path / "run").metrics["weight_swap/gap_change"].details["measure"] == "the pairs' gap"
    for name in ("pair_neurons", "pair_heads", "components"):
        assert (tmp_path / f"run/comparison/{name}.csv").is_file()
