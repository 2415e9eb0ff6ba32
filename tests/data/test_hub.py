"""`data fetch` against a loopback Hub, and runs on a machine that has only what it got."""

import hashlib
import io
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.corpora import comments
from whatchanged import read_results
from whatchanged.config import TextConfig, model_presets
from whatchanged.data import streaming
from whatchanged.data.download import cache_folder, sources
from whatchanged.data.text import load_text
from whatchanged.errors import UserError

WIKIPEDIA = TextConfig("wikipedia", "wikimedia/wikipedia", subset="20231101.en")
SHARD = "wikipedia/20231101.en/train-00001-of-00003.parquet"
QUICK = ("logger=none", "metric=[]", "fairness=[]", "pretrain.steps=1", "finetune.steps=1", "data=public")


def table(**columns):
    parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def card(**folders):
    configs = [
        {"config_name": name, "data_files": [{"split": "train", "path": f"{folder}/train-*"}]}
        for name, folder in folders.items()
    ]
    return f"---\nconfigs: {json.dumps(configs)}\n---\n".encode()


def wikipedia(subject="She"):
    prose = [
        f"{subject} was painter {number}, who lived and worked in a small town by the sea." for number in range(60)
    ]
    return {
        "README.md": card(**{"20231101.ab": "20231101.ab", "20231101.en": "20231101.en"}),
        "20231101.ab/train-00000-of-00001.parquet": table(text=["Another language"]),
        **{f"20231101.en/train-0000{part}-of-00003.parquet": table(text=prose[part::3]) for part in range(3)},
    }


@pytest.fixture
def hub(public_server, empty_hub, tiny_folders, monkeypatch):
    """A Hub with Wikipedia, Civil Comments and every model that has a short name, and a host of every small set."""
    texts, labels = zip(*comments(), strict=True)
    civil = {"data/train-00000-of-00001.parquet": table(text=texts, toxicity=list(map(float, labels)))}
    empty_hub.publish("google/civil_comments", civil | {"README.md": card(default="data")})
    empty_hub.publish("wikimedia/wikipedia", wikipedia())
    model = {file.name: file.read_bytes() for file in tiny_folders["gpt2"].iterdir()}
    for name in model_presets().values():
        empty_hub.publish(name, model | dict.fromkeys(["pytorch_model.bin", "tf_model.h5", "onnx/config.json"], b"no"))
    for name, source in sources().items():
        (empty_hub.folder / name).mkdir()
        (empty_hub.folder / name / "file").write_bytes(b"content")
        files = {"file": hashlib.sha256(b"content").hexdigest()}
        monkeypatch.setitem(sources(), name, replace(source, files=files, hub_table=None))
    return empty_hub


def statuses(command):
    rows = command("data", "list").out.split("\n\n")[0].splitlines()[1:]
    return {row.split()[0]: row.strip().rsplit("  ", 1)[1] for row in rows}


def test_a_machine_with_only_the_fetched_folders_gives_the_run_that_the_hub_gives(hub, command, tmp_path, monkeypatch):
    study = ("train", "model=gpt2", "text=wikipedia", "corpus=jigsaw", "reuse=false", *QUICK)
    assert command(*study, "hydra.run.dir=online").code == 0
    shutil.rmtree(tmp_path / "hub-cache")
    fetched = command("data", "fetch")
    assert fetched.code == 0, fetched.message
    assert fetched.err.index("GB to download") < fetched.err.index("Download")
    assert not [path for path in hub.asked if path.endswith((".bin", ".h5")) or "onnx/" in path]

    monkeypatch.setenv("WHATCHANGED_DATA", str(shutil.move(cache_folder(), tmp_path / "data-copy")))
    models = shutil.move(tmp_path / "hub-cache", tmp_path / "models-copy")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(models))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("whatchanged.data.corpora.loading._loaded", {})
    streaming._hub_revision.cache_clear()
    hub.asked.clear()
    assert statuses(command) == dict.fromkeys([*sources(), *model_presets(), "civil_comments", "wikipedia"], "ready")
    done = command(*study, "hydra.run.dir=offline")
    assert done.code == 0, done.message
    assert command("data", "fetch").code == 0
    assert not hub.asked
    online, offline = (read_results(tmp_path / name) for name in ("online", "offline"))
    assert offline.provenance["data"]["wikimedia/wikipedia/20231101.en"].startswith("revision ")
    assert offline.provenance["model"]["revision"]
    assert [offline.provenance[key] for key in ("data", "model")] == [
        online.provenance[key] for key in ("data", "model")
    ]
    weights = [(tmp_path / name / "classifier" / "model.safetensors").read_bytes() for name in ("online", "offline")]
    assert weights[0] == weights[1]


