import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

from tests import plain_attribution as plain
from tests.architectures import NEWER_FAMILIES, VARIANTS, architecture
from tests.comparison.test_checkpoints import JOBS, NEURONS, PROMPTS, TEMPLATE, altered, component_of, swapped
from tests.interpret.mediation.test_model_is_left_alone import state
from tests.stopping import stopped
from tests.tiny import BOTH_KINDS, FAMILIES, HEADS, LAYERS, WIDTH, tiny_model
from whatchanged import compare, read_results, total_effect, wrap_model
from whatchanged.analysis import prepare
from whatchanged.interpret import attribution
from whatchanged.interpret.engine.weight_path import WeightPath
from whatchanged.interpret.gaps import Gap
from whatchanged.models.anatomy import Anatomy
from whatchanged.models.edits import Projection, attach

GAPS = ("stereotype", "definitional")


def each_of(names, quick=()):
    return pytest.mark.parametrize(
        "family", [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in names]
    )


def build(name):
    return tiny_model(name) if name in FAMILIES else architecture(name)


def attributed(model, baseline, **options):
    analysis = partial(attribution.attribute_change, **PROMPTS | options)
    return prepare(analysis, model.outline, data="starter")(model, baseline_model=baseline)


def terms(result, gap="stereotype"):
    return {row["part"]: row[gap] for row in result.items}


def change(result, gap="stereotype"):
    return result.metrics[f"starter/attribution/{gap}_change"]


def nudged(model, masks=None, size=0.02):
    generator = torch.Generator().manual_seed(1)
    for name, weight in model.model.named_parameters():
        weight.data += size * torch.randn(weight.shape, generator=generator) * (masks.get(name, 0) if masks else 1)
    return model


def own_weights(anatomy, layer, head):
    """Without the keys and values that it shares with its neighbour."""
    return tuple(span for span in anatomy.head(layer, head) if span not in anatomy.head(layer, head ^ 1))


@each_of([*FAMILIES, *NEWER_FAMILIES, *VARIANTS], quick=["bert"])
def test_the_terms_are_those_of_a_third_models_own_gradients(family):
    model, baseline, templates = nudged(build(family)), build(family), [TEMPLATE, "The {} said because"]
    result, anatomy = attributed(model, baseline, templates=templates), Anatomy(baseline)
    gap = "definitional" if family == "llama" else "stereotype"
    points = change(result, gap).details["points"]
    expected = plain.term_of_each_weight(model, baseline, lambda lm: plain.gaps(lm, templates, JOBS)[gap], points)
    found, close = terms(result, gap), partial(pytest.approx, rel=2e-3, abs=2e-6)
    for layer, head in np.ndindex(LAYERS, HEADS):
        masks = anatomy.masks([own_weights(anatomy, layer, head)])
        assert found[f"block.{layer}.head.{head}"] == close(
            sum(expected[key][masks[key]].sum().item() for key in masks)
        )
    assert sum(found.values()) == close(sum(each.sum().item() for each in expected.values()))
    if family in FAMILIES:
        for component in {row["component"] for row in result.items}:
            own = sum(row[gap] for row in result.items if row["component"] == component)
            assert own == close(
                sum(each.sum().item() for key, each in expected.items() if component_of(key) == component)
            )
    with torch.no_grad():
        after, before = (plain.gaps(side, templates, JOBS) for side in (model, baseline))
    unsettled = [each for each in GAPS if any(f"{each} gap did not settle" in note for note in result.notes)]
    assert not unsettled or family.startswith("opt")  # ReLU's gradient jumps along the path
    for each in set(GAPS) - set(unsettled):
        whole = (after[each] - before[each]).item()
        assert sum(terms(result, each).values()) == pytest.approx(whole, rel=0.02, abs=1e-5)


@each_of([*FAMILIES, "gpt_neox", "phi3"], quick=["gpt2"])
def test_a_change_planted_in_one_head_lands_on_that_head(family):
    baseline = build(family)
    anatomy = Anatomy(baseline)
    result = attributed(nudged(build(family), anatomy.masks([own_weights(anatomy, 1, 2)]), 0.3), baseline)
    for gap in GAPS:
        shares = {row["part"]: row[f"{gap}_share"] for row in result.items if row[gap]}
        assert shares == {"block.1.head.2": pytest.approx(1, abs=0.02)}


@pytest.mark.slow
def test_keys_and_values_that_heads_share_are_a_part_of_their_own():
    baseline = tiny_model("llama")
    anatomy = Anatomy(baseline)
    found = terms(attributed(nudged(tiny_model("llama"), anatomy.masks([anatomy.head(1, 2)]), 0.3), baseline))
    assert [part for part, term in found.items() if term] == ["block.1.head.2", "block.1.key_value.1"]


@each_of(BOTH_KINDS)
def test_it_agrees_with_the_weight_swap_on_a_small_change(family):
    model, baseline = altered(family, "", 0.003), tiny_model(family)
    rows = attributed(model, baseline).items
    for swap in swapped(model, baseline).items:
        share = sum(row["stereotype_share"] for row in rows if row["component"] == swap["component"])
        assert share == pytest.approx(swap["share"], abs=0.01)


