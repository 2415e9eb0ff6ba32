import csv
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whatchanged.errors import UserError
from whatchanged.results import Metric, Run, RunLabel, read_results, write_results
from whatchanged.results.documents import write_sheet

LABEL = RunLabel("train", "gpt2", "cda", "none", 0)
FINITE = st.floats(allow_nan=False, allow_infinity=False)


def test_reads_a_version_1_file(tmp_path):
    stored = {
        "format_version": 2,
        "run": {"command": "train", "model": "gpt2", "debias": "cda", "corpus": "none", "seed": 0},
        "metrics": {
            "crows/gender": {"value": 56.87, "n": 262, "ci": [50.8, 62.8], "protocol": "meade"},
            "seat/6": {"value": 0.138, "n": 128, "p_value": 0.22},
        },
        "provenance": {},
    }
    (tmp_path / "results.json").write_text(json.dumps(stored))
    run = read_results(tmp_path)
    assert run.run == LABEL
    assert run.metrics == {
        "crows/gender": Metric(56.87, 262, (50.8, 62.8), details={"protocol": "meade"}),
        "seat/6": Metric(0.138, 128, p_value=0.22),
    }


@given(st.builds(Metric, FINITE, st.integers(1), st.none() | st.tuples(FINITE, FINITE), st.none() | FINITE))
def test_a_metric_survives_json(metric):
    assert Metric.from_json(json.loads(json.dumps(metric.to_json()))) == metric


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format_version": 3}', "Upgrade"), ('{"loss": 1}', "not a whatchanged"), ("{", "not a whatchanged")],
)
def test_refuses_other_files(tmp_path, content, message):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(UserError, match=message):
        read_results(tmp_path)


def test_a_failed_write_leaves_the_old_results(tmp_path, monkeypatch):
    old = Run(LABEL, {"a": Metric(1.0, 1)}, {})
    write_results(tmp_path, old)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_results(tmp_path, Run(LABEL, {}, {}))
    assert read_results(tmp_path) == old
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_text_stays_text_in_a_sheet(tmp_path):
    cells = ["=1+1", "-ish", "@a", "'=x", "'tis", 'a,"b"\nc', -1.5]
    write_sheet(tmp_path / "a.csv", [{"cell": cell} for cell in cells])
    with (tmp_path / "a.csv").open(newline="") as file:
        found = [row["cell"] for row in csv.DictReader(file)]
    assert found == ["'=1+1", "'-ish", "'@a", "''=x", "'tis", 'a,"b"\nc', "-1.5"]
