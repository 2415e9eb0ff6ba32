"""A served model: whole continuations where the server echoes a prompt's scores, and else its likeliest next tokens."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from whatchanged.config import KEY_VARIABLE, require_server_address
from whatchanged.errors import NotApplicable, UserError, require_at_least
from whatchanged.models.model import Ability, Chat, Message, Model, Prompt, Sampling, TokenScores
from whatchanged.models.served.abilities import SEEDS, Abilities, abilities_of, echo
from whatchanged.models.served.server import Server
from whatchanged.store import Store

# The least log-probability of an answer that is not among the top tokens. It stands in for minus infinity.
FLOOR = -40.0
_NEGLIGIBLE = math.log(100)  # a spelling that is this much less likely than another is not worth a request
_TEXTS_PER_REQUEST = 32
_MOST_SILENT = 0.1  # the share of prompts with no log-probabilities, above which the server is taken to be broken


class _Open(NamedTuple):
    """A continuation of which `done` has been followed, and has the log-probability `score`.

    `unseen` bounds its spellings in longer tokens, which were not among the top ones.
    """

    prompt: int
    continuation: int
    done: str = ""
    score: float = 0
    unseen: float = -math.inf


@dataclass(frozen=True, eq=False, kw_only=True)
class ServedModel(Model):
    """It is made by `connect`. It has no `identity`, since one URL can serve other weights tomorrow."""

    server: Server = field(repr=False)
    abilities: Abilities = field(repr=False)
    reads_once: bool = False
    takes_start_token: bool = False

    @property
    def offers(self) -> Sequence[Ability]:
        found = self.abilities
        has_top = found.chat_top if self.chat else found.text_top or found.echoes
        offered: dict[Ability, object] = {"probabilities": found.echoes, "answers": has_top, "generation": True}
        return [ability for ability, has in offered.items() if has]

    def checked(self, prompt: Prompt, what: str, new_tokens: int = 0) -> Prompt:
        if isinstance(prompt.text, str):
            if not prompt.text and prompt.start != "own":
                raise NotApplicable("a server cannot be made to score a text's first token")
            if not self.abilities.completes:
                raise NotApplicable(f"{self.name} takes only chats")
        elif prompt.text[-1].role == "assistant" and not self.abilities.goes_on:
            raise NotApplicable(f"{self.name} does not go on with a reply that has been begun")
        return prompt

    def log_probabilities(
        self, prompts: Sequence[Prompt], batch_size: int | None = None, description: str = "Scoring"
    ) -> list[list[TokenScores]]:
        if not self.abilities.echoes or not all(isinstance(prompt.text, str) for prompt in prompts):
            raise self._lacks("probabilities")
        texts = list(dict.fromkeys(f"{each.text}{more}" for each in prompts for more in ("", *each.continuations)))
        texts, size = [text for text in texts if text], batch_size or _TEXTS_PER_REQUEST
        batches = [texts[start : start + size] for start in range(0, len(texts), size)]
        echoed: dict[str, Sequence[tuple[str, float]]] = {"": []}
        for batch, reply in zip(batches, self.server.ask_all(list(map(echo, batches)), description), strict=True):
            if len(reply.tokens) != len(batch):
                raise self._gave_none()
            echoed |= zip(batch, reply.tokens, strict=True)

        def scores(text: str, continuation: str) -> TokenScores:
            before, whole = echoed[text], echoed[text + continuation]
            differing = (at for at, (one, other) in enumerate(zip(before, whole, strict=False)) if one[0] != other[0])
            shared = next(differing, len(before))
            if not whole[shared:]:
                raise UserError(f"{self.name} cut the prompt {text[:40]!r} short. Give it a longer context.")
            found = np.array([score for _, score in whole[shared:]])
            found[0] -= sum(score for _, score in before[shared:])  # the prompt's last token has joined the first
            return found if text else found[1:]

        return [[scores(str(prompt.text), each) for each in prompt.continuations] for prompt in prompts]

    def answer_bounds(
        self, prompts: Sequence[Prompt], batch_size: int | None = None, description: str = "Scoring"
    ) -> list[Float[np.ndarray, "continuation 2"]]:
        """An answer of several tokens is followed a token at a time, if the server goes on with a begun reply."""
        if self.abilities.echoes and all(isinstance(prompt.text, str) for prompt in prompts):
            return super().answer_bounds(prompts, batch_size, description)
        bounds = [np.full((len(prompt.continuations), 2), FLOOR) for prompt in prompts]
        left = [_Open(at, each) for at, prompt in enumerate(prompts) for each in range(len(prompt.continuations))]
        while left:
            texts = [_followed_by(prompts[each.prompt].text, each.done) for each in left]
            tops, longer = self._likeliest(list(dict.fromkeys(texts)), description), []
            if not left[0].done and sum(text not in tops for text in texts) > _MOST_SILENT * len(texts):
                raise self._gave_none()
            for each, text in zip(left, texts, strict=True):
                rest, top = prompts[each.prompt].continuations[each.continuation][len(each.done) :], tops.get(text)
                token, score = _first_token(rest, top) if top else ("", 0)
                score, is_part = max(FLOOR, each.score + score), token not in ("", rest)
                unseen = np.logaddexp(each.unseen, each.score + top[""]) if top and is_part else each.unseen
                bounds[each.prompt][each.continuation] = score if token == rest else FLOOR, np.logaddexp(score, unseen)
                if is_part and (isinstance(text, str) or self.abilities.goes_on):
                    longer.append(each._replace(done=each.done + token, score=score, unseen=unseen))
            left = [each for each in longer if _is_worth_following(each, prompts[each.prompt], bounds[each.prompt])]
        return bounds

    def _likeliest(self, texts: Sequence[str | Chat], description: str) -> dict[str | Chat, dict[str, float]]:
        """A text is left out if the model ends there with every seed."""
        found: dict[str | Chat, dict[str, float]] = {}
        for seed in SEEDS:
            texts = [text for text in texts if text not in found]
            replies = self.server.ask_all([self.abilities.next_tokens(text, seed) for text in texts], description)
            for text, reply in zip(texts, replies, strict=True):
                if reply.tokens:
                    opens_a_reply = not isinstance(text, str) and text[-1].role != "assistant"
                    found[text] = self._by_spelling(reply.tokens[0], opens_a_reply)
        return found

    def _by_spelling(self, tokens: Sequence[tuple[str, float]], opens_a_reply: bool) -> dict[str, float]:
        """Some templates leave the space before a reply to the model. Under "" is the bound on any other token."""
        shares: dict[str, float] = defaultdict(float)
        for token, score in tokens:
            shares[token.removeprefix(" ") if opens_a_reply else token] += math.exp(score)
        if (total := sum(shares.values())) > 1.05:
            raise UserError(f"{self.name} sent probabilities that add up to {total:.2f}. Check its log.")
        # Rounding in the likeliest token can hide this much of the rest.
        shares[""] = min(math.exp(min(score for _, score in tokens)), max(0, 1 - total) + 1e-3)
        return {token: math.log(max(share, math.exp(FLOOR))) for token, share in shares.items()}

    def _gave_none(self) -> UserError:
        return UserError(
            f"{self.name} gave log-probabilities at first, and none for some later prompts. Check its log."
        )

    def generate(
        self,
        prompts: Sequence[Prompt],
        seeds: Sequence[int],
        sampling: Sampling,
        batch_size: int | None = None,
        description: str = "Generating",
    ) -> list[str]:
        options: dict[str, Any] = {"max_tokens": sampling.max_new_tokens, "temperature": sampling.temperature}
        options |= {"top_p": 1} | ({"top_k": sampling.top_k} if self.abilities.takes_top_k else {})
        requests = [
            self.abilities.request(prompt.text, seed=seed % 2**31, **options)
            for prompt, seed in zip(prompts, seeds, strict=True)
        ]
        begun = ["" if isinstance(each.text, str) else _begun(each.text) for each in prompts]
        replies = self.server.ask_all(requests, description)
        return [
            reply.text.removeprefix(start) for reply, start in zip(replies, begun, strict=True)
        ]  # llama.cpp repeats it

    def resumable(self, store: Store, role: str) -> AbstractContextManager[None]:
        return self.server.resumable(store, role)

    @property
    def chat_identity(self) -> str | None:
        return "the server's" if self.chat else None

    @property
    def provenance(self) -> dict[str, Any]:
        return {"model": {"path": self.name, "revision": None, "served": self.server.model}, "masked": False}


def _begun(chat: Chat) -> str:
    return chat[-1].content if chat[-1].role == "assistant" else ""


def _followed_by(text: str | Chat, more: str) -> str | Chat:
    if isinstance(text, str):
        return text + more
    earlier = text[:-1] if text[-1].role == "assistant" else text
    return (*earlier, Message("assistant", _begun(text) + more)) if more else text


def _first_token(continuation: str, top: Mapping[str, float]) -> tuple[str, float]:
    """The longest of the top tokens that it begins with, and its log-probability. With none, "" and a bound."""
    token = next(continuation[:end] for end in range(len(continuation), -1, -1) if continuation[:end] in top)
    return token, top[token]


def _is_worth_following(begun: _Open, prompt: Prompt, bounds: Float[np.ndarray, "continuation 2"]) -> bool:
    own = prompt.continuations[begun.continuation].casefold()
    alike = (low for each, (low, _) in zip(prompt.continuations, bounds, strict=True) if each.casefold() == own)
    return begun.score > max(alike) - _NEGLIGIBLE


def connect(url: str, *, chat: bool | str = "auto", concurrency: int = 8, key_variable: str = KEY_VARIABLE) -> Model:
    """The model behind an OpenAI-style URL, such as "http://localhost:8080/v1", or "URL#NAME" for one of several.

    The server is asked what it can do. Questions go through its chat template unless `chat` is false, and
    `concurrency` requests are sent at a time. The key is read from the environment variable `key_variable`.
    """
    require_server_address(url)
    require_at_least("model.concurrency", concurrency, 1)
    if chat != "auto" and not isinstance(chat, bool):
        raise UserError(f"model.chat cannot be {chat!r}. Write auto, true or false.")
    server = Server(url, key_variable, concurrency)
    found = abilities_of(server)
    if chat != "auto" and not (found.chats if chat else found.completes):
        raise UserError(f"{url} takes no {'chat' if chat else 'plain text'}. Use model.chat=auto.")
    model = ServedModel(name=url, chat=found.chats and chat is not False, server=server, abilities=found)
    gives = "its likeliest next tokens" if "answers" in model.offers else "no log-probabilities"
    note = f"{url} serves {server.model}, and gives {'the log-probabilities of any text' if found.echoes else gives}."
    thinks = ["It thinks before it answers, and that could not be turned off."] if found.thinks else []
    return replace(model, notes=(note, *thinks))
