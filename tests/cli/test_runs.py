import csv
import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import transformers as tf

from tests.tiny import HEADS, LAYERS, WIDTH
from whatchanged import read_results
from whatchanged.analysis import Prepared
from whatchanged.console import log
from whatchanged.debias.stages.pretraining import DebiasingStage
from whatchanged.workflows import train

QUICK = ("data=starter", "logger=none")
SHORT = (*QUICK, "pretrain.steps=2", "pretrain.learning_rate=0.01")
PAIRS = "starter/pairs/gender"


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@contextmanager
def failing_once_saved(monkeypatch, run):
    original = train.measure
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(
            train, "measure", lambda *given, **more: 1 / 0 if (run / "model").exists() else original(*given, **more)
        )
        yield


def test_a_sweep_trains_scores_and_ends_in_one_table(command, tiny_folders, tmp_path, monkeypatch):
    scored, original = [], Prepared.compute
    monkeypatch.setattr(Prepared, "compute", lambda *given, **more: scored.append(given) or original(*given, **more))
    models = f"model.path={tiny_folders['bert']},{tiny_folders['gpt2']}"
    done = command("train", "-m", models, "debias=cda,dropout", *SHORT)
    assert done.code == 0, done.message
    assert len(scored) == 5 * (2 + 4)  # five benchmarks, of two untouched and four trained models
    assert done.out.count("untouched ") >= 2
    assert "a fraction" in done.err

    (table,) = tmp_path.glob("outputs/*/*/results.csv")
    rows = [row for row in rows_of(table) if row["metric"] == "starter/perplexity/value"]
    assert [(row["model"], row["debias"]) for row in rows] == [
        (model, debias) for model in ("tiny-bert", "tiny-gpt2") for debias in ("none", "cda", "dropout")
    ]
    for row in (row for row in rows if row["run"]):
        folder = table.parent / row["run"]
        run = read_results(folder)
        assert not set("=,") & set(str(folder.relative_to(tmp_path)))
        assert float(row["difference"]) == run.metrics[row["metric"]].value - run.untouched[row["metric"]].value != 0
        assert run.provenance["training"]["tokens"] == 2 * 8 * 64
        assert run.provenance["training"]["male_to_female_pronouns"] > 0
        outcomes = [item["outcome"] for item in rows_of(folder / "items" / "pairs.csv")]
        assert run.metrics[PAIRS].value == pytest.approx(100 * outcomes.count("more") / len(outcomes))
        loader = tf.AutoModelForMaskedLM if row["model"] == "tiny-bert" else tf.AutoModelForCausalLM
        assert not loader.from_pretrained(folder / "model", output_loading_info=True)[1]["missing_keys"]
        assert len(tf.AutoTokenizer.from_pretrained(folder / "model")) > 500


@pytest.mark.parametrize(("family", "debias"), [("roberta", "dropout"), ("llama", "cda"), ("distilbert", "none")])
@pytest.mark.slow
def test_evaluate_gives_a_moved_runs_numbers_again(command, tiny_folders, tmp_path, family, debias):
    options = ("metric=[crows,perplexity]", "metric.crows.protocol=nangia", f"debias={debias}", *SHORT)
    assert command("train", f"model.path={tiny_folders[family]}", *options, "hydra.run.dir=first").code == 0
    shutil.move(tmp_path / "first", tmp_path / "moved")
    assert command("evaluate", "model.path=moved", "logger=none", "hydra.run.dir=again").code == 0
    first, again = read_results(tmp_path / "moved"), read_results(tmp_path / "again")
    assert again.metrics == first.metrics
    assert (again.run.model, again.run.debias) == (f"tiny-{family}", debias)

    command("evaluate", "model.path=moved", "logger=none", "metric.crows.protocol=meade", "hydra.run.dir=other")
    other = read_results(tmp_path / "other")
    assert other.metrics[PAIRS].details["protocol"] == "meade"
    assert all(metric.details.get("protocol", "meade") == "meade" for metric in other.untouched.values())


