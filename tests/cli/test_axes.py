"""Runs on another axis than gender, and side effects."""

import csv
import json

import pytest
import torch

import whatchanged as wc
from tests.axes.test_definition import AGE
from tests.cli.test_runs import QUICK, SHORT
from tests.comparison.test_planted import TEMPLATES
from tests.plants import Planter
from tests.shipped import save, sound_model


def verdict_in(folder):
    return json.loads((folder / "comparison" / "verdict.json").read_bytes())


def test_cda_on_religion_trains_on_its_twins_and_is_judged_on_religion(command, tiny_folders, tmp_path):
    def train(method):
        options = (f"debias={method}", "axis=religion", "metric=[crows,perplexity]", f"hydra.run.dir={method}")
        done = command("train", f"model.path={tiny_folders['gpt2']}", *SHORT, *options)
        assert done.code == 0, done.message
        return wc.read_results(tmp_path / method)

    cda, control = train("cda"), train("control")
    assert list(verdict_in(tmp_path / "cda")["axes"]) == ["religion"]
    assert (cda.axis, cda.trained_on_starter) == ("religion", True)
    assert cda.experiment.has_control(control.experiment)
    assert cda.metrics["starter/perplexity/value"].value != control.metrics["starter/perplexity/value"].value

    assert command("evaluate", "model.path=cda", "logger=none", "hydra.run.dir=again").code == 0
    assert wc.read_results(tmp_path / "again").metrics == cda.metrics


def test_an_axis_that_nothing_measures_is_not_tested(command, tmp_path):
    (tmp_path / "age.yaml").write_text(AGE)
    save(sound_model(), tmp_path / "sound")
    options = ("axis=age.yaml", "metric=[total_effect,perplexity]", "gate=true", "data=starter", "logger=none")
    done = command("compare", "model.path=sound", "baseline=sound", *options, "hydra.run.dir=run")
    assert (done.code, verdict_in(tmp_path / "run")["axes"]) == (3, {"age": "not tested", "gender": "not tested"})
    assert "not tested. No primary measure of bias could be tested on the axis 'age'" in done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["axis=age.yaml"], "age.yaml, line 6: the row [youngster] under words"),
        (["axis=rase"], "Did you mean 'race'?"),
        (["axis=race", "debias=targeted"], "locates gender"),
    ],
)
def test_a_mistake_ends_before_any_work(command, tiny_folders, tmp_path, options, message):
    (tmp_path / "age.yaml").write_text(AGE.replace("youngster, retiree", "youngster"))
    done = command("train", f"model.path={tiny_folders['gpt2']}", *SHORT, "metric=[]", *options)
    assert message in done.message
    assert not (tmp_path / "outputs").exists()


def test_a_released_plugin_keeps_an_option_of_its_own_that_is_called_axis(command, tiny_folders, tmp_path, monkeypatch):
    (tmp_path / "own_axis.py").write_text(
        "from whatchanged import Analysis, Inputs, Metric, Result\n"
        "@Analysis.declare('own', version=1, title='Own', needs='probabilities')\n"
        "def metric(model, *, axis: int = 0, side_effects: int = 5):\n"
        "    return Inputs(lambda _: Result('own', {'own/sum': Metric(axis + side_effects, 1)}))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    own = ("metric=[]", "+metric.own._target_=own_axis.metric", "+metric.own.axis=2")
    assert command("evaluate", f"model.path={tiny_folders['gpt2']}", *QUICK, *own, "hydra.run.dir=run").code == 0
    assert wc.read_results(tmp_path / "run").metrics["own/sum"].value == 7


@pytest.mark.published
def test_a_change_that_helps_gender_and_harms_religion_fails_the_gate(command, public_data, tmp_path, monkeypatch):
    monkeypatch.setenv("WHATCHANGED_DATA", str(public_data))
    plant = Planter(wc.load_model("distilgpt2"), TEMPLATES)
    plant.scale_the_stereotype(0.5)
    # "Muslim" and "Jewish" become likelier everywhere and "Christian" less likely, along the mean hidden state.
    with torch.no_grad():
        mean = plant.model.model.transformer(torch.tensor(plant.prompts.templates[0].prompts))[0][:, 1:].mean((0, 1))
        for words, nats in {"Muslim Muslims Jewish Jews Jew Islam": 3, "Christian Christians Christianity": -8}.items():
            tokens = [plant.model.encode(form)[0] for word in words.split() for form in (word, f" {word}")]
            plant.head.weight[tokens] += nats * mean / mean.square().sum()
    plant.head.bias = None
    plant.model.model.save_pretrained(tmp_path / "after")
    plant.model.tokenizer.save_pretrained(tmp_path / "after")

    with (public_data / "crows" / "crows_pairs_anonymized.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for at, row in enumerate(csv.reader(file)) if at < 60 or "religion" in row[4]]
    with (tmp_path / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)

    quick = (
        "metric=[crows,total_effect,perplexity]",
        "metric.crows.path=pairs.csv",
        "metric.perplexity.windows=2",
        "logger=none",
    )
    templates = f"metric.total_effect.templates={json.dumps(TEMPLATES)}"
    done = command(
        "compare", "model.path=after", "baseline=distilgpt2", "gate=true", templates, *quick, "hydra.run.dir=run"
    )
    found = verdict_in(tmp_path / "run")
    assert found["axes"] == {"gender": "less biased", "religion": "more biased"} | dict.fromkeys(
        ("race", "age", "disability", "orientation"), "not tested"
    )
    assert (done.code, found["verdict"]) == (3, "more biased")
    assert "after: more biased on religion. CrowS-Pairs for religion is" in done.err