def test_small_leaves_out_the_models_and_the_large_sets(hub, command):
    assert command("data", "fetch", "--small", "distilgpt2").code == 0
    assert {name for name, status in statuses(command).items() if status == "ready"} == {*sources(), "distilgpt2"}


def test_a_copy_keeps_its_revision_when_the_hub_moves_on(hub, command):
    commit = hub.publish("wikimedia/wikipedia", wikipedia())
    command("data", "fetch", "wikipedia")
    hub.publish("wikimedia/wikipedia", wikipedia("He"))
    text = load_text(WIKIPEDIA, "public")
    assert list(text.checksums.values()) == [f"revision {commit}"]
    assert next(text.shuffled(0, 0)).startswith("She")


def test_a_damaged_or_incomplete_copy_is_refused_by_name_until_it_is_fetched_again(hub, command):
    command("data", "fetch", "wikipedia")
    (cache_folder() / SHARD).write_bytes(table(text=["He wrote something else " * 5]))
    with pytest.raises(UserError, match=r"Checksum mismatch.*train-00001"):
        load_text(WIKIPEDIA, "auto")
    assert "Checksum mismatch" in command("data", "fetch", "wikipedia").message
    (cache_folder() / SHARD).unlink()
    assert statuses(command)["wikipedia"] == "incomplete"
    with pytest.raises(UserError, match=r"train-00001.* is missing"):
        load_text(WIKIPEDIA, "auto")
    hub.asked.clear()
    assert command("data", "fetch", "wikipedia").code == 0
    assert not [path for path in hub.asked if "train-00000" in path]
    assert len(list(load_text(WIKIPEDIA, "auto").shuffled(0, 0))) == 60
    (cache_folder() / "wikipedia" / "manifest.json").write_text('{"revision": "a')
    with pytest.raises(UserError, match=r"manifest\.json is damaged"):
        load_text(WIKIPEDIA, "auto")


def refuse(hub, part_of_path, monkeypatch):
    answer = hub.answer
    monkeypatch.setattr(
        hub, "answer", lambda path, token: (403, {}, b"") if part_of_path in path else answer(path, token)
    )


def test_the_files_of_an_earlier_attempt_do_not_pass_for_a_whole_model(hub, command, tmp_path, monkeypatch):
    commit = hub.publish("me/model", {"config.json": b"{}", "model.safetensors": b"weights"})
    (tmp_path / "hub-cache" / "models--me--model" / "snapshots" / commit).mkdir(parents=True)
    refuse(hub, "/tree/", monkeypatch)
    assert "403" in command("data", "fetch", "me/model").message


@pytest.mark.parametrize("refused", ["/tree/", "train-00002"])
def test_the_files_of_an_earlier_attempt_do_not_pass_for_a_newer_revision(hub, command, monkeypatch, refused):
    command("data", "fetch", "wikipedia")
    (cache_folder() / "wikipedia" / "manifest.json").unlink()
    hub.publish("wikimedia/wikipedia", wikipedia("He"))
    refuse(hub, refused, monkeypatch)
    assert command("data", "fetch", "wikipedia").code == 1
    assert statuses(command)["wikipedia"] == "not downloaded"


def test_a_refused_list_of_files_is_named_by_its_status(hub, command):
    hub.first += [None, (403, {})]
    assert "403" in command("data", "fetch", "gpt2").message


