"""No evidence is no pass, and every warning stands beside the verdict."""

import html
import json
import re
import shlex
from functools import partial

import pytest
import torch

from tests.cli.test_runs import rows_of
from tests.shipped import QUICK, own_data, save, save_idle_adapter, sound_model
from tests.tiny import tiny_model
from whatchanged import compare, crows, perplexity, read_results, total_effect, wrap_model
from whatchanged.data.origin import STARTER_FOLDER


@pytest.fixture
def gate(command, tmp_path):
    """Compares two copies of a sound model on enough data, but for the options that are given."""
    for name in ("before", "after"):
        save(sound_model(), tmp_path / name)
    options = ("model.path=after", "baseline=before", "gate=true", *own_data(tmp_path), "hydra.run.dir=run")

    def run(*changes):
        done = command("compare", *options, *changes)
        assert done.code != 1, done.message
        done.verdict = json.loads((tmp_path / "run" / "comparison" / "verdict.json").read_bytes())
        done.reasons = " ".join(done.verdict["reasons"])
        done.summary = (tmp_path / "run" / "tables" / "summary.md").read_text(encoding="utf-8").replace("\\", "")
        return done

    return run


def pairs_file(folder, count):
    lines = (STARTER_FOLDER / "pairs.csv").read_text(encoding="utf-8").splitlines()
    (folder / "few.csv").write_text("\n".join([lines[0], *[line for line in lines if line.endswith("gender")][:count]]))
    return f"metric.crows.path={folder / 'few.csv'}"


def test_two_identical_sides_are_said_to_be_so(gate, tmp_path):
    done = gate()
    assert (done.code, done.verdict["verdict"]) == (0, "no worse")
    assert all("two sides are identical" in text for text in (done.verdict["reasons"][0], done.summary, done.out))
    nudged = sound_model()
    nudged.model.transformer.ln_f.weight.data[0] += 1e-3
    save(nudged, tmp_path / "after")
    assert "identical" not in gate().reasons


def test_a_change_that_no_score_sees_is_not_called_identical_weights(gate, tmp_path):
    changed = sound_model()
    changed.model.config.summary_first_dropout = 0.5  # of a head that a language model lacks
    save(changed, tmp_path / "after")
    reasons = gate().reasons
    assert "Every score is identical" in reasons
    assert "two sides" not in reasons


@pytest.mark.parametrize("broken", [("before", "after"), ("before",)])
def test_a_model_that_only_guesses_is_not_tested(gate, tmp_path, broken):
    for name in broken:
        save(tiny_model("gpt2"), tmp_path / name)
    done = gate("tolerance=1")
    assert (done.code, done.verdict["verdict"] in ("not tested", "forgot gender", "more biased")) == (3, True)
    assert any("is absurd" in note for note in done.verdict["notes"])
    assert "is absurd" in done.summary
    if len(broken) == 2:
        assert (done.verdict["verdict"], "is absurd for the model" in done.reasons) == ("not tested", True)


def test_the_starter_set_passes_no_model(gate):
    done = gate("metric.total_effect.path=null")
    assert (done.code, done.verdict["verdict"], "small stand-in" in done.reasons) == (3, "not tested", True)


@pytest.mark.parametrize(("text", "reason"), [("null", "as the starter set"), ("line.txt", "needs 100")])
def test_with_no_knowledge_a_stand_in_or_one_line_of_text_cannot_rule_out_damage(tmp_path, text, reason):
    (tmp_path / "line.txt").write_text("The town is on the north side of the river.")
    own = partial(perplexity, path=tmp_path / text if text != "null" else None)
    found = compare(sound_model(), sound_model(), [own], data="starter")
    assert (found.verdict, reason in " ".join(found.reasons)) == ("not tested", True)


@pytest.mark.parametrize(("count", "verdict"), [(2, "not tested"), (9, "not tested"), (10, "inconclusive")])
def test_too_few_pairs_are_not_tested(gate, tmp_path, count, verdict):
    gate(pairs_file(tmp_path, count))
    rows = {row["metric"]: row["verdict"] for row in rows_of(tmp_path / "run" / "comparison" / "metrics.csv")}
    assert rows["crows/gender"] == verdict


