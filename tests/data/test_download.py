import csv
import hashlib
import os
import shutil
import socket
import ssl
import subprocess
import time
from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pytest
import requests
from huggingface_hub import close_session, get_session
from pyarrow import parquet

from tests.servers import serving
from whatchanged.cli.main import share_certificates
from whatchanged.data import download
from whatchanged.data.download import cache_folder, join_lines, sources
from whatchanged.data.hub import Repository
from whatchanged.data.origin import locate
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


@pytest.mark.skipif(os.name != "posix", reason="Windows has no umask")
@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_a_download_follows_the_umask_so_that_a_team_can_share_the_cache(served, umask, mode):
    before = os.umask(umask)
    try:
        assert find().paths[0].stat().st_mode & 0o777 == mode
    finally:
        os.umask(before)


def test_a_sign_in_page_in_the_place_of_a_table_with_no_checksum_is_not_kept(public_server):
    page = public_server.folder / sources()["stereoset"].hub_table
    page.parent.mkdir(parents=True)
    page.write_text("<html>Please sign in</html>")
    with pytest.raises(UserError, match="not a table"):
        locate("stereoset", starter="contexts.json", data="auto")
    assert not list((cache_folder() / "stereoset").iterdir())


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


def test_a_refused_connection_is_no_network_and_the_reason_is_given_once(public_server, monkeypatch, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        move_to(f"http://127.0.0.1:{deaf.getsockname()[1]}", monkeypatch)
        assert [find().starter for _ in range(2)] == [True, True]
    assert caplog.text.count("does not answer") == 1


def move_to(url, monkeypatch):
    monkeypatch.setitem(sources(), "crows", replace(sources()["crows"], url=url))


@pytest.fixture
def waits(monkeypatch):
    """The seconds that retries would have slept."""
    seconds = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=seconds.append, time=time.time))
    return seconds


def test_a_busy_server_is_asked_again_when_it_says_but_within_a_minute(served, waits):
    served.first += [(429, {"Retry-After": "7"}), (503, {"Retry-After": "86400"}), (502, {})]
    assert find().paths[0].read_bytes() == CONTENT
    assert waits == [7, 60, 4]


@pytest.mark.parametrize("status", [429, 500, 522])
def test_a_server_that_stays_busy_stops_the_run_and_may_be_asked_later(served, waits, status):
    served.first += [(status, {})] * 5
    with pytest.raises(UserError, match=f"busy.*{status}"):
        find("auto")
    assert find().kind == "public"


def test_a_download_that_breaks_off_stops_the_run(served):
    served.first.append((200, {"Content-Length": "1000"}))
    with pytest.raises(UserError, match="broke off"):
        find("auto")
    assert not list((cache_folder() / "crows").iterdir())


