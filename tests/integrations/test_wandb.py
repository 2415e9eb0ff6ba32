import json
import math
import os
import re
import struct
from dataclasses import replace
from types import SimpleNamespace

import pytest
import wandb

from tests.corpora import comments, defaults, write_csv
from whatchanged import read_results
from whatchanged.benchmarks.total_effect import gender_kept
from whatchanged.config import LoggerConfig
from whatchanged.debias.stages.pretraining import DebiasingStage
from whatchanged.integrations import wandb_dashboard as dashboard
from whatchanged.integrations import wandb_run as tracking
from whatchanged.results import RunLabel

SHORT = ("data=starter", "metric=crows", "pretrain.steps=2")

KEY = "0" * 40
LOGIN = f"login --no-verify {KEY}"
LABEL = RunLabel("train", "bert", "cda", "none", 0)


def stored_records(folder):
    """What W&B would upload: its transaction log is LevelDB's, in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    content, at, pending, records = file.read_bytes(), 7, b"", []
    while at + 7 <= len(content):
        if (room := 32768 - at % 32768) < 7:
            at += room
            continue
        _, size, kind = struct.unpack_from("<IHB", content, at)
        pending += content[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):  # a whole record, or its last part
            records.append(Record.FromString(pending))
            pending = b""
    return records


def stored_run(folder):
    records = stored_records(folder)

    def values(items):
        return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}

    run = next(record.run for record in records if record.HasField("run"))
    history = [values(record.history.item) for record in records if record.HasField("history")]
    exit_code = next(record.exit.exit_code for record in records if record.HasField("exit"))
    return run, values(run.config.update), history, exit_code


@pytest.mark.slow
def test_each_job_is_one_run_with_its_config_curves_metrics_and_exit_code(command, tiny_folders, tmp_path, monkeypatch):
    original = DebiasingStage.run
    monkeypatch.setattr(
        DebiasingStage, "run", lambda stage, *rest: original(stage, *rest) if stage.passages.seed else 1 / 0
    )
    monkeypatch.delenv("WANDB_ERROR_REPORTING", raising=False)
    heads = ("mediation=heads", "mediation.heads.limit=2")
    done = command(
        "train", "-m", "seed=0,1", f"model.path={tiny_folders['gpt2']}", *SHORT, *heads, "hydra.sweep.dir=study"
    )
    folders = sorted(tmp_path.glob("study/*-seed*"))
    (failed, _, _, failed_code), (run, config, history, code) = map(stored_run, folders)
    assert (failed_code, code) == (1, 0)
    assert failed.run_id != run.run_id
    assert failed.run_group == run.run_group == "study"
    assert [config[key] for key in ("model", "debias", "corpus", "seed")] == ["tiny-gpt2", "cda", "none", 1]
    assert config["settings"]["pretrain"]["steps"] == 2
    assert sum("pretrain/loss" in row for row in history) == 2
    last = {key: value for row in history for key, value in row.items()}
    for name, metric in read_results(folders[1]).metrics.items():
        assert last[name] == metric.value
    assert any(key.startswith("figures/heads_heat_map") for key in last)
    assert done.err.count("wandb sync") == 3  # the sweep's report is a run too
    assert os.environ["WANDB_ERROR_REPORTING"] == "false"
    updates = (item for record in stored_records(folders[1]) for item in record.summary.update)
    verdict = json.loads((folders[1] / "comparison" / "verdict.json").read_bytes())["verdict"]
    assert [json.loads(item.value_json) for item in updates if item.key == "verdict"] == [verdict]
    axes = [record.metric for record in stored_records(folders[1]) if record.HasField("metric")]
    assert ("*", tracking.STEP) in [(metric.glob_name, metric.step_metric) for metric in axes]


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Run.log"])
def test_its_failure_never_costs_a_run(command, tiny_folders, tmp_path, monkeypatch, broken):
    monkeypatch.setattr(broken, lambda *_, **__: 1 / 0)
    done = command("train", f"model.path={tiny_folders['gpt2']}", *SHORT, "hydra.run.dir=run")
    assert done.err.count("W&B failed") == 1
    assert read_results(tmp_path / "run").metrics


@pytest.fixture
def user(server, tmp_path, monkeypatch):
    """A new session of a user who has never used W&B. Whatever it sent would go to the loopback server, and fail."""
    from click.testing import CliRunner
    from wandb.cli.cli import cli

    def run_wandb(*arguments):
        wandb.teardown()  # each command is a session of its own
        assert CliRunner().invoke(cli, arguments).exit_code == 0
        wandb.teardown()

    wandb.teardown()
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("WANDB_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", server.url)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    yield run_wandb
    wandb.teardown()
    assert not server.asked


@pytest.fixture
def started(monkeypatch):
    """The options of each attempt to start a run. All of them fail."""
    attempts = []
    monkeypatch.setattr("wandb.init", lambda **options: attempts.append(options) or 1 / 0)
    return attempts


def start_a_run(folder):
    with tracking.wandb_run(LoggerConfig("wandb"), folder, LABEL, None, {}) as run:
        assert run is None


@pytest.mark.parametrize(
    ("commands", "variables", "expected"),
    [
        ([], {}, ["offline"]),
        ([], {"WANDB_MODE": "online"}, ["offline"]),
        ([], {"WANDB_API_KEY": KEY}, ["online", "offline"]),
        ([], {"WANDB_API_KEY": "cut short"}, ["offline"]),
        ([LOGIN], {}, ["online", "offline"]),
        ([f"{LOGIN} --host https://wandb.invalid"], {}, ["online", "offline"]),
        ([LOGIN], {"WANDB_BASE_URL": "https://wandb.invalid"}, ["offline"]),
        ([LOGIN], {"WANDB_MODE": "offline"}, ["offline"]),
        ([LOGIN], {"WANDB_MODE": "disabled"}, ["disabled"]),
        ([LOGIN, "offline"], {}, ["offline"]),
        ([LOGIN, "disabled"], {}, ["disabled"]),
        ([LOGIN, "offline", "online"], {}, ["online", "offline"]),
        ([LOGIN, "offline"], {"WANDB_MODE": "online"}, ["online", "offline"]),
    ],
)
def test_the_login_and_the_mode_are_those_that_wandbs_own_commands_left(
    user, started, monkeypatch, tmp_path, commands, variables, expected
):
    for line in commands:
        user(*line.split())
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    start_a_run(tmp_path / "run")
    assert [options["mode"] for options in started] == expected


def test_a_login_of_an_older_wandb_still_counts(user, tmp_path):
    (tmp_path / "netrc").write_text(f"machine api.wandb.ai login user password {KEY}")
    assert tracking.wandb_mode() == "online"


def test_wandb_offline_holds_where_wandb_dir_is_set(user, monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_DIR", str(tmp_path / "scratch"))
    user(*LOGIN.split())
    user("offline")
    assert tracking.wandb_mode() == "offline"


def test_wandb_offline_holds_where_hydra_changes_the_folder(user, started, command, tiny_folders):
    user(*LOGIN.split())
    user("offline")
    done = command("evaluate", f"model.path={tiny_folders['gpt2']}", *SHORT[:2], "hydra.job.chdir=true")
    assert (done.code, [options["mode"] for options in started]) == (0, ["offline"])


def test_a_mistyped_mode_sends_no_job_of_a_sweep_online(user, started, monkeypatch, tmp_path, caplog):
    user(*LOGIN.split())
    monkeypatch.setenv("WANDB_MODE", "ofline")
    for _ in range(2):
        start_a_run(tmp_path)
    assert not started
    assert caplog.text.count("W&B refuses its setting 'mode'") == 2


def test_the_project_in_wandbs_settings_is_used(user, started, tmp_path):
    (tmp_path / "wandb").mkdir()
    (tmp_path / "wandb" / "settings").write_text("[default]\nproject = thesis\n")
    start_a_run(tmp_path)
    assert started[0]["project"] == "thesis"


def test_the_dashboard_averages_the_seeds_of_an_arm_and_nothing_else(started, tmp_path):
    def group(sweep="a/study", seed=0, steps=50):
        settings, folder = {"seed": seed, "pretrain": {"steps": steps}}, tmp_path / sweep / f"seed{seed}"
        with tracking.wandb_run(LoggerConfig("wandb"), folder, replace(LABEL, seed=seed), folder.parent.name, settings):
            return tuple(started[-1]["config"][key.name] for key in runs.groupby)

    runs = dashboard.build_workspace("entity", "project").runset_settings
    assert group() == group(seed=1)
    assert len({group(), group(steps=2000), group(sweep="a/other"), group(sweep="b/study")}) == 4


def test_the_dashboard_has_room_for_every_run_of_the_papers_study():
    swept = defaults("experiment/paper")["hydra"]["sweeper"]["params"]
    runs = math.prod(len(values.split(",")) for values in swept.values())
    workspace = dashboard.build_workspace("entity", "project")
    sent = workspace._to_model().spec.model_dump_json(by_alias=True, exclude_none=True)
    plots = [panel for section in workspace.sections for panel in section.panels if hasattr(panel, "max_runs_to_show")]
    limits = [int(limit) for limit in re.findall(r'"(?:maxRuns|limit|barLimit)":(\d+)', sent)]
    assert len(limits) > len(plots) > 0
    assert min(limits) > runs == 72
    assert '"name":"arm"},"op":"!=","value":null' in sent  # runs with no arm would be one group


@pytest.mark.slow
def test_every_panel_of_the_dashboard_names_a_key_that_runs_log(
    command, tiny_folders, tmp_path, public_data, monkeypatch
):
    monkeypatch.setattr(gender_kept, "LEAST_DEFINITIONAL_GAP", -100)  # a random model has no gender
    monkeypatch.setitem(
        gender_kept.MEANINGS, "definitional_gap", replace(gender_kept.MEANINGS["definitional_gap"], least=-100)
    )
    small = ["pretrain.steps=1", "finetune.steps=1", "fairness=[swap,templates]", "weight_swap=true"]
    small += ["mediation=[neurons,heads,attention]", "mediation.heads.limit=2", "mediation.neurons.check_prompts=1"]
    small += [f'{key}.templates=["The {{}} said that"]' for key in ("mediation.neurons", "metric.total_effect")]
    small += ["corpus=file", f"corpus.path={write_csv(tmp_path / 'a.csv', ['text', 'label'], comments())}"]
    done = command("train", "-m", f"model.path={tiny_folders['gpt2']}", *small, "hydra.sweep.dir=study")
    assert done.code == 0, done.message
    (_, config, history, _), (report, _, summary, _) = (
        stored_run(folder) for folder in (*tmp_path.glob("study/*-seed0"), tmp_path / "study")
    )
    logged = {key for row in history for key in row}

    workspace, named = dashboard.build_workspace("entity", "project"), set()
    for panel in (panel for section in workspace.sections for panel in section.panels):
        fields = [getattr(panel, name, None) for name in ("x", "y", "metrics", "media_keys", "table_name")]
        keys = [key for field in fields if field for key in (field if isinstance(field, list) else [field])]
        assert keys
        named |= {getattr(key, "name", key) for key in keys}
    assert {key for key in named if key not in logged and f"{key}/_type" not in logged} == set()
    assert set(dashboard.GROUPED_BY) <= set(config)
    assert "total_effect/stereotype_gap" in workspace._to_model().spec.model_dump_json()

    assert (report.run_group, report.job_type) == ("study", "report")
    assert {"report/_type", "tables/table1/_type", "tables/claims/_type"} <= {key for row in summary for key in row}
    (log,) = tmp_path.glob("study/wandb/offline-run-*/*.wandb")
    assert f"report-{report.run_id}".encode() in log.read_bytes()


def test_the_dashboard_is_saved_only_for_a_user_who_is_logged_in_and_online(user, command, monkeypatch):
    saved = lambda workspace: SimpleNamespace(url=f"{workspace.entity}/{workspace.project}")  # noqa: E731
    monkeypatch.setattr("wandb_workspaces.workspaces.Workspace.save", saved)
    arguments = ("dashboard", "--entity", "team", "--project", "study")
    assert "wandb login" in command(*arguments).message
    user(*LOGIN.split())
    assert command(*arguments).out == "Dashboard: team/study\n"
    for mode in ("offline", "disabled"):
        user(mode)
        assert f"W&B is {mode}. Run `wandb online`" in command(*arguments).message
    user("enabled")
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert "WANDB_MODE is offline" in command(*arguments).message
