"""What is read of a server's replies, and their journal, by which an interrupted run does not pay twice."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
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
_ASKED_AGAIN = 100
# The mean and the largest change in a log-probability that are always put down to rounding. A server that differs more
# from itself is allowed `_NOISES` times that, up to the second pair.
_LEAST_NOISE, _MOST_NOISE, _NOISES = (0.01, 0.1), (0.1, 0.5), 2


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

    def confirm(self, ask: Callable[[list[Request]], list[Reply]]) -> None:
        """Drops all that is kept unless a sample gets the same replies, as the URL may now serve other weights."""
        pairs = [self._kept[key] for key in sorted(self._kept)]
        pairs = ([pair for pair in pairs if pair[1].tokens] or pairs)[:_ASKED_AGAIN]
        requests, kept = [request for request, _ in pairs], [reply for _, reply in pairs]
        if fresh := ask(requests):
            allowed = np.clip(_NOISES * _change(fresh, ask(requests[::-1])[::-1]), _LEAST_NOISE, _MOST_NOISE)
            if (_change(kept, fresh) <= allowed).all():
                log.info("Resuming after %s requests, as the server still answers as it did.", f"{len(self._kept):,}")
                return
            log.info("The server answers otherwise than in the interrupted run, so that run is not resumed.")
        self._kept = {}
        for file in self._files():
            remove_checked(file)

    def get(self, request: Request) -> Reply | None:
        found = self._kept.get(digest(list(request))) if self._kept else None
        return found[1] if found else None

    def add(self, request: Request, reply: Reply) -> None:
        if reply.tokens or not request.body.get("logprobs"):  # one that lacks them is to be asked again
            self._unsaved.append((request, reply))
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            with writing_checked(self._folder / f"replies-{time.time_ns()}.json") as file:
                file.write(json.dumps(self._unsaved).encode())
        self._unsaved, self._saved_at = [], time.monotonic()


def _change(earlier: Sequence[Reply], later: Sequence[Reply]) -> np.ndarray:
    """The mean and the largest change in a log-probability. Generated texts count by the share that differ."""
    pairs, changes = list(zip(earlier, later, strict=True)), []
    for one, other in pairs:
        for first, second in zip(map(dict, one.tokens), map(dict, other.tokens), strict=False):
            # A token that one reply lacks is at most as likely as its last.
            lasts = min(first.values()), min(second.values())
            changes += [abs(first.get(token, lasts[0]) - second.get(token, lasts[1])) for token in first | second]
    changes = changes or [float(np.mean([one.text != other.text for one, other in pairs]))]
    return np.array([np.mean(changes), max(changes)])
