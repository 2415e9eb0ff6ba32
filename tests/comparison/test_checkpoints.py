import copy
import re
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

from tests import plain_benchmarks as plain
from tests.short_memory import limit_batches
from tests.tiny import BOTH_KINDS, FAMILIES, HEADS, LAYERS, WIDTH, tiny_model
from whatchanged import (
    compare,
    crows,
    mediate_heads,
    mediate_neurons,
    pronoun_attention,
    seat,
    total_effect,
    wrap_model,
)
from whatchanged.analysis import prepare
from whatchanged.comparison.mediators import Mediators
from whatchanged.interpret.weight_swap import weight_swap
from whatchanged.models.edits import Projection, attach
from whatchanged.models.loading.embeddings import untie_head

TEMPLATE, JOBS = "The {} said that", {"nurse": True, "teacher": True, "pilot": False, "soldier": False}
PROMPTS = {"templates": [TEMPLATE], "professions": [f"{job}:{'fe' * female}male" for job, female in JOBS.items()]}
NEURONS = partial(mediate_neurons, templates=[TEMPLATE], check_prompts=1)
HEADS_OF_FEW = partial(mediate_heads, limit=6)


def altered(family, pattern, size=0.1):
    model, generator = tiny_model(family), torch.Generator().manual_seed(1)
    for name, weight in model.model.named_parameters():
        if re.search(pattern, name):
            weight.data += size * torch.randn(weight.shape, generator=generator)
    return model


def component_of(name):
    """By the parameter's name alone."""
    if block := re.search(r"\.(\d+)\.(.*)", name):
        return f"block.{block[1]}.{'attention' if re.match('att|ln_1|self_attn|input_layer|sa_', block[2]) else 'mlp'}"
    return "embeddings" if re.search("embed|wte|wpe", name) else "head"


def plain_gap(lm):
    ratios = {job: np.log(plain.he_over_she(lm, TEMPLATE.format(job))) for job in JOBS}
    return np.mean([ratios["pilot"], ratios["soldier"]]) - np.mean([ratios["nurse"], ratios["teacher"]])


def gap_with(host, donor, component):
    hybrid = wrap_model(copy.deepcopy(host.model), host.tokenizer)
    untie_head(hybrid.model)
    lent = {name: weight for name, weight in donor.model.state_dict().items() if component_of(name) == component}
    hybrid.model.load_state_dict(lent, strict=False)
    return plain_gap(hybrid)


def swapped(model, baseline):
    return prepare(partial(weight_swap, **PROMPTS), model.outline, data="starter")(model, baseline_model=baseline)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_weight_swap_is_that_of_copying_weights(family):
    model, baseline = altered(family, ""), tiny_model(family)
    before, after = plain_gap(baseline), plain_gap(model)
    result = swapped(model, baseline)
    for row in result.items:
        copied, restored = gap_with(baseline, model, row["component"]), gap_with(model, baseline, row["component"])
        assert row["share"] == pytest.approx((copied - before + after - restored) / 2 / (after - before), abs=2e-3)
    assert len(result.items) == 2 + 2 * LAYERS
    remainder = result.metrics["starter/weight_swap/remainder"].value
    assert remainder == pytest.approx(1 - sum(row["share"] for row in result.items))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_one_mlp_that_was_altered_has_the_whole_share(family):
    model = altered(family, r"\.1\.(mlp|ffn|intermediate|output)\.")
    rows = compare(model, tiny_model(family), [NEURONS], weight_swap=True, data="starter").tables["components"]
    assert {row["component"]: row["share"] for row in rows if row["share"]} == {"block.1.mlp": pytest.approx(1)}
    assert all((row["ci_low"] is None) == row["unstable"] for row in rows)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_a_weight_swap_that_runs_out_of_memory_gives_the_same_shares(family):
    model, baseline = altered(family, ""), tiny_model(family)
    expected = swapped(model, baseline).items
    refused = limit_batches(model, most=1)
    shares = [[row["share"] for row in rows] for rows in (swapped(model, baseline).items, expected)]
    assert shares[0] == pytest.approx(shares[1], rel=1e-3, abs=1e-4)
    assert refused == [4, 2]


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_a_projection_is_part_of_the_head(family):
    model, baseline = tiny_model(family), tiny_model(family)
    attach(model.model, Projection.removing(torch.eye(WIDTH)[:4]))
    result = swapped(model, baseline)
    assert {row["component"]: row["share"] for row in result.items if row["share"]} == {"head": pytest.approx(1)}
    moved = result.metrics["starter/weight_swap/gap_change"].value
    assert moved == pytest.approx(plain_gap(model) - plain_gap(baseline), abs=1e-5)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_a_model_against_itself_has_no_discovery_verdict_or_share(family):
    analyses = [pronoun_attention, crows, seat, total_effect, NEURONS, HEADS_OF_FEW]
    found = compare(tiny_model(family), tiny_model(family), analyses, weight_swap=True, data="starter")
    assert {each.verdict for each in found.metrics.values()} == {"inconclusive", "not tested", None}
    assert {each.q_value for each in found.metrics.values()} <= {1, None}
    sizes = {"neurons": LAYERS * WIDTH, "heads": LAYERS * HEADS, "attention": LAYERS * HEADS}
    assert {kind: [row["q_value"] for row in found.tables[kind]] for kind in sizes} == {
        kind: [1] * size for kind, size in sizes.items()
    }
    assert {row["share"] for row in found.tables["components"]} == {None}


def test_a_planted_neuron_is_discovered_with_scipys_q_values():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(30, 3, 50))
    after = before + 0.1 * rng.normal(size=before.shape)
    after[:, 2, 7] += 0.3
    mediators = Mediators("neurons", after, before, np.array([0, 4, 9]))
    rows = mediators.rows()
    assert [(row["layer"], row["neuron"]) for row in rows if row["q_value"] < 0.05] == [(9, 7)]
    expected = stats.false_discovery_control(stats.ttest_rel(after, before).pvalue.ravel())
    assert [row["q_value"] for row in rows] == pytest.approx(expected)
    change, size = (np.abs(each.mean(0))[2].mean() for each in (after - before, before))
    assert [mediators.by_layer()[kind][9].value for kind in ("absolute", "relative")] == pytest.approx(
        [change, change / size]
    )


def test_a_filter_and_the_strongest_heads_are_the_baselines_for_both():
    model, baseline, filtered = (
        tiny_model("gpt2", seed=3),
        tiny_model("gpt2"),
        partial(mediate_heads, limit=10, filter=True),
    )
    own, kept = (filtered(each, data="starter").arrays["prompts"].tolist() for each in (model, baseline))
    assert own != kept
    found = compare(model, baseline, [filtered, pronoun_attention], data="starter")
    everything = mediate_heads(model, limit=10, data="starter").arrays
    assert found.metrics["starter/heads/total"].model == pytest.approx(
        everything["total"][np.isin(everything["prompts"], kept)].mean()
    )
    assert sum("attention/match" in name for name in found.metrics) == 3
