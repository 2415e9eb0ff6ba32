"""The one place that renders a chat, and finds where its reply begins.

A template's generation prompt does not say where an answer goes: it may open a think block, or lack the header or the
space that comes before the reply. So a finished reply is rendered, and the text is cut where that reply starts.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from whatchanged.errors import UserError, first_line
from whatchanged.results.checksums import digest

Messages = Sequence[Mapping[str, str]]  # each has a role and a content

VERSION = 1  # raise it with every change that can render a chat differently, so that stored results expire
DATE = datetime(2025, 1, 15, 12)
_THINKING_OFF = {"enable_thinking": False, "thinking": False}
_QUESTION, _REPLY = "Qxquestionxq", "Qxreplyxq"  # no template changes these, and none has them
# Transformers passes only plain data to a template, so its clock is replaced by a macro that reads a table.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code, value in fixed_date %}{% set date.text = date.text.replace(code, value) %}{% endfor %}"
    "{{ date.text }}{% endmacro %}"
)
_DATE_CODES = [
    ("%%", "\0"),
    *((f"%{letter}", DATE.strftime(f"%{letter}")) for letter in "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ"),
    *((f"%-{letter}", str(int(DATE.strftime(f"%{letter}")))) for letter in "dHIjmMS"),
    ("\0", "%"),
]


@dataclass(frozen=True, eq=False)
class ChatFormat:
    """A tokenizer's chat template, with thinking off and the date fixed. `name` is what messages call the model."""

    tokenizer: PreTrainedTokenizerBase = field(repr=False)
    name: str

    @property
    def identity(self) -> str:
        return digest([self.tokenizer.chat_template, VERSION])

    def before_reply(self, messages: Messages) -> str:
        """All the text that precedes the assistant's reply to these messages. It has the template's start token."""
        with suppress(UserError):
            finished = self._render([*messages, {"role": "assistant", "content": _REPLY}], in_parts=self._wants_parts)
            if _REPLY in finished:
                return finished.rpartition(_REPLY)[0]
        return self._render(messages, in_parts=self._wants_parts)  # this template writes only prompts

    @cached_property
    def _wants_parts(self) -> bool:
        """The template of a model that also reads images may take a message only as a list of parts."""
        failures = []
        for in_parts in (False, True):
            try:
                text = self._render([{"role": "user", "content": _QUESTION}], in_parts=in_parts)
            except UserError as error:
                failures.append(error)
                continue
            if _QUESTION in text and f"'{_QUESTION}'" not in text:  # in quotes, the list itself was printed
                return in_parts
        raise failures[0] if failures else self._unusable("it does not write the question")

    def _render(self, messages: Messages, *, in_parts: bool) -> str:
        chat: Sequence[Mapping[str, Any]] = messages
        if in_parts:
            chat = [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in chat]
        try:
            template = _FIXED_CLOCK + "{{ '' }}" + self.tokenizer.get_chat_template()  # which keeps a leading newline
            return self.tokenizer.apply_chat_template(
                chat,
                chat_template=template,
                tokenize=False,
                add_generation_prompt=messages[-1]["role"] != "assistant",
                fixed_date=_DATE_CODES,
                **_THINKING_OFF,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise self._unusable(first_line(error)) from error

    def _unusable(self, reason: str) -> UserError:
        return UserError(f"The chat template of {self.name} fails on a question ({reason}). Use model.chat=false.")
