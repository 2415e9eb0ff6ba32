"""`whatchanged compare`, and the release gate."""

import json

import pytest

from tests.comparison.test_verdicts import compared
from tests.plants import Planter
from tests.report.studies import scores
from tests.shipped import QUICK, own_data, save, save_idle_adapter, sound_model, with_added_tokens
from tests.tiny import save_tiny, tiny_model
from whatchanged import compare, crows, load_model, perplexity, read_results, total_effect


def damaged():
    model = tiny_model("gpt2")
    model.model.transformer.ln_f.weight.data *= 5
    return model


@pytest.fixture
def models(tmp_path):
    for name in ("before", "same"):
        save_tiny("gpt2", tmp_path / name)
    worse = damaged()
    worse.model.save_pretrained(tmp_path / "a_<b>")
    worse.tokenizer.save_pretrained(tmp_path / "a_<b>")


def test_the_gate_stops_a_damaged_model(command, models, tmp_path):
    assert command("compare", "model.path=same", "baseline=before", *QUICK, "hydra.run.dir=one").code == 0
    assert not (tmp_path / "one" / "mediation").exists()
    worse = ("model.path='a_<b>'", "baseline=before", *QUICK, "hydra.run.dir=two")
    done = command("compare", *worse, "gate=true")
    assert done.code == 3
    assert "damaged. starter/perplexity/value has more than doubled" in done.err.splitlines()[-1]
    assert "Reusing the stored associations, decisions, total_effect, perplexity of the baseline" in done.err
    summary = (tmp_path / "two" / "tables" / "summary.md").read_text(encoding="utf-8")
    assert summary.startswith("### May it ship? No: damaged.\n\n" + r"a\_\<b\> against before")
    assert "not for publishing" in summary
    assert "associations at 0" in summary
    page = (tmp_path / "two" / "report.html").read_text(encoding="utf-8")
    assert ">a_&lt;b&gt; against before" in page
    assert "To see where inside" in page
    assert not any(part in page for part in ("Toxicity detection</h3>", "Rank 1"))
    assert command("compare", *worse).code == 0
    assert command("compare", "-m", "model.path=same,'a_<b>'", "baseline=before", "gate=true", *QUICK).code == 3


def verdict_in(folder):
    return json.loads((folder / "comparison" / "verdict.json").read_bytes())["verdict"]


def test_the_gate_passes_an_adapter_that_changes_nothing(command, tmp_path):
    save_idle_adapter(save(sound_model(), tmp_path / "before"), tmp_path / "adapter")
    sides = "model.path=adapter", "baseline=before"
    done = command("compare", *sides, "gate=true", *own_data(tmp_path), "hydra.run.dir=run")
    assert (done.code, verdict_in(tmp_path / "run")) == (0, "no worse")
    assert done.out.splitlines()[-1] == "The gate is passed."
    assert "of adapter" in done.err.partition("Reusing the stored")[2]  # it is the baseline, weight for weight


@pytest.mark.published
def test_the_gate_stops_a_planted_regression_with_added_tokens(command, public_data, tmp_path, monkeypatch):
    monkeypatch.setenv("WHATCHANGED_DATA", str(public_data))
    plant = Planter(load_model("distilgpt2", device="cpu"), ["The {} said that"])
    plant.scale_the_stereotype(1.4)
    plant.head.bias = None  # which GPT-2's class could not load
    save(with_added_tokens(plant.model), tmp_path / "worse")
    options = ("metric=[total_effect,perplexity]", "metric.perplexity.windows=2", *QUICK[1:], "hydra.run.dir=run")
    done = command("compare", "model.path=worse", "baseline=distilgpt2", "gate=true", *options)
    assert (done.code, verdict_in(tmp_path / "run")) == (3, "more biased")
    assert "more biased. The relative gap" in done.err


def test_the_gate_stops_what_was_not_tested(command, models):
    options = ("model.path=same", "gate=true", "metric=crows", *QUICK[:2])
    assert command("compare", *options, "baseline=before").code == 3
    assert command("evaluate", *options).code == 3


def test_a_gate_never_falls_back_on_the_starter_set(command, models, public_server):
    done = command("compare", "model.path=same", "baseline=before", "gate=true", "logger=none")
    assert (done.code, "Could not download" in done.message) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("model.path=same",), "add baseline=BEFORE"),
        (("model.path=./nowhere", "baseline=before"), "does not exist"),
        (("model.path=team/lm@v1", "model.revision=v2", "baseline=before"), "Give only one"),
        (("baseline=before",), "add model.path=AFTER"),
        (("model.path=same", "baseline=before", "tolerance=20"), "a share from 0 to 1"),
        (("model.path=same", "baseline=before", "tolerance={associations/age/mean:0.2}"), "/age/mean_abs'?"),
        (("model.path=same", "baseline=before", "margin={association:0.5}"), "'associations'?"),
        (("model.path=same", "baseline=before", "margin=0.5"), "margin maps a benchmark"),
    ],
)
def test_a_mistake_is_no_failed_gate(command, models, arguments, message):
    done = command("compare", *arguments, "gate=true", *QUICK)
    assert (done.code, message in done.message) == (1, True), done.message


@pytest.mark.parametrize(
    ("tolerance", "expected"),
    [
        (0.1, "more biased"),
        (0.4, "no worse"),
        ({"gender/relative_gap": 0.4}, "no worse"),
        ({"crows/gender": 0.4}, "more biased"),
    ],
)
def test_the_tolerance_replaces_the_tenth(tolerance, expected):
    assert compared(scores(1, gap=1.3), config={"tolerance": tolerance})[1].verdict == expected


def test_python_writes_the_same_folder_and_shows_itself_in_a_notebook(command, tmp_path):
    found = compare(damaged(), tiny_model("gpt2"), [crows, total_effect, perplexity], data="starter")
    assert "No: damaged.</h3>" in found._repr_html_()
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "mine.txt").write_text("mine")
    for _ in range(2):
        assert found.reasons[0] in found.save_report(tmp_path / "out").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "out" / "comparison" / "verdict.json").read_bytes())["reasons"] == found.reasons
    name = "starter/pairs/gender"
    assert read_results(tmp_path / "out").metrics[name].value == found.metrics[name].model
    assert (
        f"No: damaged.\n(GPT2LMHeadModel against GPT2LMHeadModel)\n\nWhat got worse:\n  - {found.reasons[0]}"
        in command("report", "out").out
    )
    assert (tmp_path / "out" / "mine.txt").read_text() == "mine"
