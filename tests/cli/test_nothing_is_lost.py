"""Reruns, failures and clearing delete only what the product wrote, and a damaged file never gives a number."""

import errno
import json
import shutil

import pytest
import transformers as tf
from safetensors import SafetensorError

from whatchanged import UserError, load_model, read_results
from whatchanged.training.module import StageModule

pytestmark = pytest.mark.slow

PAIRS = "starter/pairs/gender"
OWN_FILES = [
    "notes.md",
    *("figures/mine.png", "tables/mine.csv", "logs/server.log", "items/mine.csv", "model/NOTES.txt"),
    *("untouched/items/mine.csv", "comparison/deep/er/mine.txt"),
]


@pytest.fixture
def train(command, tiny_folders):
    def run(*overrides, code=0):
        usual = (f"model.path={tiny_folders['gpt2']}", "data=starter", "logger=csv", "metric=crows")
        done = command("train", *usual, "pretrain.steps=1", "hydra.run.dir=run", *overrides)
        assert done.code == code, done.message
        return done

    return run


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my own {name}")


def are_intact(folder, names):
    return [(folder / name).read_text() for name in names] == [f"my own {name}" for name in names]


def contents(folder):
    """All but the log, Hydra's files and the store."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != "run.log")
    return {file: file.read_bytes() for file in files if not {".hydra", "outputs"} & set(file.parts)}


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def overwrite(file):
    content = file.read_bytes()
    middle = len(content) // 2
    file.write_bytes(content[:middle] + bytes(16) + content[middle + 16 :])


@pytest.mark.parametrize("place", ["run", "."])
def test_reruns_and_clearing_leave_the_users_files(train, command, tmp_path, monkeypatch, place):
    folder, here = tmp_path / place, f"hydra.run.dir={place}"
    train(here, "metric=[crows,perplexity]")
    plant(folder, OWN_FILES)

    train(here, "seed=1")
    assert read_results(folder).run.seed == 1
    assert not (folder / "items" / "perplexity.csv").exists()
    assert are_intact(folder, OWN_FILES)

    before = contents(folder)
    train(here, "pretrain.learning_rate=1e30", code=1)
    with monkeypatch.context() as late, pytest.raises(ZeroDivisionError):
        late.setattr("whatchanged.workflows.job.Job.finish", lambda *_: 1 / 0)
        train(here, "seed=2")
    with monkeypatch.context() as interrupted:
        interrupted.setattr(StageModule, "on_train_start", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        train(here, "seed=3", code=130)
    assert command("stages", "clear").code == 0
    assert contents(folder) == before
    assert load_model(folder).history.run == read_results(folder).run


def test_a_project_with_its_own_logs_is_not_taken_for_a_run(train, tmp_path):
    plant(tmp_path, ["logs/server.log"])
    assert "'logs'" in train("hydra.run.dir=.", code=1).message
    assert are_intact(tmp_path, ["logs/server.log"])


def test_a_file_that_the_user_edited_or_put_in_the_way_is_kept(train, tmp_path):
    train()
    names = ["tables/table1.tex", "items/perplexity.csv"]
    plant(tmp_path / "run", [*names, "model/README.md"])
    assert "kept" in train("metric=[crows,perplexity]").err
    (kept,) = (tmp_path / "run" / "kept").iterdir()
    assert are_intact(kept, names)
    assert are_intact(tmp_path / "run", ["model/README.md"])
    assert "tabular" in (tmp_path / "run" / names[0]).read_text()


def test_making_the_report_again_leaves_the_users_figures(train, command, tmp_path):
    train()
    plant(tmp_path / "run", OWN_FILES)
    assert command("report", "run").code == 0
    assert are_intact(tmp_path / "run", OWN_FILES)


def test_a_rerun_does_not_replace_what_it_reads(train, tmp_path):
    train("corpus=starter", "finetune.steps=1", "fairness=[]")
    shutil.copytree(tmp_path / "run" / "classifier", tmp_path / "tuned")
    before = contents(tmp_path / "run")
    for reading in (
        ["model.path=run"],
        ["model.path=tuned", "model.parent=run"],
        ["text=file", "text.path=run/items/toxicity.csv"],
    ):
        assert "Choose another output folder" in train(*reading, code=1).message
    assert contents(tmp_path / "run") == before


def test_clearing_the_store_goes_by_what_it_wrote_and_not_by_name(train, command, tmp_path):
    train("paths.stages=store")
    entry = next(tmp_path.glob("store/v1/*/weights.pt")).parent.name
    names = ["notes.txt", f"v1/{'a' * 32}/weights.pt", f"v1/{'b' * 32}/about.json", f"v1/{entry}/mine.pt"]
    plant(tmp_path / "store", names)
    assert "removed 3 entries" in command("stages", "clear", "store").out
    assert are_intact(tmp_path / "store", names)
    assert not (tmp_path / "store" / "v1" / entry / "weights.pt").exists()


@pytest.mark.parametrize("damage", [truncate, overwrite])
def test_a_damaged_model_is_refused_by_name_and_made_again(train, tmp_path, damage):
    train()
    file = tmp_path / "run" / "model" / "model.safetensors"
    whole = file.read_bytes()
    damage(file)
    with pytest.raises(UserError, match=r"model\.safetensors has changed"):
        load_model(tmp_path / "run")
    assert "already holds" not in train().err
    assert file.read_bytes() == whole


@pytest.mark.parametrize("name", ["items/pairs.csv", "untouched/items/pairs.csv", "resamples/pairs.npz"])
def test_a_damaged_result_is_refused_by_name_and_made_again(train, command, tmp_path, name):
    train()
    file = tmp_path / "run" / name
    whole = file.read_bytes()
    truncate(file)
    assert f"{name} has changed" in command("report", "run").message
    train()
    assert file.read_bytes() == whole


def test_an_edited_figure_in_the_results_is_refused(train, tmp_path):
    train()
    file = tmp_path / "run" / "results.json"
    stored = json.loads(file.read_bytes())
    stored["metrics"][PAIRS]["value"] = 50
    file.write_text(json.dumps(stored))
    with pytest.raises(UserError, match=r"results\.json has changed"):
        read_results(file)


@pytest.mark.parametrize("damage", [truncate, overwrite])
@pytest.mark.parametrize("name", ["weights.pt", "record.json", "0.resamples.npz"])
def test_a_damaged_file_of_the_store_is_made_again(train, tmp_path, name, damage):
    train()
    files = list(tmp_path.glob(f"outputs/stages/v1/*/{name}"))
    for file in files:
        damage(file)
    assert train("hydra.run.dir=again").err.count(f"{name} is damaged") == len(files) > 0
    for written in ("model/model.safetensors", "comparison/metrics.csv"):
        assert (tmp_path / "again" / written).read_bytes() == (tmp_path / "run" / written).read_bytes()


def test_one_benchmark_run_twice_keeps_both_results(train, tmp_path):
    twice = ("+metric.other._target_=whatchanged.benchmarks.crows.crows", "+metric.other.protocol=nangia")
    train(*twice)
    run = read_results(tmp_path / "run")
    for side in (run.metrics, run.untouched):
        assert {name: metric.details["protocol"] for name, metric in side.items()} == {
            PAIRS: "meade",
            "starter/other/gender": "nangia",
        }
    first, second = ((tmp_path / "run" / "items" / name).read_text() for name in ("pairs.csv", "other.csv"))
    assert first != second


def test_a_classifiers_files_do_not_depend_on_whether_its_stage_was_reused(train, tmp_path):
    for folder in ("trained", "reused"):
        train("corpus=starter", "finetune.steps=1", "fairness=[]", f"hydra.run.dir={folder}")
    trained, reused = (
        {file.name: file.read_bytes() for file in (tmp_path / folder / "classifier").iterdir()}
        for folder in ("trained", "reused")
    )
    assert trained == reused


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), SafetensorError("No space left")])
def test_a_full_disk_while_a_model_is_saved_is_named_and_costs_no_training(train, tmp_path, monkeypatch, error):
    def filling(_, folder, **__):
        (folder / "model.safetensors").write_text("half of it")
        raise error

    with monkeypatch.context() as full:
        full.setattr(tf.PreTrainedModel, "save_pretrained", filling)
        assert "Could not save model/: " in train(code=1).message
    assert not (tmp_path / "run" / "model").exists()
    assert "Reusing the stage" in train().err


def test_a_truncated_record_of_a_failure_is_still_a_failure(command, tiny_folders, tmp_path):
    sweep = ("train", "-m", f"model.path={tiny_folders['gpt2']}", "data=starter", "logger=none", "metric=crows")
    sweep += ("pretrain.steps=1", "hydra.sweep.dir=sweep")
    assert "1 of 2 jobs failed" in command(*sweep, "pretrain.learning_rate=0.01,1e30").message
    (file,) = tmp_path.glob("sweep/*/failure.json")
    truncate(file)
    assert command("report", "sweep").code == 0
    assert "failure.json is damaged" in (tmp_path / "sweep" / "report.html").read_text(encoding="utf-8")
    assert command(*sweep, "pretrain.learning_rate=0.01,0.02").code == 0
    assert not file.exists()
