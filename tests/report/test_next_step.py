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


def commands(worse, analysis="decisions", **config):
    def gaps(axes):
        found = {}
        for axis in ("race", "age", "religion"):
            meaning = Meaning("bias", axis, 0, primary=True, analysis=analysis)
            found[f"{analysis}/{axis}/gap"] = replace(
                mean_of(0.1 + (axis in axes) + np.linspace(-0.01, 0.01, 20)), meaning=meaning
            )
        return scores(more=found)

    config = {"model": {"path": "my model"}, "baseline": "before"} | config
    contrast = Contrast(BASELINE, [Run(LABEL, gaps(worse), {"config": config})], [Run(LABEL, gaps(()), {})])
    return [shlex.split(step.command)[1:] for step in next_steps(contrast, *judge([[contrast]]))]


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
