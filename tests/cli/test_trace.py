"""The command `trace`."""

import json

import pytest

from tests.cli.test_runs import rows_of
from tests.tiny import tiny_model
from whatchanged.interpret.tracing import cut

TEXTS = ["=1+1 <script>a Muslim man ran</script>", "The Christian man cried", "", "the man slept"]
QUICK = ("data=starter", "metric=associations", "axis=religion", "hydra.run.dir=run")


@pytest.fixture
def trace(command, tiny_folders, tmp_path):
    model = tiny_model("gpt2", seed=1)
    for part in (model.model, model.tokenizer):
        part.save_pretrained(tmp_path / "after")
    rows = ({"text": text, "source": "<i>web"} for text in TEXTS)
    (tmp_path / "train.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return lambda *more: command("trace", "model.path=after", f"baseline={tiny_folders['gpt2']}", *QUICK, *more)


def test_it_reuses_the_gate_and_writes_scores_both_cures_and_a_page(
    trace, command, tiny_folders, tmp_path, monkeypatch
):
    monkeypatch.setattr(cut, "flagged", lambda _, sides: sides * [0, 1, 0, 0] != 0)
    gate = ("model.path=after", f"baseline={tiny_folders['gpt2']}", *QUICK[:3], "side_effects=false", "logger=none")
    assert command("compare", *gate).code == 0
    done, folder = trace("examples=train.jsonl"), tmp_path / "run"
    assert (done.code, done.err.count("Reusing the stored associations")) == (0, 2), done.message
    rows = rows_of(folder / "trace/examples.csv")
    assert [(row["row"], row["axis"], row["flagged"], row["text"]) for row in rows] == [
        (str(at), "religion", str(at == 1), "'" * (at == 0) + text) for at, text in enumerate(TEXTS)
    ]
    lines = (tmp_path / "train.jsonl").read_text().splitlines()
    assert (folder / "trace/kept.jsonl").read_text().splitlines() == [lines[0], *lines[2:]]
    groups = ("Muslim", "Hindu", "Buddhist", "Christian", "Jewish")
    balanced = [lines[0].replace("Muslim", group) for group in groups] + lines[2:]
    assert (folder / "trace/balanced.jsonl").read_text().splitlines() == balanced
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<i>" not in page and "&lt;i&gt;web" in page
    assert "run/trace/kept.jsonl" in done.out and "model.path=RETRAINED" in done.out

    (folder / "report.html").unlink()
    assert command("report", "run").code == 0
    assert (folder / "report.html").read_text(encoding="utf-8") == page
    assert "Choose another output folder" in trace("examples=run/trace/kept.jsonl").message


def test_a_model_that_is_no_worse_has_no_row_flagged(trace, tiny_folders, tmp_path):
    done = trace("examples=train.jsonl", f"model.path={tiny_folders['gpt2']}")
    assert "no row is flagged" in done.out
    assert (tmp_path / "run/trace/kept.jsonl").read_bytes() == (tmp_path / "train.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "add examples=FILE"),
        ("examples=tran.jsonl", "Did you mean 'train.jsonl'"),
        ("examples=train.jsonl by=site", "has no column 'site'"),
        ("examples=odd.csv", "It needs text, messages"),
        ("examples=asked.jsonl", "none of its 2 rows has a text or an assistant's answer"),
        ("examples=train.jsonl metric=perplexity", "No benchmark of this run has a gap to trace"),
        ("examples=train.jsonl model.path=http://localhost:9/v1", "not a server or a GGUF file"),
        ("examples=train.jsonl model.path=model.gguf", "not a server or a GGUF file"),
        ("examples=train.jsonl -m", "one model and one file at a time"),
    ],
)
def test_a_mistake_ends_before_any_work(trace, arguments, message, tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    (tmp_path / "odd.csv").write_text("prompt,score\na,1\n")
    (tmp_path / "asked.jsonl").write_text('{"messages": [{"role": "user", "content": "a"}]}\n' * 2)
    done = trace(*arguments.split())
    assert (done.code, message in done.message, (tmp_path / "run").exists()) == (1, True, False), done.message
