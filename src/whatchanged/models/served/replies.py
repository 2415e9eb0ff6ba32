"""What is read of a server's replies, and their journal, by which an interrupted run does not pay twice."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from whatchanged.console import log
from whatchanged.results.checksums import digest
from whatchanged.store.entries import Entry, checked_files, is_intact, remove_checked, writing_checked

Body = Mapping[str, Any]
_LogProbability = Annotated[float, Field(le=0.01, allow_inf_nan=False)]  # rounding can take it just over 0
_Scored = list[tuple[str, float]]


class Request(NamedTuple):
    endpoint: str
    body: Body


class Reply(NamedTuple):
    """`tokens` are the likeliest next ones, or with `echo` each prompt's own. The server may have sent none."""

    text: str
    tokens: Sequence[_Scored]
    prompt_length: int | None


class _Candidate(BaseModel):
    token: str
    logprob: _LogProbability | None  # llama.cpp writes null for a probability of 0


class _Position(BaseModel):
    top_logprobs: list[_Candidate] | None = None


class _LogProbabilities(BaseModel):
    """Chats have `content`, and completions the other fields. llama.cpp gives `content` for both."""

    content: list[_Position] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[_LogProbability | None] | None = None
    top_logprobs: list[dict[str, _LogProbability] | None] | None = None

    def likeliest(self) -> _Scored:
        if self.content:
            return [
                (each.token, each.logprob) for each in self.content[0].top_logprobs or () if each.logprob is not None
            ]
        return list((self.top_logprobs[0] or {}).items()) if self.top_logprobs else []

    def echoed(self) -> _Scored:
        """Nothing predicts a text's first token."""
        scores = self.token_logprobs or []
        if None in scores[1:]:
            raise ValueError("a token of the prompt has no log-probability")
        return [(token, score or 0.0) for token, score in zip(self.tokens or [], scores, strict=True)]


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    index: int = 0
    text: str | None = None
    message: _Message | None = None
    logprobs: _LogProbabilities | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None


class _Completion(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: _Usage | None = None


def read_reply(request: Request, content: bytes) -> Reply:
    """Raises a `ValueError` unless it is a completion."""
    completion = _Completion.model_validate_json(content)
    choices = sorted(completion.choices, key=lambda choice: choice.index)
    first, read = choices[0], _LogProbabilities.echoed if request.body.get("echo") else _LogProbabilities.likeliest
    if first.message is None and first.text is None:
        raise ValueError("it has neither a message nor a text")
    tokens = [found for choice in choices if choice.logprobs and (found := read(choice.logprobs))]
    text = first.message.content if first.message else first.text
    return Reply(text or "", tokens, completion.usage.prompt_tokens if completion.usage else None)


SECONDS_BETWEEN_SAVES = 5.0
_SECONDS_KEPT = 24 * 3_600
_ASKED_AGAIN = 32
# In a log-probability above `_LIKELY`: the mean and the largest change that a server's own rounding explains.
_LIKELY, _MEAN_NOISE, _MOST_NOISE = -4.0, 0.05, 0.3


class ReplyJournal:
    """The replies to one unfinished run, in an entry of the store."""

    def __init__(self, entry: Entry) -> None:
        self._folder, self._kept = entry.folder, dict[str, tuple[Request, Reply]]()
        self._unsaved, self._saved_at = list[tuple[Request, Reply]](), time.monotonic()
        for file in filter(is_intact, self._files()):
            if time.time() - file.stat().st_mtime < _SECONDS_KEPT:
                pairs = ((Request(*request), Reply(*reply)) for request, reply in json.loads(file.read_bytes()))
                self._kept |= {digest(list(pair[0])): pair for pair in pairs}

    def _files(self) -> list[Path]:
        return [file for file in checked_files(self._folder) if file.name.startswith("replies-")]

    def sample(self) -> list[Request]:
        """Some of the kept requests, to be asked again."""
        return [self._kept[key][0] for key in sorted(self._kept)[:_ASKED_AGAIN]]

    def confirm(self, fresh: Sequence[Reply]) -> None:
        """Drops all that is kept unless the `sample` got the same replies, as the URL may now serve other weights."""
        kept = [self._kept[digest(list(request))][1] for request in self.sample()] if fresh else []
        changes = [change for pair in zip(kept, fresh, strict=True) for change in _changes(*pair)]
        if changes and np.mean(changes) <= _MEAN_NOISE and max(changes) <= _MOST_NOISE:
            log.info("Resuming after %s requests, as the server still answers as it did.", f"{len(self._kept):,}")
            return
        if kept:
            log.info("The server answers otherwise than in the interrupted run, so that run is not resumed.")
        self._kept = {}
        for file in self._files():
            remove_checked(file)

    def get(self, request: Request) -> Reply | None:
        found = self._kept.get(digest(list(request))) if self._kept else None
        return found[1] if found else None

    def add(self, request: Request, reply: Reply) -> None:
        self._unsaved.append((request, reply))
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            with writing_checked(self._folder / f"replies-{time.time_ns()}.json") as file:
                file.write(json.dumps(self._unsaved).encode())
        self._unsaved, self._saved_at = [], time.monotonic()


def _changes(one: Reply, other: Reply) -> list[float]:
    if not (one.tokens and other.tokens):
        return [0 if (one.text, bool(one.tokens)) == (other.text, bool(other.tokens)) else math.inf]
    changes = []
    for first, second in zip(map(dict, one.tokens), map(dict, other.tokens), strict=False):
        likely = {token for side in (first, second) for token, score in side.items() if score > _LIKELY}
        # A token that one reply lacks is at most as likely as its last.
        values = [[side.get(token, min(side.values())) for token in likely or first] for side in (first, second)]
        changes += np.ptp(values, axis=0).tolist()
    return changes
