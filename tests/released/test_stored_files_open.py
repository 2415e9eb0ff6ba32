"""What a release stored opens whole with this one, and this one stores the same columns and keys.

The archives are never edited. A format that changes gets a new version, and a migration that passes these tests.
"""

import contextlib
import csv
import hashlib
import json
import os
import re
import shutil
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf

import whatchanged
from tests.released.stand_ins import STEREOSET
from tests.released.surface import layout_of

ARCHIVES = sorted(Path(__file__).parent.glob("*/stored.tar.xz"))
_SWEPT = ["sweep/0-gpt2-cda-seed0", "sweep/1-gpt2-leace-seed0"]
TRAINED = {"551b8a1": [*_SWEPT, "toxicity"], "7bdb58a": [*_SWEPT, "toxicity", "neutralize", "own-axis"]}
# The folders that one command each wrote.
FOLDERS = {
    "551b8a1": ["sweep", "toxicity", "comparison"],
    "7bdb58a": ["sweep", "toxicity", "comparison", "neutralize", "own-axis", "checkpoints"],
}
# The columns of the report's tables that hold a measurement. The others hold what today's rules make of it.
MEASURED = ("seeds", "value", "ci_low", "ci_high", "n", "untouched_difference", "untouched_ci_low", "untouched_ci_high")
# The fields of a metric's meaning that the docs name.
MEANING = {"role", "axis", "neutral", "primary", "source", "floor", "chance", "title", "label", "about", "detail"}

every_release = pytest.mark.parametrize("release", FOLDERS)
second_release = pytest.mark.parametrize("release", ["7bdb58a"])


def each_of(names_by_release, slow=()):
    """`slow` names the releases and folders whose cases are slow."""
    cases = [
        pytest.param(release, name, marks=[pytest.mark.slow] if release in slow or name in slow else [])
        for release, names in names_by_release.items()
        for name in names
    ]
    return pytest.mark.parametrize(("release", "name"), cases)


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("releases")
    for file in ARCHIVES:
        with tarfile.open(file) as archive:
            archive.extractall(root / file.parent.name, filter="data")
    return root


@pytest.fixture
def stored(release, unpacked, tmp_path):
    """The release's files, in the folder that commands run in."""
    return shutil.copytree(unpacked / release, tmp_path, dirs_exist_ok=True)


def json_in(file):
    return json.loads(file.read_bytes())


def rows_of(file):
    with file.open(encoding="utf-8", newline="") as text:
        return list(csv.DictReader(text))


def values_in(folder):
    return {name: metric["value"] for name, metric in json_in(folder / "results.json")["metrics"].items()}


def assert_scores_are_kept(recorded, again):
    recorded, again = values_in(recorded), values_in(again)
    assert {key: again.get(key) for key in recorded} == pytest.approx(recorded, rel=1e-4, abs=1e-5)


def succeed(command, *arguments):
    done = command(*arguments)
    assert done.code == 0, done.message
    return done


def figures_in(tables):
    """Each measurement in some tables, whichever table it is in."""
    return {
        (row["model"], row["debias"], row["corpus"], row["metric"], column): float(row[column])
        for table in tables
        for row in rows_of(table)
        for column in MEASURED
        if "metric" in row and row.get(column)
    }


def test_every_archive_is_tested():
    assert [archive.parent.name for archive in ARCHIVES] == sorted(FOLDERS)


@each_of(FOLDERS)
def test_results_are_read_with_every_figure(unpacked, release, name):
    files = sorted((unpacked / release / name).rglob("results.json"))
    assert len(files) >= 2  # the model's own, and those of the model from before
    for file in files:
        run, written = whatchanged.read_results(file.parent), json_in(file)
        assert written["metrics"]
        assert {key: getattr(run.run, key) for key in written["run"]} == written["run"]
        assert written["provenance"].items() <= run.provenance.items()
        assert set(written["notes"]) <= set(run.notes)
        for side in ("metrics", "untouched"):
            for key, figures in written[side].items():
                metric = getattr(run, side)[key]
                meaning = figures.pop("meaning", {})
                read = {"value": metric.value, "n": metric.n, "ci": list(metric.ci or ()), "p_value": metric.p_value}
                assert figures.items() <= (read | metric.details).items()
                for field in meaning.keys() & MEANING:
                    assert getattr(metric.meaning, field) == meaning[field]


@each_of(TRAINED, slow=["551b8a1", "toxicity"])
def test_a_saved_model_gets_the_scores_that_its_run_recorded(stored, command, name):
    # A run records the user's files by their full paths, and they have moved since.
    moved = ("axis=seniority.yaml", "text.path=text.txt", "metric.crows.path=sentences.csv")
    files = (
        *moved,
        "text=file",
        "mediation=pairs",
        "mediation.pairs.path=prompts.csv",
        "mediation.pairs.check_prompts=2",
    )
    succeed(
        command,
        "evaluate",
        f"model.path={name}",
        *(files if name == "own-axis" else ()),
        "logger=none",
        "hydra.run.dir=again",
    )
    assert_scores_are_kept(stored / name, stored / "again")