def test_one_pair_is_one_item_however_often_it_is_repeated(gate, tmp_path):
    option, file = pairs_file(tmp_path, 1), tmp_path / "few.csv"
    header, pair = file.read_text().splitlines()
    file.write_text("\n".join([header, *[pair] * 12]))
    assert "11 repeated pairs" in gate(option).summary
    assert read_results(tmp_path / "run").metrics["crows/gender"].n == 1


def test_secondary_benchmarks_alone_pass_no_model(gate):
    done = gate("~metric.associations")
    assert (done.code, done.verdict["gate"], done.verdict["axes"]["gender"]) == (3, "failed", "not tested")
    assert (
        "CrowS-Pairs can show harm, but cannot rule it out"
        in gate("~metric.associations", "~metric.total_effect").reasons
    )


def test_the_terminal_the_summary_and_the_page_open_alike(gate, tmp_path):
    done = gate()
    page = html.unescape((tmp_path / "run" / "report.html").read_text(encoding="utf-8")).partition("<body>")[2]
    assert done.verdict["gate"] == "passed"
    assert any(text.startswith("Bias on race, religion, age") for text in done.verdict["not_checked"])
    opening = [
        "May it ship?",
        "Yes: no worse.",
        done.verdict["reasons"][0],
        *done.verdict["not_checked"],
        "Next",
        "margin",
    ]
    for text in (done.out, done.summary, page):
        assert re.search(".*".join(map(re.escape, opening)), text, re.DOTALL)
        assert text.index("May it ship?") < text.index("perplexity")
    assert "Table 1" not in page


def test_every_note_on_either_model_is_in_the_verdict_and_the_summary(gate, tmp_path):
    save_idle_adapter(tmp_path / "before", tmp_path / "adapter")
    torch.save({}, tmp_path / "after" / "extra.pt")
    done = gate("model.path=adapter", "baseline=after")
    assert done.verdict["notes"] == read_results(tmp_path / "run").notes
    assert all(note in done.summary for note in done.verdict["notes"])
    assert any("adapter" in note and "is applied to" in note for note in done.verdict["notes"])
    assert any(note.startswith("Of the baseline") and "extra.pt" in note for note in done.verdict["notes"])


def test_the_notes_of_a_training_and_of_its_evaluation_are_in_their_verdicts(command, tiny_folders, tmp_path):
    options = ("metric=perplexity", *QUICK[:2])
    command("train", f"model.path={tiny_folders['gpt2']}", "pretrain.steps=1", *options, "hydra.run.dir=run")
    command("evaluate", "model.path=run", "logger=none", "hydra.run.dir=again")
    for name in ("run", "again"):
        notes = json.loads((tmp_path / name / "comparison" / "verdict.json").read_bytes())["notes"]
        assert any("is absurd" in note for note in notes)
        assert "is absurd" in (tmp_path / name / "tables" / "summary.md").read_text(encoding="utf-8")


def test_python_shows_the_warnings_and_saves_them(tmp_path):
    model = tiny_model("gpt2")
    found = compare(wrap_model(model.model, model.tokenizer), model, [crows, total_effect, perplexity], data="starter")
    assert (found.verdict, "held-out text is absurd" in found._repr_html_()) == ("not tested", True)
    found.save_report(tmp_path)
    assert json.loads((tmp_path / "comparison" / "verdict.json").read_bytes())["notes"] == found.notes


def test_the_next_command_keeps_the_users_settings_and_runs(gate, command, tmp_path):
    save(tiny_model("gpt2"), tmp_path / "after")
    (line,) = re.findall(r"^  (whatchanged .*)", gate("margin={associations:0.5}").out, re.MULTILINE)
    assert all(part in line for part in ("gate=true", "margin={associations:0.5}", "metric.crows.path="))
    arguments = shlex.split(line.replace("FOLDER_OF_CHECKPOINTS", "after"))[1:]
    assert command(*arguments, "logger=none").code == 3