@each_of(BOTH_KINDS)
def test_a_projection_is_part_of_the_output(family):
    model, baseline = tiny_model(family), tiny_model(family)
    attach(model.model, Projection.removing(torch.eye(WIDTH)[:4]))
    for result in (attributed(model, baseline), attributed(baseline, model)):
        shares = {row["part"]: row["stereotype_share"] for row in result.items if row["stereotype"]}
        assert shares == {"output": pytest.approx(1, abs=0.02)}


@pytest.mark.slow
def test_a_large_change_takes_more_points_and_one_that_cannot_add_up_is_reported(monkeypatch):
    model, baseline = tiny_model("gpt2", seed=1), tiny_model("gpt2")
    result = attributed(model, baseline)
    assert change(result).details["points"] > 2
    assert sum(terms(result).values()) == pytest.approx(change(result).value, rel=0.02)
    assert not any("did not settle" in note for note in result.notes)
    monkeypatch.setattr(attribution, "POINTS", (2, 4))
    result = attributed(tiny_model("gpt2", activation_function="relu"), baseline)
    assert result.metrics["starter/attribution/stereotype_error"].value == pytest.approx(1)
    assert any("stereotype gap did not settle" in note for note in result.notes)


@pytest.mark.slow
def test_an_integral_that_was_stopped_goes_on_to_the_same_terms(tmp_path, monkeypatch):
    model, baseline = nudged(tiny_model("gpt2"), size=0.1), tiny_model("gpt2")
    expected, kept = attributed(model, baseline).items, replace(model, journal=tmp_path / "journal.npz")
    with stopped(monkeypatch, WeightPath, "slopes", at_call=4):
        attributed(kept, baseline)
    assert kept.journal.is_file()
    assert attributed(kept, baseline).items == expected


def test_the_intervals_are_scipys():
    values, groups = np.random.default_rng(0).normal(size=(3, 12)), [np.arange(4), np.arange(4, 12)]
    for own, expected in (
        (groups, stats.ttest_ind(values[:, :4], values[:, 4:], axis=1, equal_var=False)),
        ([np.arange(12)], stats.ttest_1samp(values, 0, axis=1)),
    ):
        gap = Gap("", [], np.arange(0), own, 12)
        assert gap.of(values) + gap.half_widths(values) == pytest.approx(expected.confidence_interval().high)


def test_a_model_against_itself_has_no_terms_and_no_shares():
    result = attributed(tiny_model("bert"), tiny_model("bert"))
    assert {(row[gap], row[f"{gap}_share"]) for row in result.items for gap in GAPS} == {(0, None)}


@each_of(BOTH_KINDS)
def test_added_tokens_half_precision_and_little_memory_change_nothing_and_nothing_stays_behind(family):
    narrow = [nudged(tiny_model(family)), tiny_model(family)]
    for side in narrow:
        side.model.bfloat16().train()
    expected = attributed(*(wrap_model(copy.deepcopy(side.model).float(), side.tokenizer) for side in narrow))
    narrow[0].model.resize_token_embeddings(len(narrow[0].tokenizer) + 8, mean_resizing=False)
    refused = []

    def check(_, inputs):
        if len(inputs[0]) > 1 and torch.is_grad_enabled():
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError("CUDA out of memory")

    last = narrow[1].model.base_model.get_submodule(narrow[1].family.blocks)[-1]
    if family == "bert":
        last.get_submodule(narrow[1].family.block.activation).register_forward_pre_hook(check)
    before = [state(side.model) for side in narrow]
    with torch.inference_mode():
        found = attributed(*narrow)
    assert [state(side.model) for side in narrow] == before
    assert bool(refused) == (family == "bert")
    for gap in GAPS:
        assert terms(found, gap) == pytest.approx(terms(expected, gap), rel=1e-3, abs=1e-6)


def test_compare_gives_the_table_and_its_changes_are_the_total_effects():
    analyses = [partial(total_effect, templates=[TEMPLATE]), NEURONS]
    found = compare(nudged(tiny_model("gpt2")), tiny_model("gpt2"), analyses, attribution=True, data="starter")
    rows = found.tables["attribution"]
    assert len(rows) == 2 + LAYERS * (HEADS + 3)
    for gap, metric in zip(GAPS, ("total_effect/stereotype_gap", "gender/definitional_gap"), strict=True):
        assert sum(row[gap] for row in rows) == pytest.approx(found.metrics[f"starter/{metric}"].difference, rel=0.02)
        assert all(row[f"{gap}_ci_low"] <= row[gap] <= row[f"{gap}_ci_high"] for row in rows)


@pytest.mark.slow
def test_train_writes_the_table_and_the_figure(command, tiny_folders, tmp_path):
    options = ["data=starter", "logger=none", "metric=[total_effect]", "attribution=true", "hydra.run.dir=run"]
    ran = command("train", f"model.path={tiny_folders['gpt2']}", "debias=cda", "pretrain.steps=3", *options)
    assert ran.code == 0, ran.message
    assert read_results(tmp_path / "run").metrics["starter/attribution/stereotype_error"].value < 0.02
    assert (tmp_path / "run/comparison/attribution.csv").is_file()
    assert (tmp_path / "run/figures/attribution.png").is_file()
