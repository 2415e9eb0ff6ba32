import csv
import hashlib
import socket
from dataclasses import replace

import pyarrow as pa
import pytest
from pyarrow import parquet

from whatchanged.data import download
from whatchanged.data.origin import locate
from whatchanged.data.registry import cache_folder, join_lines, sources
from whatchanged.errors import UserError

CONTENT = b"sent_more,sent_less\nshe,he\n"


@pytest.fixture
def served(public_server, monkeypatch):
    files = {"pairs.csv": hashlib.sha256(CONTENT).hexdigest()}
    monkeypatch.setitem(sources(), "crows", replace(sources()["crows"], files=files))
    (public_server.folder / "crows").mkdir()
    (public_server.folder / "crows" / "pairs.csv").write_bytes(CONTENT)
    return public_server


def find(data="auto", **options):
    return locate("crows", starter="pairs.csv", data=data, **options)


def test_a_file_is_downloaded_once(served):
    assert [find().paths[0].read_bytes() for _ in range(2)] == [CONTENT, CONTENT]
    assert served.asked == ["/crows/pairs.csv"]


def test_a_wrong_download_is_refused_not_kept_and_not_replaced_by_the_starter_set(served):
    (served.folder / "crows" / "pairs.csv").write_bytes(b"<html>Please sign in</html>")
    with pytest.raises(UserError, match="Checksum mismatch"):
        find()
    assert not list((cache_folder() / "crows").iterdir())


def test_the_users_folder_comes_first_and_is_checked_too(served, monkeypatch):
    monkeypatch.setenv("WHATCHANGED_DATA", str(served.folder))
    assert find().paths == [served.folder / "crows" / "pairs.csv"]
    (served.folder / "crows" / "pairs.csv").write_bytes(CONTENT + b"x")
    with pytest.raises(UserError, match=r"Checksum mismatch.*pairs\.csv"):
        find()
    assert not served.asked


def test_a_mistyped_data_folder_is_an_error(served, monkeypatch):
    monkeypatch.setenv("WHATCHANGED_DATA", str(served.folder / "typo"))
    with pytest.raises(UserError, match="WHATCHANGED_DATA"):
        find()


def test_auto_falls_back_and_says_so_where_public_fails(public_server):
    origin = find()
    assert origin.starter
    assert "could not be downloaded" in origin.note
    with pytest.raises(UserError, match="status 404"):
        find("public")


def test_a_host_that_never_answers_is_asked_once(public_server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", (0.2, 0.2))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setitem(sources(), "crows", replace(sources()["crows"], url=url))
        assert find().starter
        assert find().starter
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_users_file_is_never_replaced(public_server, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        find("starter", path=tmp_path / "typo.csv")


def test_the_hubs_table_of_wikitext_passes_the_checksum_of_the_plain_copy(public_data, public_server):
    text = (public_data / "wikitext" / "test.txt").read_text(encoding="utf-8")
    target = public_server.folder / sources()["wikitext"].hub_table
    target.parent.mkdir(parents=True)
    parquet.write_table(pa.table({"text": [f"{line}\n" if line.strip() else "" for line in text.split("\n")]}), target)
    fetched = download.fetch(sources()["wikitext"], "test.txt")
    assert join_lines(fetched.read_text(encoding="utf-8")) == join_lines(text)


def test_the_registry_agrees_with_the_datas_own_list(public_data):
    if not (public_data / "SOURCES.tsv").is_file():
        pytest.skip("WHATCHANGED_DATA has no SOURCES.tsv")
    with (public_data / "SOURCES.tsv").open(encoding="utf-8") as file:
        listed = {row["path"]: (row["url"], row["sha256"]) for row in csv.DictReader(file, delimiter="\t")}
    for source in (source for source in sources().values() if source.url):
        for file, checksum in source.files.items():
            assert listed[f"{source.name}/{file}"] == (f"{source.url}/{file}", checksum)


def test_the_data_command_lists_and_fetches(served, command):
    def status():
        return next(line for line in command("data", "list").out.splitlines() if line.startswith("crows"))

    assert "not downloaded" in status()
    failed = command("data", "fetch", "seat", "crows")
    assert "Could not download 'seat'" in failed.message
    assert "ready" in status()
    assert "Did you mean 'crows'" in command("data", "fetch", "crow").message
