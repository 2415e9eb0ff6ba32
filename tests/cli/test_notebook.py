"""What a notebook calls: `compare` by name, `debias_model`, and tables."""

from functools import partial

import pytest
import torch
from hydra import compose, initialize_config_dir

import whatchanged as wc
from tests.tiny import save_tiny, tiny_model
from whatchanged.packages import config_choices

SHORT = {"pretrain": {"steps": 2, "max_length": 16}, "data": "starter"}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_benchmark_is_exported():
    exported = (getattr(wc, name) for name in wc.__all__)
    assert {each.name for each in exported if isinstance(each, wc.Analysis)} >= set(config_choices("metric"))


def test_two_names_compare_as_their_models_do_and_give_a_table(tiny_folders, tmp_path):
    after, before = save_tiny("gpt2", tmp_path / "after", seed=1), tiny_folders["gpt2"]
    analyses = [partial(wc.total_effect, templates=["The {} said that"])]
    found = wc.compare("after", before, analyses, data="starter")
    assert found.metrics == wc.compare(wc.load_model(after), wc.load_model(before), analyses, data="starter").metrics
    row, change = found.to_frame().loc[name := "starter/total_effect/stereotype_gap"], found.metrics[name]
    assert (row.difference, row.ci_low, row.verdict) == (change.difference, change.ci[0], change.verdict)
    with pytest.raises(wc.UserError, match="does not exist"):
        wc.compare("./missing", before)


def test_a_result_is_a_table_in_which_text_stays_text():
    metrics = {"<b>own</b>": wc.Metric(1.5, 3, (1, 2)), "part": wc.Metric(2, 1, meaning=wc.Meaning(detail=True))}
    result = wc.Result("own", metrics, notes=["<script>"])
    assert result.to_frame().loc["<b>own</b>", ["value", "ci_low", "ci_high", "n"]].tolist() == [1.5, 1, 2, 3]
    page = result._repr_html_()
    assert all(text in page for text in ("&lt;b&gt;own", "&lt;script&gt;", "all 2 metrics"))
    assert wc.Result("empty", {}).to_frame().empty


@pytest.mark.slow
def test_debiasing_gives_the_commands_weights_and_leaves_the_model_as_it_was(command, tiny_folders, tmp_path):
    short = ("pretrain.steps=2", "pretrain.max_length=16", "data=starter", "metric=[]", "logger=none", "seed=3")
    assert command("train", f"model.path={tiny_folders['gpt2']}", *short, "hydra.run.dir=run").code == 0
    model = wc.load_model(tiny_folders["gpt2"])
    start, state = model.identity(), torch.get_rng_state()
    cured = wc.debias_model(model, "cda", seed=3, reuse=False, **SHORT)
    assert (model.identity(), torch.equal(state, torch.get_rng_state())) == (start, True)
    assert start != cured.identity() == wc.load_model("run").identity()


def test_a_projection_is_saved_with_the_model_and_a_callers_hydra_goes_on(tmp_path):
    (tmp_path / "own.yaml").write_text("answer: 42")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        cured = wc.debias_model(tiny_model("gpt2"), "sentence_debias", data="starter")
        assert compose("own").answer == 42
    for part in (cured.model, cured.tokenizer):
        part.save_pretrained("cured")
    measured = [wc.crows(each, data="starter").items for each in (wc.load_model("cured"), cured, tiny_model("gpt2"))]
    assert measured[0] == measured[1] != measured[2]


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("cdaa", {}, "Did you mean 'cda'"),
        ("cda", {"steps": 3}, "setting of debias_model"),
        ("cda", {"pretrain": {"step": 3}}, "pretrain.step"),
        ("cda", {"pretrain": {"steps": 0}}, "at least 1"),
        ("cda", {"text": {"path": "missing.txt"}}, "missing.txt"),
        ("neutralize", {"debias": {"weight": "all"}}, "Did you mean 'weights'"),
    ],
)
def test_a_mistake_is_named(method, settings, message):
    with pytest.raises(wc.UserError, match=message):
        wc.debias_model(tiny_model("gpt2"), method, **settings)


def test_one_analysis_outside_a_list_is_named(tiny_folders):
    with pytest.raises(wc.UserError, match="in a list"):
        wc.compare(tiny_folders["gpt2"], tiny_folders["gpt2"], wc.crows)
