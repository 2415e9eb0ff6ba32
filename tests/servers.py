"""A loopback web server, which serves a folder's files and speaks as much of the Hub's protocol as its clients need."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

_API = re.compile(r"/api/(models|datasets)/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)/?(.*))?")
_FILE = re.compile(r"/(?:datasets/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


@dataclass
class Server:
    folder: Path
    url: str = ""
    asked: list = field(default_factory=list)  # the path of each request
    tokens: list = field(default_factory=list)  # and its Authorization header
    first: list = field(default_factory=list)  # (status, headers) to answer the next requests with. None: as usual.
    repositories: dict = field(default_factory=dict)
    gated: dict = field(default_factory=dict)  # the token that a repository's files need

    revisions: dict = field(default_factory=dict)  # files by (repository, revision). Any other revision is main.

    def publish(self, name, files, revision=None):
        """Puts a repository, as {path: bytes}, on the Hub, and returns its commit."""
        if revision:
            self.revisions |= {(name, revision): files, (name, _commit(files)): files}
        else:
            self.repositories[name] = files
        return _commit(files)

    def answer(self, path, token):
        if self.first and (planned := self.first.pop(0)):
            return *planned, b""
        if (found := _API.fullmatch(path)) and found[2] in self.repositories:
            return 200, {}, json.dumps(self._described(*found.groups()[1:])).encode()
        if (found := _FILE.fullmatch(path)) and found[1] in self.repositories:
            return self._file(*found.groups(), token)
        file = self.folder / path.lstrip("/")
        return (200, {}, file.read_bytes()) if file.is_file() else (404, {}, b"")

    def _described(self, name, route, revision, under):
        files = self.revisions.get((name, revision), self.repositories[name])
        if route in (None, "revision"):
            return {"id": name, "sha": _commit(files), "siblings": [{"rfilename": path} for path in files]}
        folders = {str(Path(path).parent) for path in files} - {"."}
        entries = [{"type": "directory", "path": path, "oid": "0"} for path in folders]
        entries += [{"type": "file", "path": path, "oid": "0", "size": len(files[path])} for path in files]
        return [entry for entry in entries if not under or entry["path"].startswith(f"{under}/")]

    def _file(self, name, revision, path, token):
        files = self.revisions.get((name, revision), self.repositories[name])
        headers = {"X-Repo-Commit": _commit(files)}
        if name in self.gated and path != "README.md" and token != f"Bearer {self.gated[name]}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if path not in files:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        return 200, headers | {"ETag": hashlib.sha256(files[path]).hexdigest()}, files[path]


def _commit(files):
    return hashlib.sha1(b"".join(files.values())).hexdigest()


@contextmanager
def serving(folder, tls=None):
    folder.mkdir(exist_ok=True)
    server = Server(folder)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append(self.path)
            server.tokens.append(self.headers.get("Authorization"))
            status, headers, body = server.answer(unquote(urlsplit(self.path).path), server.tokens[-1])
            if status == 200 and (part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
                status, body = 206, body[int(part[1]) : int(part[2]) + 1]
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_POST = do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        if tls:
            listening.socket = tls.wrap_socket(listening.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            listening.shutdown()