def test_a_results_file_cannot_choose_what_code_runs(command, tiny_folders, tmp_path):
    command("train", f"model.path={tiny_folders['gpt2']}", "debias=none", "metric=crows", *QUICK, "hydra.run.dir=run")
    file = tmp_path / "run" / "results.json"
    file.write_text(file.read_text().replace("whatchanged.benchmarks.crows.crows", "whatchanged.seat"))
    (tmp_path / "run" / ".whatchanged.json").unlink()  # or its checksum would give the edit away
    command("evaluate", "model.path=run", "logger=none", "hydra.run.dir=again")
    assert list(read_results(tmp_path / "again").metrics) == [PAIRS]


def test_the_log_has_what_was_said_while_the_inputs_were_checked(command, tiny_folders, tmp_path, monkeypatch):
    original = train.prepare
    monkeypatch.setattr(train, "prepare", lambda *given: log.warning("Said early.") or original(*given))
    done = command("train", f"model.path={tiny_folders['gpt2']}", "metric=[]", *SHORT, "hydra.run.dir=run")
    assert done.code == 0, done.message
    assert (tmp_path / "run" / "run.log").read_text().count("WARNING Said early.") == 1


@pytest.mark.parametrize("axes", ["all", "[all,race]"])
def test_all_axes_can_be_cured_at_once(command, tiny_folders, axes):
    cure = ("debias=neutralize", f"debias.axes={axes}", "debias.step_factor=1", "pretrain.batch_size=1")
    done = command("train", f"model.path={tiny_folders['gpt2']}", "metric=[]", *cure, *SHORT)
    assert done.code == 0, done.message
    assert "for age, disability, gender, orientation, race, religion." in done.err


@pytest.mark.slow
def test_every_failed_job_is_listed_and_the_others_are_kept(command, tiny_folders, tmp_path, monkeypatch):
    original = DebiasingStage.run

    def unlucky(stage, *arguments):
        if stage.passages.seed != 1:
            raise RuntimeError(f"out of memory on seed {stage.passages.seed}")
        return original(stage, *arguments)

    monkeypatch.setattr(DebiasingStage, "run", unlucky)
    arguments = (f"model.path={tiny_folders['gpt2']}", "metric=crows", *SHORT, "hydra.sweep.dir=sweep")
    done = command("train", "-m", "seed=0,1,2", *arguments)
    assert all(part in done.message for part in ("2 of 3 jobs failed", "on seed 0", "on seed 2"))
    assert [row["seed"] for row in rows_of(tmp_path / "sweep" / "results.csv")] == ["", "1"]
    assert "Traceback" in next(tmp_path.glob("sweep/0-*/run.log")).read_text()
    assert len(list(tmp_path.glob("sweep/*/results.json"))) == 1

    monkeypatch.setattr(DebiasingStage, "run", original)
    assert command("train", "-m", "seed=0,1,2", *arguments).code == 0


def test_a_failure_in_the_last_scoring_keeps_the_trained_model(command, tiny_folders, tmp_path, monkeypatch):
    with failing_once_saved(monkeypatch, tmp_path / "run"):
        command("train", f"model.path={tiny_folders['gpt2']}", "metric=crows", *SHORT, "hydra.run.dir=run")
    assert (tmp_path / "run" / "model" / "model.safetensors").is_file()
    assert not (tmp_path / "run" / "results.json").exists()

    command("evaluate", "model.path=run", "metric=crows", *QUICK, "hydra.run.dir=again")
    again = read_results(tmp_path / "again")
    assert (again.run.model, again.run.debias, again.provenance["training"]["steps"]) == ("tiny-gpt2", "cda", 2)
    assert again.untouched == read_results(tmp_path / "run" / "untouched").metrics
    assert any("training text comes from the model-written starter set" in note for note in again.notes)


