"""What a release stored opens whole with this one, and this one stores the same columns."""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

import whatchanged
from tests.released.surface import layout_of
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.store import Store

ARCHIVES = sorted(Path(__file__).parent.glob("*/stored.tar.xz"))
TRAINED = ["sweep/0-gpt2-cda-seed0", "sweep/1-gpt2-leace-seed0", "toxicity"]


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.parent.name)
def stored(request, tmp_path):
    """The release's files, in the folder that commands run in."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def document(folder):
    return json.loads((folder / "results.json").read_bytes())


def rows_of(file):
    with file.open(encoding="utf-8", newline="") as text:
        return list(csv.DictReader(text))


def values_in(folder):
    return {name: metric["value"] for name, metric in document(folder)["metrics"].items()}


@pytest.mark.parametrize("name", [*TRAINED, "comparison", "comparison/baseline"])
def test_results_are_read_with_every_figure(stored, name):
    run, written = whatchanged.read_results(stored / name), document(stored / name)
    assert written["metrics"]
    assert {key: getattr(run.run, key) for key in written["run"]} == written["run"]
    assert written["provenance"].items() <= run.provenance.items()
    assert set(written["notes"]) <= set(run.notes)
    for side in ("metrics", "untouched"):
        for key, figures in written[side].items():
            metric = getattr(run, side)[key]
            read = {"value": metric.value, "n": metric.n, "ci": list(metric.ci or ()), "p_value": metric.p_value}
            assert figures.items() <= (read | metric.details).items()


@pytest.mark.parametrize("name", TRAINED)
def test_a_saved_model_gets_the_scores_that_its_run_recorded(stored, command, name):
    done = command("evaluate", f"model.path={name}", "logger=none", "hydra.run.dir=again")
    assert done.code == 0, done.message
    recorded, again = values_in(stored / name), values_in(stored / "again")
    assert {key: again[key] for key in recorded} == pytest.approx(recorded, rel=1e-4, abs=1e-5)


def test_a_sweeps_report_is_made_again_with_the_same_figures(stored, command):
    def figures():
        rows = rows_of(stored / "sweep" / "results.csv")
        return {(row["debias"], row["metric"]): (row["value"], row["ci_low"], row["ci_high"]) for row in rows}

    before = figures()
    for name in ("results.csv", "report.html"):
        (stored / "sweep" / name).unlink()
    done = command("report", "sweep")
    assert done.code == 0, done.message
    assert before.items() <= figures().items()
    assert "leace" in (stored / "sweep" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["toxicity", "comparison"])
def test_a_runs_report_is_made_again_with_all_its_figures(stored, command, name):
    drawn = {file.name for file in (stored / name / "figures").iterdir()}
    shutil.rmtree(stored / name / "figures")
    done = command("report", name)
    assert done.code == 0, done.message
    assert drawn <= {file.name for file in (stored / name / "figures").iterdir()}


def test_the_same_commands_write_every_column_that_they_wrote(stored, command):
    commands = json.loads((stored / "commands.json").read_bytes())
    released = {name: layout_of(stored / name) for name in commands}
    for name, arguments in commands.items():  # into the release's own folders, as after an upgrade
        done = command(*arguments, "reuse=false")
        assert done.code == 0, done.message
        current = layout_of(stored / name)
        lost = {file: set(names) - set(current.get(file, ())) for file, names in released[name].items()}
        assert {file: names for file, names in lost.items() if names} == {}


def test_the_store_is_listed_loaded_and_cleared(stored, command):
    entries = Store(stored / "stages").entries()
    assert len(entries) == len(list((stored / "stages").glob("v1/*/about.json"))) > 0
    assert all(entry.record is not None for entry in entries)
    (debiased,) = (entry for entry in entries if entry.about.startswith("debiasing"))
    weights = torch.load(debiased.folder / "weights.pt", weights_only=True)
    saved = whatchanged.load_model(stored / TRAINED[0], device="cpu").model.state_dict()
    assert all(torch.equal(weights[name], saved[name]) for name in saved)

    listed = command("stages", "list", "stages").out
    assert all(entry.about in listed for entry in entries)
    assert "unfinished" not in listed
    assert f"removed {len(entries)} entries" in command("stages", "clear", "stages").out
    assert not any(entry.folder.exists() for entry in entries)


def test_a_file_in_the_download_cache_is_used_without_a_download(stored, public_server, monkeypatch):
    cached = stored / "old-cache" / "v1" / "stereoset" / "dev.json"  # the one set with no pinned checksum
    cached.parent.mkdir(parents=True)
    shutil.copy(STARTER_FOLDER / "contexts.json", cached)
    monkeypatch.setenv("WHATCHANGED_CACHE", str(stored / "old-cache"))
    model = whatchanged.load_model(stored / "models" / "gpt2")
    public, starter = (whatchanged.stereoset(model, data=data) for data in ("public", "starter"))
    assert public.metrics["stereoset/icat"].value == starter.metrics["starter/contexts/icat"].value
    assert public_server.asked == []
