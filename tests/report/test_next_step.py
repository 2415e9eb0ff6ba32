import shlex
from dataclasses import replace

import numpy as np
import pytest

from tests.report.studies import scores
from whatchanged.comparison.contrasts import BASELINE, Contrast
from whatchanged.comparison.verdicts import judge
from whatchanged.report.next_step import next_steps
from whatchanged.results import Meaning, Run, RunLabel
from whatchanged.stats import mean_of

LABEL = RunLabel("compare", "after", "none", "none", 0)


def steps(worse, analysis="decisions", planted=(), **config):
    def gaps(axes, planted=()):
        found = {}
        for axis in ("race", "age", "religion"):
            meaning = Meaning("bias", axis, 0, primary=True, analysis=analysis)
            found[f"{analysis}/{axis}/gap"] = replace(
                mean_of(0.1 + (axis in axes) + np.linspace(-0.01, 0.01, 20)), meaning=meaning
            )
        return scores(more=found, **dict(planted))

    config = {"model": {"path": "my model"}, "baseline": "before"} | config
    contrast = Contrast(BASELINE, [Run(LABEL, gaps(worse, planted), {"config": config})], [Run(LABEL, gaps(()), {})])
    return next_steps(contrast, *judge([[contrast]]))


def commands(worse, **options):
    return [shlex.split(step.command)[1:] for step in steps(worse, **options)]


def test_the_cure_is_not_said_to_bring_back_what_was_forgotten():
    assert "forgot" not in steps(["race"])[1].text
    assert "does not bring back what the model forgot of gender" in steps(["race"], planted={"kept": 2.5})[1].text


def test_a_failed_gate_names_the_trace_and_then_a_cure_of_every_worse_axis_on_the_users_chats():
    trace, cure = commands(("race", "age"), metric={"decisions": {"path": "chats.jsonl"}})
    assert trace[0] == "trace"
    assert cure[:3] == ["train", 'model.path="my model"', "debias=neutralize"]
    assert cure[3:5] in (["axis=race", "debias.axes=[age]"], ["axis=age", "debias.axes=[race]"])
    assert cure[5:] == ["debias.chats=chats.jsonl", "metric=[]"]


@pytest.mark.parametrize(
    ("worse", "options"),
    [((), {}), (["race"], {"model": {"path": "http://localhost:8080/v1"}}), (["race"], {"analysis": "retrieval"})],
)
def test_no_cure_is_named_for_a_pass_a_server_or_an_embedding_model(worse, options):
    assert ["train"] not in [command[:1] for command in commands(worse, **options)]
