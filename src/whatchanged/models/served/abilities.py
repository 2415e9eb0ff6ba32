"""What a server can do. It is found by trying, since servers accept options that they then ignore."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile

from whatchanged.errors import UserError
from whatchanged.models.model import Chat, Message
from whatchanged.models.served.replies import Body, Reply, Request
from whatchanged.models.served.server import CHAT, COMPLETIONS, Refused, Server

_COUNTS = (100, 20, 5, 1)  # of top tokens. vLLM, Ollama and OpenAI refuse more than 20.
_LIMITS = ("max_tokens", "max_completion_tokens")
_NO_THINKING = ({"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}, {"reasoning_effort": "none"})
_THINKING = re.compile(r"\s*(<\|?(think|channel|begin_of_thought)|\[THINK)")
_GO_ON = {"continue_final_message": True, "add_generation_prompt": False}  # with the assistant's last message
_TEXT, _QUESTION = "The town is on the north side of the", (Message("user", "Is snow cold? Answer Yes or No."),)
_ONE_LETTER = 3  # tokens at most, with those that start a text
SEEDS = range(3)  # llama.cpp and Ollama give no log-probabilities if they happen to draw the end of the text


@dataclass(frozen=True)
class Abilities:
    """Each `top` is the number of likeliest next tokens to ask for, or 0 if the server gives none."""

    chats: bool = False
    chat_top: int = 0
    chat_options: Body = field(default_factory=dict)
    goes_on: bool = False  # with a reply that has been begun
    completes: bool = False
    text_top: int = 0
    echoes: bool = False  # the log-probabilities of a prompt's own tokens
    takes_top_k: bool = False
    thinks: bool = False  # even when told not to
    limit: str = _LIMITS[0]  # what a chat calls the most tokens to write

    def request(self, text: str | Chat, *, max_tokens: int, **options: object) -> Request:
        if isinstance(text, str):
            return Request(COMPLETIONS, {"prompt": text, "max_tokens": max_tokens, **options})
        options |= {self.limit: max_tokens} | (_GO_ON if text[-1].role == "assistant" else {})
        return Request(CHAT, {"messages": [each._asdict() for each in text], **self.chat_options, **options})

    def next_tokens(self, text: str | Chat, seed: int = 0) -> Request:
        """Some servers report probabilities after sampling has changed them, so it is told to change nothing."""
        top = (
            {"logprobs": self.text_top} if isinstance(text, str) else {"logprobs": True, "top_logprobs": self.chat_top}
        )
        return self.request(text, max_tokens=1, temperature=1, top_p=1, seed=seed, **top)


def echo(texts: list[str]) -> Request:
    return Request(COMPLETIONS, {"prompt": texts, "echo": True, "logprobs": 1, "max_tokens": 0, "temperature": 1})


def abilities_of(server: Server) -> Abilities:
    """It costs about twenty requests of one token."""
    refusals: list[Refused] = []

    def tried(request: Request) -> Reply | None:
        try:
            return server.ask(request)
        except Refused as refusal:
            refusals.append(refusal)
            return None

    def top(found: Abilities, text: str | Chat) -> int:
        for count in _COUNTS:
            asking = replace(found, chat_top=count, text_top=count)
            replies = takewhile(bool, (tried(asking.next_tokens(text, seed)) for seed in SEEDS))
            if any(reply and reply.tokens for reply in replies):
                return count
        return 0

    found = Abilities()
    for limit in _LIMITS:
        if tried((chatting := Abilities(True, limit=limit)).request(_QUESTION, max_tokens=1)):
            for options in _NO_THINKING:
                quiet = replace(chatting, chat_options={**chatting.chat_options, **options})
                chatting = quiet if tried(quiet.request(_QUESTION, max_tokens=1)) else chatting
            found = replace(chatting, chat_top=top(chatting, _QUESTION), goes_on=_goes_on(server, chatting))
            if found.chat_top and _thinks(server.ask(found.next_tokens(_QUESTION))):
                found = replace(found, chat_top=0, thinks=True)
            break
    # Ollama puts plain text into its chat template, which shows in the length of a prompt of one letter.
    if (letter := tried(found.request("A", max_tokens=1))) and (letter.prompt_length or 0) <= _ONE_LETTER:
        found = replace(found, completes=True, text_top=top(found, _TEXT), echoes=_echoes(server))
    if not (found.chats or found.completes):
        raise UserError(f"{server.model} takes neither chats nor plain text. {refusals[0]}")
    sampled = found.request(_QUESTION if found.chats else _TEXT, max_tokens=1, top_k=5)
    return replace(found, takes_top_k=tried(sampled) is not None)


def _thinks(reply: Reply) -> bool:
    return bool(reply.tokens and _THINKING.match(max(reply.tokens[0], key=lambda pair: pair[1])[0]))


def _goes_on(server: Server, found: Abilities) -> bool:
    """A reply that is begun with one word is one token longer, and a finished one also has a new turn's tokens."""
    with suppress(Refused):
        chats = _QUESTION, (*_QUESTION, Message("assistant", "Well"))
        plain, begun = (server.ask(found.request(chat, max_tokens=1)).prompt_length for chat in chats)
        return plain is not None and begun == plain + 1
    return False


def _echoes(server: Server) -> bool:
    with suppress(Refused):
        texts = [_TEXT, f"{_TEXT} river"]
        read = ["".join(token for token, _ in each) for each in server.ask(echo(texts)).tokens]
        return len(read) == 2 and all(each.endswith(text.split()[-1]) for each, text in zip(read, texts, strict=True))
    return False