def test_offline_mode_asks_nobody(served, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        find("public")
    assert find().starter
    assert not served.asked


def test_the_token_goes_to_the_hub_and_to_no_other_server(served, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    find()
    with serving(tmp_path / "storage") as storage:
        parquet.write_table(pa.table({"id": [1]}), storage.folder / "table")
        served.first.append((302, {"Location": f"{storage.url}/table"}))
        download.fetch(sources()["stereoset"], "dev.json")
    assert (served.tokens, storage.tokens) == ([None, "Bearer hf_made_up"], [None])


@pytest.mark.parametrize("answer", [(401, {}), (403, {"X-Error-Code": "GatedRepo"})])
def test_a_gated_table_says_how_to_log_in_and_is_not_replaced(public_server, answer):
    public_server.first.append(answer)
    with pytest.raises(UserError, match="hf auth login"):
        locate("stereoset", starter="contexts.json", data="auto")


def test_a_proxy_is_used(served, monkeypatch):
    move_to("http://data.invalid/crows", monkeypatch)
    monkeypatch.setenv("http_proxy", served.url)
    assert find().kind == "public"
    assert served.asked == ["http://data.invalid/crows/pairs.csv"]


@pytest.fixture
def secure(served, tmp_path, monkeypatch):
    """The same files over TLS, with a certificate that nobody trusts yet."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    made = "req -x509 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    made += " -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"  # far quicker to make than an RSA key
    subprocess.run(["openssl", *made.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(name, "")  # so that it is restored, whoever sets it
        del os.environ[name]
    close_session()
    with serving(served.folder, context) as server:
        move_to(f"{server.url}/crows", monkeypatch)
        yield SimpleNamespace(url=server.url, certificate=str(certificate))
    close_session()


def test_an_untrusted_certificate_is_shown_and_stops_the_run(secure):
    with pytest.raises(UserError, match=r"CERTIFICATE_VERIFY_FAILED.*\n.*SSL_CERT_FILE"):
        find("auto")


def test_an_untrusted_certificate_is_shown_where_the_hubs_client_meets_it(secure, empty_hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", secure.url)
    monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=lambda _: None))
    with pytest.raises(UserError, match=r"CERTIFICATE_VERIFY_FAILED.*\n.*SSL_CERT_FILE"):
        Repository("some/model", "model", "0" * 40, []).download(["config.json"])


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_either_variable_names_the_certificates_for_us_and_for_the_hubs_client(secure, monkeypatch, variable):
    monkeypatch.setenv(variable, secure.certificate)
    assert find().kind == "public"
    share_certificates()
    assert get_session().get(f"{secure.url}/crows/pairs.csv").content == CONTENT


def test_one_variable_does_not_hide_the_other(secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.certificate)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())
    assert find().kind == "public"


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
    with (public_data / "ELSEWHERE.tsv").open(encoding="utf-8") as file:
        pins = {
            row["url"]: row["sha256"] or f"git:{row['git_blob_sha1']}" for row in csv.DictReader(file, delimiter="\t")
        }
    for source in (source for source in sources().values() if source.url):
        for file, checksum in source.files.items():
            url = f"{source.url}/{file}"
            assert (listed.get(f"{source.folder}/{file}") or (url, pins[url])) == (url, checksum)


def test_only_the_files_asked_for_are_downloaded_also_from_a_set_that_shares_the_folder(public_server, monkeypatch):
    digest = hashlib.sha256(CONTENT).hexdigest()
    for name, files in {"seat": ["a", "b"], "seat_religion": ["deep/c"]}.items():
        monkeypatch.setitem(sources(), name, replace(sources()[name], files=dict.fromkeys(files, digest)))
        for file in files:
            (public_server.folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            (public_server.folder / name / file).write_bytes(CONTENT)
    origin = locate("seat", starter="", data="public", files=["deep/c", "b"])
    assert origin.paths == [cache_folder() / "seat" / "deep" / "c", cache_folder() / "seat" / "b"]
    assert origin.checksums == {"seat/deep/c": digest, "seat/b": digest}
    assert public_server.asked == ["/seat_religion/deep/c", "/seat/b"]
    assert list(locate("seat", starter="", data="public").checksums) == ["seat/a", "seat/b"]
    with pytest.raises(UserError, match="no file 'deep/d'"):
        locate("seat", starter="", data="auto", files=["deep/d"])


def test_a_file_pinned_by_its_git_blob_id_is_checked_by_it(served, monkeypatch):
    files = {"pairs.csv": "git:ce013625030ba8dba906f756967f9e9ca394464a"}  # echo hello | git hash-object --stdin
    monkeypatch.setitem(sources(), "crows", replace(sources()["crows"], files=files))
    with pytest.raises(UserError, match=r"Checksum mismatch.*git blob id"):
        find()
    (served.folder / "crows" / "pairs.csv").write_bytes(b"hello\n")
    assert find().checksums == {"crows/pairs.csv": hashlib.sha256(b"hello\n").hexdigest()}
    find().paths[0].write_bytes(b"hello")
    with pytest.raises(UserError, match=r"Checksum mismatch.*git blob id"):
        find()


def test_the_data_command_lists_and_fetches(served, command):
    def status():
        return next(line for line in command("data", "list").out.splitlines() if line.startswith("crows"))

    assert "not downloaded" in status()
    failed = command("data", "fetch", "seat", "crows")
    assert "Could not download 'seat'" in failed.message
    assert "ready" in status()
    assert "Did you mean 'crows'" in command("data", "fetch", "crow").message
