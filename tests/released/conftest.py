import pytest


@pytest.fixture
def offline(monkeypatch):
    """Nothing is downloaded, and no copy of the public data is at hand."""
    monkeypatch.delenv("WHATCHANGED_DATA", raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # It reads the variable when it is imported.