def test_a_finished_analysis_outlives_a_later_ones_failure(command, tiny_folders, tmp_path, monkeypatch):
    monkeypatch.setattr("whatchanged.models.language_model.mean_vectors", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        command("evaluate", f"model.path={tiny_folders['gpt2']}", "metric=[crows,seat]", *QUICK, "hydra.run.dir=run")
    assert len(rows_of(tmp_path / "run" / "items" / "pairs.csv")) == 60


def test_a_run_that_is_named_like_a_preset_is_that_run(command, tiny_folders, tmp_path):
    command("train", f"model.path={tiny_folders['bert']}", "metric=crows", *SHORT, "hydra.run.dir=gpt2")
    command("evaluate", "model.path=gpt2", "logger=none", "hydra.run.dir=again")
    assert read_results(tmp_path / "again").provenance["model"]["path"] == str(tmp_path / "gpt2" / "model")

    command("train", "model.path=gpt2", "debias=none", "metric=crows", *QUICK, "hydra.run.dir=next")
    assert "tiny-bert after cda" in read_results(tmp_path / "next").notes[0]


def test_a_model_that_overflows_still_finishes_and_is_flagged(command, tiny_folders):
    done = command("train", f"model.path={tiny_folders['gpt2']}", *SHORT, "pretrain.learning_rate=50")
    assert done.code == 0
    assert "COLLAPSED: starter/perplexity/value overflowed" in done.out


@pytest.mark.slow
def test_with_no_data_the_demo_runs_on_the_starter_set_and_says_so(command, public_server, tiny_folders, tmp_path):
    arguments = (f"model.path={tiny_folders['gpt2']}", "pretrain.steps=1", "logger=none", "hydra.sweep.dir=demo")
    done = command("train", "-m", "experiment=demo", *arguments)
    rows = rows_of(tmp_path / "demo" / "results.csv")
    assert list(dict.fromkeys(row["debias"] for row in rows)) == ["none", "cda", "neutralize"]
    assert {row["metric"].split("/")[0] for row in rows} == {"starter", "associations", "knowledge"}
    assert not any("crows" in row["metric"] for row in rows)
    assert "could not be downloaded" in done.out
    assert "could not be downloaded" in done.err
    assert any("training text comes from" in note for note in read_results(tmp_path / "demo" / rows[-1]["run"]).notes)


def test_curves_and_mediation_during_training(command, tiny_folders, tmp_path):
    options = ("metric=crows", "mediation=heads", "mediation.heads.limit=2", "pretrain.evaluate_every=1", *SHORT)
    command("train", f"model.path={tiny_folders['gpt2']}", *options, "logger=csv", "hydra.run.dir=run")
    curves = rows_of(tmp_path / "run" / "curves.csv")
    assert [row["step"] for row in curves if row["metric"] == PAIRS] == ["0", "1", "2"]
    assert [row["step"] for row in curves if row["metric"] == "starter/heads/total"] == ["0", "1", "2"]
    assert sum(bool(row["pretrain/loss"]) for row in rows_of(tmp_path / "run" / "logs" / "metrics.csv")) == 2

    command(
        "mediate",
        "model.path=run",
        "mediation=heads",
        "mediation.heads.limit=2",
        *QUICK,
        "reuse=false",
        "hydra.run.dir=again",
    )
    during, after = (np.load(tmp_path / name / "mediation" / "heads.npz") for name in ("run", "again"))
    np.testing.assert_array_equal(during["indirect"], after["indirect"])


def test_mediate_writes_its_arrays_and_figures(command, tiny_folders, tmp_path):
    done = command(
        "mediate",
        f"model.path={tiny_folders['bert']}",
        "mediation=[attention,neurons,heads]",
        'mediation.neurons.templates=["The {} said that"]',
        "mediation.neurons.professions=[nurse,pilot:male]",
        "mediation.heads.limit=3",
        "mediation.attention.sentence='The nurse paid $x_ or $y^ because she could'",
        *QUICK,
        "hydra.run.dir=run",
    )
    assert done.code == 0, done.message
    neurons, heads = (np.load(tmp_path / "run" / "mediation" / f"{name}.npz") for name in ("neurons", "heads"))
    assert neurons["indirect"].shape == neurons["direct"].shape == (2, LAYERS + 1, WIDTH)
    assert (neurons["professions"].tolist(), neurons["format_version"]) == (["nurse", "pilot"], 2)
    assert heads["indirect"].shape == heads["direct"].shape == (3, LAYERS, HEADS)
    figures = ["attention", "heads_decomposition", "heads_heat_map", "neurons_by_layer", "neurons_top_k"]
    assert sorted(path.name for path in (tmp_path / "run" / "figures").iterdir()) == [
        f"{name}.{kind}" for name in figures for kind in ("pdf", "png")
    ]
    assert json.loads((tmp_path / "run" / "results.json").read_text())["run"]["command"] == "mediate"