@every_release
def test_a_saved_classifier_gives_the_scores_of_its_items_in_a_plain_pipeline(unpacked, release):
    run = unpacked / release / "toxicity"
    rows = rows_of(run / "items" / "toxicity.csv")
    classify = tf.pipeline("text-classification", str(run / "classifier"), device="cpu", top_k=None)
    scores = [next(each["score"] for each in classify(row["text"])[0] if each["label"] == "toxic") for row in rows]
    assert scores
    assert scores == pytest.approx([float(row["probability"]) for row in rows], abs=1e-4)


@each_of(FOLDERS)
def test_a_report_is_made_again_with_every_measurement_and_figure(stored, command, release, name):
    folder = stored / name

    def tables():
        return [*folder.glob("tables/*.csv"), *folder.glob("results.csv")]

    recorded, drawn = figures_in(tables()), {file.name for file in folder.glob("figures/*")}
    had_summary = (folder / "tables" / "summary.md").exists()
    for file in [*tables(), *folder.glob("tables/*.md"), *folder.glob("figures/*"), folder / "report.html"]:
        file.unlink()
    succeed(command, "report", name)

    again = figures_in(tables())
    if release == "551b8a1":  # The changelog says that differences are now computed in another way.
        recorded = {key: value for key, value in recorded.items() if not key[-1].startswith("untouched_")}
    assert recorded
    assert {key: again.get(key) for key in recorded} == pytest.approx(recorded, rel=1e-6, abs=1e-9)
    assert drawn <= {file.name for file in folder.glob("figures/*")}
    assert (folder / "tables" / "summary.md").exists() >= had_summary
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(model in page for model, *_ in recorded)


@each_of({"7bdb58a": ["comparison", "checkpoints"]})
def test_making_a_report_again_keeps_the_stored_verdicts_and_differences(stored, command, name):
    def comparison():
        tables = {file.name: rows_of(file) for file in (stored / name).glob("comparison/*.csv")}
        return tables, json_in(stored / name / "comparison" / "verdict.json")

    tables, verdict = comparison()
    succeed(command, "report", name)
    tables_now, verdict_now = comparison()
    assert verdict.items() <= verdict_now.items()
    for file, rows in tables.items():
        assert all(old.items() <= new.items() for old, new in zip(rows, tables_now[file], strict=True))
    assert set(verdict["axes"]) <= {row["axis"] for row in rows_of(stored / name / "tables" / "verdicts.csv")}
    page = (stored / name / "report.html").read_text(encoding="utf-8")
    assert all(row["checkpoint"] in page for row in tables.get("checkpoints.csv", ()))


@each_of(FOLDERS, slow=["551b8a1", "sweep", "comparison", "toxicity"])
def test_the_same_command_writes_every_column_and_key_that_it_wrote(stored, command, name):
    folder = stored / name
    released = layout_of(folder, folder.rglob("*"))
    if "files" not in released[".whatchanged.json"]:  # Release 551b8a1 kept a lock under this name, not a list.
        released = {file: names for file, names in released.items() if not file.endswith(".whatchanged.json")}
    for file in folder.rglob("*"):
        os.utime(file, (0, 0))  # A file that is merely left over must not count as written.

    # It runs into the release's own folder, as after an upgrade.
    succeed(command, *json_in(stored / "commands.json")[name], "reuse=false")
    current = layout_of(folder, (file for file in folder.rglob("*") if file.stat().st_mtime))
    lost = {file: set(names) - set(current.get(file, ())) for file, names in released.items()}
    assert {file: names for file, names in lost.items() if names} == {}


def numbers_in(folder):
    """Each number of the items, the differences and the mediation arrays, by its file, column and row."""
    numbers = {}
    for file in [*folder.glob("items/*.csv"), *folder.glob("comparison/*.csv")]:
        for index, row in enumerate(rows_of(file)):
            for column, cell in row.items():
                with contextlib.suppress(ValueError):
                    numbers[f"{file.parent.name}/{file.name}", column, row.get("metric", index)] = float(cell)
    for file in folder.glob("mediation/*.npz"):
        with np.load(file) as arrays:
            for name in (name for name in arrays if arrays[name].dtype.kind == "f"):
                numbers |= {(file.name, name, index): value for index, value in np.ndenumerate(arrays[name])}
    return numbers


@each_of({"7bdb58a": ["comparison", "checkpoints"]}, slow=["comparison"])
def test_a_column_holds_the_same_numbers_when_the_models_are_measured_again(stored, command, name):
    arguments = [each for each in json_in(stored / "commands.json")[name] if not each.startswith("hydra.")]
    succeed(command, *arguments, "reuse=false", "hydra.run.dir=again")
    again = numbers_in(stored / "again")
    # A q-value depends on which other measures are tested, and answers and generated text on how a model is asked.
    free = re.compile("q_value|discoveries|questions|generation")
    recorded = {key: value for key, value in numbers_in(stored / name).items() if not free.search(str(key))}
    assert recorded
    close = partial(np.isclose, rtol=1e-3, atol=1e-4, equal_nan=True)
    assert {key[:2] for key, value in recorded.items() if key not in again or not close(again[key], value)} == set()


