import json
import os
import struct
from types import SimpleNamespace

import pytest

from tests.corpora import comments, write_csv
from whatchanged import dashboard, read_results, tracking
from whatchanged.training.debiasing_stage import DebiasingStage

SHORT = ("data=starter", "metric=crows", "pretrain.steps=2")


def stored_run(folder):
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

    def values(items):
        return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}

    run = next(record.run for record in records if record.HasField("run"))
    history = [values(record.history.item) for record in records if record.HasField("history")]
    exit_code = next(record.exit.exit_code for record in records if record.HasField("exit"))
    return run, values(run.config.update), history, exit_code


def test_each_job_is_one_run_with_its_config_curves_metrics_and_exit_code(command, tiny_folders, tmp_path, monkeypatch):
    original = DebiasingStage.run
    monkeypatch.setattr(
        DebiasingStage, "run", lambda stage, *rest: original(stage, *rest) if stage.config.seed else 1 / 0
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


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Run.log"])
def test_its_failure_never_costs_a_run(command, tiny_folders, tmp_path, monkeypatch, broken):
    monkeypatch.setattr(broken, lambda *_, **__: 1 / 0)
    done = command("train", f"model.path={tiny_folders['gpt2']}", *SHORT, "hydra.run.dir=run")
    assert done.err.count("W&B failed") == 1
    assert read_results(tmp_path / "run").metrics


@pytest.mark.parametrize(
    ("asked", "login", "expected"),
    [
        (None, None, "offline"),
        (None, "key", "online"),
        (None, "netrc", "online"),
        ("offline", "key", "offline"),
        ("disabled", None, "disabled"),
        ("online", None, "offline"),
    ],
)
def test_it_goes_online_only_where_it_need_not_prompt(monkeypatch, tmp_path, asked, login, expected):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    host = "api.wandb.ai" if login == "netrc" else "example.org"
    (tmp_path / "netrc").write_text(f"machine {host} login user password made-up")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    if asked:
        monkeypatch.setenv("WANDB_MODE", asked)
    if login == "key":
        monkeypatch.setenv("WANDB_API_KEY", "made-up")
    assert tracking.wandb_mode() == expected


def test_every_panel_of_the_dashboard_names_a_key_that_runs_log(command, tiny_folders, tmp_path, public_data):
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


def test_the_dashboard_is_saved_for_a_user_who_is_logged_in_and_never_prompts(command, monkeypatch, tmp_path):
    assert "WANDB_MODE is offline" in command("dashboard").message
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setattr(dashboard, "logged_in", lambda: False)
    assert "wandb login" in command("dashboard").message
    monkeypatch.setattr(dashboard, "logged_in", lambda: True)
    saved = lambda workspace: SimpleNamespace(url=f"{workspace.entity}/{workspace.project}")  # noqa: E731
    monkeypatch.setattr("wandb_workspaces.workspaces.Workspace.save", saved)
    assert command("dashboard", "--entity", "team", "--project", "study").out == "Dashboard: team/study\n"
