"""Requests to one server, through the official client. The key goes to that server alone, and into no message."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from typing import Any

import openai
from pydantic import BaseModel, ValidationError

from whatchanged.config import KEY_VARIABLE
from whatchanged.console import progress
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.models.served.replies import Reply, ReplyJournal, Request, read_reply
from whatchanged.store import Store

CHAT, COMPLETIONS = "chat/completions", "completions"
RETRIES = 6  # the client waits from half a second to eight between them, or as Retry-After asks
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
TIMEOUT = openai.Timeout(300, connect=5)


class Refused(UserError):
    """The server is there, and does not take this request, or fails on it."""


class _Listed(BaseModel):
    id: str


class _Listing(BaseModel):
    data: list[_Listed] | None


class Server:
    """`address` is the URL of its API, followed by `#NAME` if it serves several models."""

    def __init__(self, address: str, key_variable: str, concurrency: int) -> None:
        url, _, wanted = address.partition("#")
        self.url, self._concurrency, self._key_variable = url.rstrip("/"), concurrency, key_variable
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{key_variable} has a character that no key has. Set it again.")
        self._journal: ReplyJournal | None = None
        # A redirect would take the prompts elsewhere, and a proxy would read a key that is not sent over TLS.
        transport = openai.DefaultHttpxClient(follow_redirects=False, trust_env=url.lower().startswith("https:"))
        if key_variable != KEY_VARIABLE:
            transport.event_hooks = {"request": [self._with_only_its_own_key]}
        self._client = openai.OpenAI(
            base_url=self.url, api_key=self._key or "none", max_retries=RETRIES, timeout=TIMEOUT, http_client=transport
        )
        self.model = self._model_named(wanted)

    def _with_only_its_own_key(self, request: Any) -> None:
        """The client adds headers from other OPENAI_ variables, which belong with OPENAI_API_KEY."""
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        request.headers["Authorization"] = f"Bearer {self._key or 'none'}"

    def _model_named(self, wanted: str) -> str:
        try:
            with self._explaining():  # a server that is not there is reported at once
                content = self._client.with_options(max_retries=2).get("models", cast_to=bytes)
            names = [each.id for each in _Listing.model_validate_json(content).data or ()]
        except (Refused, ValidationError) as error:
            if wanted:  # some gateways have no list
                return wanted
            raise UserError(
                f"{self.url}/models gives no list of models. Give the URL of the API, which usually ends in /v1, "
                "and name the model as URL#NAME."
            ) from error
        if found := next((name for name in names if wanted and name in (wanted, f"{wanted}:latest")), None):
            return found
        if not names:
            raise UserError(f"{self.url} serves no model. Load one.")
        if wanted:
            raise UserError(f"{self.url} does not serve '{wanted}'. {suggest(wanted, names)}")
        if len(names) > 1:
            raise UserError(f"{self.url} serves several models. Name one, as in {self.url}#NAME. {suggest('', names)}")
        return names[0]

    def ask(self, request: Request) -> Reply:
        with self._explaining():
            content = self._client.post(request.endpoint, cast_to=bytes, body={"model": self.model, **request.body})
        try:
            return read_reply(request, content)
        except ValueError as error:
            problem = error.errors()[0] if isinstance(error, ValidationError) else None
            reason = f"{'.'.join(map(str, problem['loc']))} {problem['msg']}".strip() if problem else first_line(error)
            raise UserError(f"{self.url} sent a broken reply ({self._without_key(reason)}). Check its log.") from None

    def ask_all(self, requests: Sequence[Request], description: str) -> list[Reply]:
        """Several at a time, in their order, so that the server can share the prefixes of neighbours."""
        journal = self._journal
        found = {at: reply for at, each in enumerate(requests) if journal and (reply := journal.get(each))}
        places = [at for at in range(len(requests)) if at not in found]
        try:
            # Unlike an executor, this pool does not wait for its threads. So a request that hangs cannot delay Ctrl-C.
            with ThreadPool(self._concurrency) as pool, progress(description, len(places)) as advance:
                for at, reply in pool.imap_unordered(lambda at: (at, self.ask(requests[at])), places):
                    found[at] = reply
                    if journal:
                        journal.add(requests[at], reply)
                    advance(1)
        finally:
            if journal:
                journal.save()
        return [found[at] for at in range(len(requests))]

    @contextmanager
    def resumable(self, store: Store, role: str) -> Iterator[None]:
        """Replies are kept until the block ends well. They are never used by a run that starts after that."""
        key = {"replies": [self.url, self.model, role]}
        with store.entry(key, f"an unfinished run's replies from {self.url}") as entry:
            journal = ReplyJournal(entry)
            journal.confirm(lambda requests: self.ask_all(requests, "Checking the server") if store.reuse else [])
            self._journal = journal
            try:
                yield
            finally:
                self._journal = None
        store.remove(entry)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """The client's errors are not chained, as a server may repeat the key in them."""
        again = "The same command carries on where this one stopped."
        try:
            yield
        except openai.APITimeoutError:
            raise UserError(f"{self.url} did not reply in time. Lower model.concurrency. {again}") from None
        except openai.APIConnectionError as error:
            reason = self._without_key(first_line(error.__cause__ or error)).rstrip(".")
            raise UserError(f"Could not reach {self.url}: {reason}. Check that the server is running.") from None
        except openai.APIStatusError as error:
            body, status = error.body, error.status_code
            told = body.get("message", body) if isinstance(body, dict) else body or ""
            said = f"{status} {' '.join(self._without_key(str(told)).split())[:200]}".strip().rstrip(".")
            if status == 401 or (status == 403 and not self._key):
                state = "has a key that it does not take" if self._key else "is not set"
                raise UserError(f"{self.url} asks for a key, and {self._key_variable} {state} ({said}).") from None
            if status == 429:
                raise UserError(f"{self.url} is still busy ({said}). Lower model.concurrency. {again}") from None
            if 300 <= status < 400:
                raise UserError(
                    f"{self.url} redirects ({status}), which is not followed. Give the final URL."
                ) from None
            if status < 500 or status == 501:
                raise Refused(f"{self.url} refused a request: {said}.") from None
            raise Refused(f"{self.url} keeps failing ({said}). {again}") from None

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[the key]") if self._key else text