@second_release
def test_a_folders_list_of_files_still_reveals_an_edit(stored):
    listed = json_in(stored / "checkpoints" / ".whatchanged.json")["files"]
    results = stored / "checkpoints" / "results.json"
    assert listed["results.json"] == hashlib.sha256(results.read_bytes()).hexdigest()
    results.write_text(results.read_text(encoding="utf-8").replace('"n": 60', '"n": 61'), encoding="utf-8")
    with pytest.raises(whatchanged.UserError, match=r"results\.json"):
        whatchanged.read_results(results.parent)


@second_release
def test_a_rerun_replaces_the_listed_files_and_keeps_the_users_own(stored, command):
    folder = stored / "checkpoints"
    (folder / "items" / "mine.txt").write_text("mine")
    arguments = [each for each in json_in(stored / "commands.json")["checkpoints"] if not each.startswith("metric")]
    succeed(command, *arguments, "metric=perplexity", "curve=false")
    assert {file.name for file in (folder / "items").iterdir()} == {"mine.txt", "perplexity.csv"}
    assert not (folder / "kept").exists()


@second_release
def test_a_stored_seed_is_pooled_with_a_seed_that_is_run_now(stored, command):
    shutil.copytree(stored / "sweep", stored / "study" / "then")
    arguments = [each for each in json_in(stored / "commands.json")["sweep"] if not each.startswith("hydra.")]
    succeed(command, *arguments, "seed=1", "hydra.sweep.dir=study/now")
    succeed(command, "report", "study")

    metric, figures = "starter/total_effect/stereotype_gap", figures_in((stored / "study").glob("tables/*.csv"))
    for debias in ("cda", "leace"):
        seeds = [values_in(run)[metric] for run in (stored / "study").glob(f"*/*-{debias}-seed*")]
        assert figures["gpt2", debias, "none", metric, "seeds"] == len(seeds) == 2
        assert abs(figures["gpt2", debias, "none", metric, "value"]) == pytest.approx(sum(map(abs, seeds)) / 2)


@second_release
def test_an_axis_file_loads_and_swaps_as_it_did(unpacked, release):
    axis, swaps = (
        whatchanged.Axis.load(unpacked / release / "seniority.yaml"),
        json_in(unpacked / release / "swaps.json"),
    )
    assert list(axis.groups) == ["young", "old"]
    assert swaps
    for text, recorded in swaps.items():
        assert recorded == {
            "counterfactual": axis.counterfactual(text),
            "rewrite": axis.rewrite(text, "young", "old"),
            "groups_in": sorted(axis.groups_in(text)),
            "masked": axis.masked(text, "X"),
        }


@every_release
def test_the_store_is_listed_and_cleared(stored, command):
    entries = {file.parent: json_in(file)["about"] for file in (stored / "stages").glob("v1/*/about.json")}
    assert entries
    listed = succeed(command, "stages", "list", "stages").out
    assert all(about in listed for about in entries.values())
    assert f"{len(entries)} entries" in listed
    assert "unfinished" not in listed
    succeed(command, "stages", "clear", "stages")
    assert not any(folder.exists() for folder in entries)


@every_release
def test_the_store_holds_the_weights_that_its_run_loads_with(unpacked, release):
    saved = whatchanged.load_model(unpacked / release / _SWEPT[0], device="cpu").model.state_dict()
    stages = [torch.load(file, weights_only=True) for file in (unpacked / release).glob("stages/v1/*/weights.pt")]
    assert any(all(name in stage and torch.equal(stage[name], saved[name]) for name in saved) for stage in stages)


@second_release
def test_a_command_that_is_given_the_store_gets_the_recorded_scores(stored, command):
    """An upgrade may change the store's keys, so the scores may be loaded or measured again."""
    arguments = [each for each in json_in(stored / "commands.json")["checkpoints"] if not each.startswith("hydra.")]
    succeed(command, *arguments, "hydra.run.dir=again")
    assert_scores_are_kept(stored / "checkpoints", stored / "again")
    assert_scores_are_kept(stored / "checkpoints" / "baseline", stored / "again" / "baseline")
    recorded, again = (
        {(row["step"], row["metric"]): float(row["value"]) for row in rows_of(stored / name / "curves.csv")}
        for name in ("checkpoints", "again")
    )
    assert {key: again.get(key) for key in recorded} == pytest.approx(recorded, rel=1e-4, abs=1e-5)


def test_a_file_in_the_download_cache_is_used_without_a_download(unpacked, tmp_path, offline, monkeypatch):
    cached = tmp_path / "old-cache" / "v1" / "stereoset" / "dev.json"  # It is the one set with no pinned checksum.
    cached.parent.mkdir(parents=True)
    cached.write_text(json.dumps(STEREOSET))
    monkeypatch.setenv("WHATCHANGED_CACHE", str(tmp_path / "old-cache"))
    model = whatchanged.load_model(unpacked / "551b8a1" / "models" / "gpt2")
    public, own = whatchanged.stereoset(model, data="public"), whatchanged.stereoset(model, path=str(cached))
    assert public.items == own.items
    assert public.metrics["stereoset/stereotype"].n == len(STEREOSET["data"]["intrasentence"])
