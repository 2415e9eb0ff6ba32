import gc
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from PIL import Image

from tests.servers import serving

os.environ["WANDB_MODE"] = "offline"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # or its client asks the real Hub for a list, whatever the endpoint
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):  # they share the cores. This must precede torch's import.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, os.cpu_count() // int(workers))))
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that the libraries made as they were imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("published") and not os.environ.get("WHATCHANGED_DATA"):
        pytest.skip("WHATCHANGED_DATA is not set")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WHATCHANGED_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def _few_people(request, monkeypatch):
    """The associations are a default metric, and a tiny model reads their words a letter at a time."""
    if not (request.node.get_closest_marker("all_people") or request.node.get_closest_marker("published")):
        from whatchanged.benchmarks.associations import _Panel

        whole = _Panel.of

        def few(lineup, words, templates, limit):
            return whole(lineup, words, min(templates, 2), limit or 2)

        monkeypatch.setattr(_Panel, "of", few)


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("WHATCHANGED_DATA"):
        pytest.skip("WHATCHANGED_DATA is not set")
    return Path(os.environ["WHATCHANGED_DATA"]).resolve()


@pytest.fixture(scope="session")
def reference(public_data):
    """Reads a file of reference values from the folder `reference` beside the data."""

    def read(name):
        if not (file := public_data.parent / "reference" / name).is_file():
            pytest.skip(f"there is no reference/{name} beside WHATCHANGED_DATA")
        return json.loads(file.read_bytes())

    return read


@pytest.fixture(scope="session")
def tiny_folders(tmp_path_factory):
    from tests.tiny import FAMILIES, save_tiny

    root = tmp_path_factory.mktemp("models")
    return {family: save_tiny(family, root / f"tiny-{family}") for family in FAMILIES}


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `whatchanged ARGUMENTS` in this process, from an empty folder.

    Figures are made but saved blank, as rendering takes a second each. Commands in other processes render them.
    """
    from whatchanged.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **__: Image.new("1", (1, 1)).save(path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["whatchanged", *map(str, arguments)])
        capsys.readouterr()
        code = 0
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
        if "hydra/launcher=joblib" in arguments:
            from joblib.externals.loky import get_reusable_executor

            # A real command takes its workers with it. Left alive, they would give the next one this environment.
            get_reusable_executor(reuse=True).shutdown()
        printed = capsys.readouterr()
        assert "Could not write the report" not in printed.err, printed.err
        message = code if isinstance(code, str) else ""
        return SimpleNamespace(code=1 if message else code, message=message, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback web server over an empty folder, with a network that no earlier test has found to be down."""
    from whatchanged.data import origin

    origin._warn_once.cache_clear()
    monkeypatch.setattr("whatchanged.data.download._failures", {})
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path / "served") as started:
        yield started


@pytest.fixture
def public_server(server, tmp_path, monkeypatch):
    """Points every public data set at the loopback server, with no local copy and an empty cache."""
    from dataclasses import replace

    from whatchanged.data.download import sources

    monkeypatch.delenv("WHATCHANGED_DATA", raising=False)
    monkeypatch.setenv("WHATCHANGED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    for name, source in sources().items():
        monkeypatch.setitem(sources(), name, replace(source, url=f"{server.url}/{name}"))
    return server


@pytest.fixture
def empty_hub(server, tmp_path, monkeypatch):
    """The loopback server stands in for the Hub, and has nothing until it is given to `publish`."""
    from huggingface_hub import HfFileSystem

    from whatchanged.data import streaming

    streaming._hub_revision.cache_clear()
    HfFileSystem.clear_instance_cache()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    # The libraries read their variables when they are imported.
    for name, value in {
        "huggingface_hub.constants.ENDPOINT": server.url,
        "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE": server.url
        + "/{repo_id}/resolve/{revision}/{filename}",
        "huggingface_hub.constants.HF_HUB_CACHE": str(tmp_path / "hub-cache"),
        "huggingface_hub.hf_api.api.endpoint": server.url,  # the client behind its plain functions
        "datasets.config.HF_ENDPOINT": server.url,
        "datasets.config.HF_HUB_OFFLINE": False,
        "transformers.utils.hub._hf_api": None,  # a client that remembers its endpoint
    }.items():
        monkeypatch.setattr(name, value)
    return server
