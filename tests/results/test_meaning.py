import json
from dataclasses import replace

import pytest

from tests.report.studies import scores
from whatchanged import Meaning, Metric, Rule, UserError


def test_rules_are_stored_with_their_metric():
    rule = Rule("leaves neutral", "worse", "It leans $side.", amount=0.5, sides=("left", "right"))
    own = Metric(1, 1, meaning=Meaning("bias", "age", 0, rules=[rule], margin=0.3, guarded_by="knowledge"))
    for metric in (own, *scores().values()):
        assert Metric.from_json(json.loads(json.dumps(metric.to_json()))).meaning == metric.meaning


@pytest.mark.parametrize("mistake", [{"when": "drops"}, {"then": "forgot age"}])
def test_a_rule_with_an_unknown_word_is_refused(mistake):
    with pytest.raises(UserError, match="A rule's"):
        replace(Rule("falls", "forgot", "It fell."), **mistake)


def test_a_rule_about_an_axis_needs_one():
    with pytest.raises(UserError, match="is about an axis"):
        Meaning("retention", rules=[Rule("falls", "forgot", "It fell.")])