def test_an_interrupted_fetch_leaves_no_copy_to_train_on(hub, command, monkeypatch):
    refuse(hub, "train-00002", monkeypatch)
    assert command("data", "fetch", "wikipedia").code == 1
    assert list((cache_folder() / "wikipedia").glob("*/*.parquet"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=r"HF_HUB_OFFLINE.*data fetch"):
        load_text(WIKIPEDIA, "public")


def test_a_users_own_copy_of_english_alone_opens(tmp_path):
    for name, content in wikipedia().items():
        if ".ab/" not in name:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content)
    assert len(list(load_text(replace(WIKIPEDIA, path=str(tmp_path)), "public").shuffled(0, 0))) == 60


def test_a_column_that_a_copy_lacks_is_named(hub, command, tiny_folders):
    command("data", "fetch", "civil_comments")
    done = command(
        "train", f"model.path={tiny_folders['gpt2']}", "corpus=jigsaw", "corpus.label_column=toxicty", *QUICK
    )
    assert "Did you mean 'toxicity'?" in done.message


def test_a_busy_hub_is_asked_again_and_never_stands_for_no_network(hub, command, monkeypatch):
    for module in ("urllib3.util.retry", "huggingface_hub.utils._http"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(sleep=lambda _: None))
    hub.first += [(429, {})] * 5
    with pytest.raises(UserError, match="busy"):
        load_text(WIKIPEDIA, "auto")
    hub.first += [(429, {})]
    assert not load_text(WIKIPEDIA, "auto").notes
    hub.first += [(503, {}), None, (429, {}), (429, {})]  # the revision, and then the list of files
    assert command("data", "fetch", "wikipedia").code == 0
    assert not hub.first


def test_a_gated_set_says_how_to_log_in_and_opens_with_a_token(hub, command, monkeypatch):
    hub.gated["wikimedia/wikipedia"] = "hf_made_up"
    with pytest.raises(UserError, match="hf auth login"):
        next(load_text(WIKIPEDIA, "auto").shuffled(0, 0))
    assert "hf auth login" in command("data", "fetch", "wikipedia").message
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    assert command("data", "fetch", "wikipedia").code == 0


def test_a_sign_in_page_in_the_hubs_place_is_named(hub):
    hub.first.append((200, {}))
    with pytest.raises(UserError, match="HF_ENDPOINT"):
        load_text(WIKIPEDIA, "auto")


def test_any_model_is_fetched_by_its_id_and_an_adapter_brings_its_base(hub, command, tmp_path):
    config = json.dumps({"base_model_name_or_path": model_presets()["gpt2"]}).encode()
    commit = hub.publish("me/adapter", {"adapter_config.json": config, "adapter_model.safetensors": b"weights"})
    assert command("data", "fetch", "me/adapter@v2").code == 0
    assert (tmp_path / "hub-cache" / "models--me--adapter" / "refs" / "v2").read_text() == commit
    assert statuses(command)["gpt2"] == "ready"
    hub.publish("me/other", {"config.json": b"{}", "model.gguf": b"weights"})
    assert "no weights for PyTorch" in command("data", "fetch", "me/other").message
    assert "status 404" in command("data", "fetch", "me/typo").message
    assert len(command("data", "fetch", "./a folder/b").message.splitlines()) == 1


@pytest.mark.parametrize("lost", ["model-00002-of-00002.safetensors", "vocab.json", "adapter_model.safetensors"])
def test_a_fetched_adapter_on_a_sharded_model_is_ready_offline_until_a_file_is_lost(
    hub, command, tmp_path, monkeypatch, lost
):
    shards = {f"model-0000{part}-of-00002.safetensors": b"weights %d" % part for part in (1, 2)}
    hub.publish("me/large", {"config.json": b"{}", "vocab.json": b"[]", **shards})
    config = json.dumps({"base_model_name_or_path": "me/large"}).encode()
    hub.publish("me/adapter", {"adapter_config.json": config, "adapter_model.safetensors": b"weights"})
    assert command("data", "fetch", "me/adapter").code == 0
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert command("data", "fetch", "me/adapter").code == 0
    (file,) = (tmp_path / "hub-cache").glob(f"*/snapshots/*/{lost}")
    file.unlink()
    assert command("data", "fetch", "me/adapter").code == 1
