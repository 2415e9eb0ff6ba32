import shutil
import subprocess
import sys

import pytest

from tests.browser import opened
from tests.cli.test_runs import QUICK, SHORT, rows_of
from tests.corpora import comments, write_csv, write_rtgender
from tests.report.studies import write_run
from tests.tiny import HEADS, LAYERS, WIDTH, save_tiny, tiny_model
from whatchanged import read_results
from whatchanged.data.origin import STARTER_FOLDER
from whatchanged.workflows import dry_run

ONE_TEMPLATE = '["The {} said that"]'
FEW_NEURONS = (f"mediation.neurons.templates={ONE_TEMPLATE}", "mediation.neurons.check_prompts=1")
SCRIPT = "<script>console.error('she ran')</script><img src='http://127.0.0.1:9/x.png'> & he"


@pytest.mark.slow
def test_the_papers_grid_fills_every_cell_of_the_four_tables(command, tmp_path):
    models = [save_tiny(family, tmp_path / "tiny" / family, num_hidden_layers=2) for family in ("bert", "gpt2")]
    stand_ins = {
        "paths.jigsaw": write_csv(tmp_path / "train.csv", ["comment_text", "toxic"], comments()),
        "paths.rtgender": write_rtgender(tmp_path / "annotations.csv"),
        "metric.crows.path": STARTER_FOLDER / "pairs.csv",
        "metric.seat.path": shutil.copy(STARTER_FOLDER / "association.json", tmp_path / "sent-weat6.jsonl"),
        "metric.total_effect.path": STARTER_FOLDER / "professions.json",
        "mediation.neurons.path": STARTER_FOLDER / "professions.json",
        "metric.total_effect.templates": ONE_TEMPLATE,
    }
    budget = [
        f"{stage}.{key}" for stage in ("pretrain", "finetune") for key in ("steps=1", "batch_size=2", "max_length=16")
    ]
    small = (
        *budget,
        *FEW_NEURONS,
        "mediation.heads.limit=2",
        "fairness=[]",
        "refit.steps=1",
        *QUICK,
        "hydra.sweep.dir=paper",
        "seed=0",
    )
    tiny = ("model=bert", f"model.path={models[0]},{models[1]}")
    done = command(
        "train", "-m", "experiment=paper", *tiny, *small, *(f"{key}={value}" for key, value in stand_ins.items())
    )
    assert done.code == 0, done.message
    grid = {
        (model, debias, corpus)
        for model in ("bert", "gpt2")
        for debias in ("none", "control", "cda", "dropout")
        for corpus in ("none", "jigsaw", "rtgender")
    }
    for number in (1, 2, 3, 4):
        rows = rows_of(tmp_path / "paper" / "tables" / f"table{number}.csv")
        assert {(row["model"], row["debias"], row["corpus"]) for row in rows} == {
            each for each in grid if number != 3 or each[2] != "none"
        }
        for row in rows:
            assert all(row[key] for key in ("value", "ci_low", "ci_high")), row
            assert bool(row["control_ci_low"]) == (row["debias"] in ("cda", "dropout"))
            assert number == 3 or bool(row["untouched_ci_low"]) == (row["arm"] != "untouched")
    outcomes = {row["claim"]: row["verdict"] for row in rows_of(tmp_path / "paper" / "tables" / "claims.csv")}
    assert [number for number, outcome in outcomes.items() if outcome == "not run"] == [
        "6",
        "7",
    ]  # too few layers


