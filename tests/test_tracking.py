import json
import os
import struct

import pytest

from whatchanged import read_results, tracking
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
    assert done.err.count("wandb sync") == 2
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