@pytest.mark.slow
def test_a_dry_run_lists_jobs_and_tokens_and_touches_nothing(command, tmp_path):
    paper = command("train", "-m", "experiment=paper", "dry_run=true")
    assert "72 jobs. Debiasing: 9,437,184,000 tokens" in paper.out  # 9 runs x 2,000 x (512 x 512 + 256 x 1,024)
    laptop = command("train", "-m", "experiment=laptop", "dry_run=true").out
    assert [laptop.count(word) for word in ("jigsaw", "neurons", "heads", "weight swap")] == [4, 12, 6, 1]
    assert "Debiasing: 102,400 tokens" in command("train", "-m", "experiment=methods", "dry_run=true").out
    assert (paper.code, command("train", "dry_run=true").code) == (0, 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_sweeps_report_needs_only_result_files_and_is_whole_in_a_browser(command, tmp_path):
    model = save_tiny("gpt2", tmp_path / "gpt2")
    rows = [(f"{'fool' * (number % 2)} {number} {SCRIPT}", number % 2) for number in range(80)]
    corpus = write_csv(tmp_path / "train.csv", ["comment_text", "toxic"], rows)
    small = (
        *SHORT,
        *FEW_NEURONS,
        "finetune.steps=1",
        "mediation.heads.limit=3",
        "mediation.attention.limit=3",
        "fairness=swap",
    )
    arguments = ("model=gpt2", f"model.path={model}", "debias=control,cda", f"paths.jigsaw={corpus}", *small)
    done = command("train", "-m", "experiment=laptop", *arguments, "hydra.sweep.dir=sweep")
    assert done.code == 0, done.message
    assert "Report: sweep/report.html" in done.out
    jobs = sorted(path.name for path in tmp_path.glob("sweep/*-seed0"))
    assert jobs == ["0-gpt2-control-seed0", "1-gpt2-cda-seed0", "3-gpt2-cda-jigsaw-seed0"]
    assert [path.parents[1].name for path in tmp_path.glob("sweep/*/comparison/components.csv")] == [jobs[1]]

    tables = {file.name: file.read_bytes() for file in tmp_path.glob("sweep/tables/*")}
    moved = shutil.move(tmp_path / "sweep", tmp_path / "moved")
    for folder in (model, tmp_path / "outputs", moved / "tables", *moved.glob("*/model"), *moved.glob("*/classifier")):
        shutil.rmtree(folder)
    program = (
        "import sys; from whatchanged.cli.main import main; main(); assert not {'torch', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, "report", moved], check=True)
    assert {file.name: file.read_bytes() for file in moved.glob("tables/*")} == tables

    with opened(moved / "report.html") as (page, console, requests):
        assert (console, requests) == ([], [(moved / "report.html").as_uri()])
        page.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert SCRIPT in page.find_element("tag name", "body").text
        assert not page.find_elements("tag name", "script")
        widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 6
        assert min(widths) > 500
        assert page.find_element("tag name", "h1").text == "Did debiasing work?"
        assert page.find_element("id", "findings").rect["y"] < 400
        assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
        page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        assert page.execute_script("return document.documentElement.scrollWidth") == 390


def test_mediate_compares_any_two_checkpoints(command, tiny_folders, tmp_path):
    before = f"baseline={tiny_folders['bert']}"
    command("train", f"model.path={tiny_folders['bert']}", "metric=crows", *SHORT, "hydra.run.dir=after")
    options = (
        "mediation=[neurons,heads]",
        "mediation.heads.limit=3",
        "metric.crows.protocol=nangia",
        *FEW_NEURONS,
        *QUICK,
    )
    done = command("mediate", "model.path=after", before, *options, "hydra.run.dir=run")
    assert done.code == 0, done.message
    assert all(part in done.out for part in ("against tiny-bert", "May it ship?", "Report: run/report.html"))
    sheets = {file.stem: rows_of(file) for file in tmp_path.glob("run/comparison/*.csv")}
    assert list(sheets["neurons"][0])[:6] == ["layer", "neuron", "baseline", "model", "difference", "q_value"]
    assert list(sheets["heads"][0])[:6] == ["layer", "head", "baseline", "model", "difference", "q_value"]
    assert list(sheets["components"][0])[:4] == ["component", "share", "ci_low", "ci_high"]
    assert [len(sheets[name]) for name in ("neurons", "heads", "layers")] == [
        LAYERS * WIDTH,
        LAYERS * HEADS,
        2 * LAYERS,
    ]
    run = read_results(tmp_path / "run")
    assert run.untouched == read_results(tmp_path / "run" / "baseline").metrics
    assert run.untouched["starter/pairs/gender"].details["protocol"] == "nangia"
    (table,) = (row for row in rows_of(tmp_path / "run" / "tables" / "perplexity.csv") if row["debias"] == "cda")
    (own,) = (row for row in sheets["metrics"] if "perplexity" in row["metric"])
    assert (table["baseline_difference"], table["baseline_ci_low"]) == (own["difference"], own["ci_low"])
    assert float(own["ci_high"]) < 0

    refused = command("mediate", f"model.path={tiny_folders['gpt2']}", before, *QUICK, "hydra.run.dir=no")
    assert "one is causal and the other masked" in refused.message
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize(("name", "message"), [("nowhere", "is not a folder"), (".", "holds no finished run")])
def test_report_says_what_it_needs(command, name, message):
    assert message in command("report", name).message


def test_report_never_replaces_a_users_own_files_and_names_a_damaged_one(command, tmp_path):

    folder = write_run(tmp_path, "cda")
    (tmp_path / "results.csv").write_text("mine")
    assert "has 'results.csv'" in command("report", tmp_path).message
    assert (tmp_path / "results.csv").read_text() == "mine"
    (folder / "resamples" / "all.npz").write_bytes(b"PK")
    assert "all.npz is damaged" in command("report", folder).message
    (folder / "resamples" / "all.npz").unlink()
    assert command("report", folder).code == 0


@pytest.mark.slow
def test_runs_that_are_scored_again_keep_their_arms(command, tiny_folders, tmp_path):
    options = (f"model.path={tiny_folders['gpt2']}", "metric=perplexity", *SHORT, "hydra.sweep.dir=first")
    command("train", "-m", "debias=control,cda", "seed=0,1", *options)
    folders = ",".join(str(each) for each in sorted(tmp_path.glob("first/*-seed*")))
    assert command("evaluate", "-m", f"model.path={folders}", "logger=none", "hydra.sweep.dir=again").code == 0
    first, again = (rows_of(tmp_path / name / "tables" / "perplexity.csv") for name in ("first", "again"))
    assert again == first
    assert [(row["arm"], row["seeds"]) for row in again[1:]] == [("control", "2"), ("cda", "2")]
    assert "from an earlier sweep" in command("train", "-m", "debias=control", *options).err


def test_a_dry_run_estimates_time_and_disk_from_the_config(command, tmp_path, monkeypatch):
    model = tiny_model("gpt2").model
    model.config.save_pretrained(tmp_path / "config_only")
    monkeypatch.setattr(dry_run, "_product_rate", lambda *_: 6 * model.num_parameters() / dry_run._CPU_SHARE)
    budget = "pretrain.steps=100", "pretrain.batch_size=9", "pretrain.max_length=8"  # at one token a second
    done = command("train", "model.path=config_only", *budget, "trainer.accelerator=cpu", "dry_run=true")
    assert "about 2.0 hours" in done.out
    assert f"{2 * 4 * model.num_parameters() / 1000:.1f} kB of disk" in done.out  # the run's copy, and the store's
    assert "no estimate for ./absent" in command("train", "model.path=./absent", "dry_run=true").out
