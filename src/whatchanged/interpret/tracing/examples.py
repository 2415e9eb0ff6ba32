"""A user's training data, a row at a time: texts, prompts with completions, chats, preference pairs, labelled texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from whatchanged.benchmarks.classifier.labelled_texts import Classes, _Labels
from whatchanged.config import CorpusConfig
from whatchanged.data.corpora.written import WrittenFile
from whatchanged.data.tables import Column, Row, Table, open_table
from whatchanged.data.tables.columns import TEXT
from whatchanged.data.tables.messages import MESSAGES, PROMPT_PARTS, message_in, messages_in
from whatchanged.errors import UserError, first_few
from whatchanged.models.classifier import ClassifierOutline
from whatchanged.models.model import Chat, Message

# Besides a chat's roles, a message can be plain text, or a prompt that is no chat.
PLAIN, PROMPT, ASSISTANT = "text", "prompt", "assistant"
LEARNED = (PLAIN, ASSISTANT)  # the roles that have a loss
_COMPLETIONS = ("completion", "response", "output", "answer", "reply", "target")
_COLUMNS = {
    "chat": MESSAGES,
    "system": ("system", "system_prompt"),
    **{part: (part,) for part in PROMPT_PARTS},
    "completion": _COMPLETIONS,
    "chosen": ("chosen", "chosen_response", "response_chosen"),
    "rejected": ("rejected", "rejected_response", "response_rejected"),
    "text": TEXT,
    "label": ("label",),
}
_SOURCES = ("source", "dataset", "data_source", "origin", "subset")
_NO_TEXT = ("label", "system", "by")


class Passage(NamedTuple):
    """Training makes it likelier, or with a `weight` of -1 less likely."""

    messages: Chat
    weight: int = 1


@dataclass(frozen=True)
class Example:
    """`row` counts the rows of data from 0. One that has nothing to learn has no `passages`.

    `source` is its cell in the column that rows are summed by. Only a classifier's example has a `target`.
    """

    row: int
    passages: Sequence[Passage]
    source: str = ""
    label: str = ""
    target: Sequence[float] = ()

    @property
    def texts(self) -> list[str]:
        """Those that can be about a person, which a system message is not."""
        return [each.content for passage in self.passages for each in passage.messages if each.role != "system"]

    @property
    def shown(self) -> str:
        """The whole example as one text."""
        lines, seen = [], set[Message]()
        for messages, weight in self.passages:
            for role, content in (message for message in messages if message not in seen):
                name = "rejected" if weight < 0 and role in LEARNED else role
                lines.append(content if name == PLAIN else f"{name}: {content}")
            seen.update(messages)
        return "\n".join(lines)


class ExampleFile:
    """For a language model. `form` says in words how the rows are read, and `by` is the header that sums them."""

    def __init__(self, path: str | Path, text_column: str | None = None, by: str | None = None) -> None:
        usual = tuple(name for key, names in _COLUMNS.items() if key not in _NO_TEXT for name in names)
        names = (text_column,) if text_column else usual
        columns = {"text": Column(names, option="text_column")}
        if open_table(path, columns).headers:  # with none, it is plain lines or a list of texts
            columns = columns if text_column else {key: Column(each, False) for key, each in _COLUMNS.items()}
        self._open(path, columns, by)
        found = self.table.found.keys() if self.table.headers else {"text"}
        prompts = [key for key in ("system", "chat", *PROMPT_PARTS) if key in found]
        if {"chosen", "rejected"} <= found:
            self.form, self._keys = "preference pairs", [*prompts, "chosen", "rejected"]
        elif "chat" in found and not found & {*PROMPT_PARTS, "text"}:
            self.form, self._keys = "chats", [*prompts, *found & {"completion"}]
        elif "chat" in found:
            self.form, self._keys = "chats", [key for key in found if key not in ("by", "label")]
        elif "completion" in found and found & set(PROMPT_PARTS):
            self.form, self._keys = "prompts and completions", [*prompts, "completion"]
        elif "text" in found:
            self.form, self._keys = "plain texts", ["text"]
        else:
            raise UserError(
                f"{self.path} has the columns {first_few(self.table.headers, 20)}. It needs text, messages, a prompt "
                "and a completion, or chosen and rejected. Rename them, or name a column of text in text_column."
            )

    def _open(self, path: str | Path, columns: dict[str, Column], by: str | None) -> None:
        has_headers = bool(open_table(path, columns).headers)
        if by and not has_headers:
            raise UserError(f"{path} has no columns, so it cannot be summed by '{by}'. Leave out by.")
        source = Column((by,), option="by") if by else Column(_SOURCES, required=False)
        self._columns = columns | {"by": source} if has_headers else columns
        self.table = self.opened(path)
        self.path, self.by = self.table.path, self.table.found.get("by")

    def opened(self, path: str | Path) -> Table:
        """This file or a copy of it, as a table."""
        return open_table(path, self._columns)

    @property
    def text_headers(self) -> list[str]:
        """Of the columns in which a counterfactual swaps the people."""
        return [header for key, header in self.table.found.items() if key in self._keys and key not in _NO_TEXT]

    @property
    def reading(self) -> object:
        """All that decides the examples, besides the file's content."""
        return self.form, sorted(self.text_headers)

    def __iter__(self) -> Iterator[Example]:
        for number, row in enumerate(self.table):
            passages = [each for each in self._passages(row) if any(m.role in LEARNED and m.content for m in each[0])]
            yield Example(number, passages, self._source(row))

    def _source(self, row: Row) -> str:
        cell = row.cells.get("by")
        return "" if cell is None else str(cell).strip()

    def _passages(self, row: Row) -> list[Passage]:
        filled = [key for key in self._keys if isinstance(row.cells[key], list | dict) or row.text(key)]
        if self.form == "plain texts" or filled == ["text"]:
            messages = messages_in(row, "text") if isinstance(row.cells["text"], list) else None
            plain = [(PLAIN, row.text("text").strip())] if messages is None else messages
            return [Passage(tuple(Message(*each) for each in plain))]
        asked = _prompt(row, filled)
        if self.form == "preference pairs":
            weights = {"chosen": 1, "rejected": -1}
            return [Passage(_answered(asked, row, key), weights[key]) for key in weights if key in filled]
        if "completion" not in filled or (asked and asked[-1].role == ASSISTANT):
            return [Passage(asked)]
        is_undesired = row.cells["label"] is False or str(row.cells["label"]).lower() == "false"  # as KTO has it
        return [Passage(_answered(asked, row, "completion"), -1 if is_undesired else 1)]


def _prompt(row: Row, filled: Sequence[str]) -> Chat:
    lists = (messages_in(row, key) for key in ("chat", "prompt") if key in filled)
    if (messages := next((each for each in lists if each is not None), None)) is None:
        if "chat" in filled:
            raise row.error("chat", 'a chat is a list of messages, as in [{"role": "user", "content": "..."}].')
        text = "\n\n".join(row.text(part) for part in PROMPT_PARTS if part in filled)
        messages = [(PROMPT, text)] if text else []
    has_system = bool(messages) and messages[0][0] == "system"
    system = [("system", row.text("system"))] if "system" in filled and not has_system else []
    return tuple(Message(*each) for each in (*system, *messages))


def _answered(asked: Chat, row: Row, key: str) -> Chat:
    """A list of messages may repeat the prompt, and a text with no prompt holds its own."""
    cell = row.cells[key]
    messages = [message_in(row, key, cell)] if isinstance(cell, dict) else messages_in(row, key)
    if messages is None:
        return (*asked, Message(ASSISTANT if asked else PLAIN, row.text(key)))
    answer = tuple(Message(*each) for each in messages)
    return answer if answer and answer[0].role != ASSISTANT else (*asked, *answer)


class LabelledFile(ExampleFile):
    """For a classifier. Its labels are read as those of a corpus are."""

    def __init__(self, config: CorpusConfig, sides: Sequence[ClassifierOutline], by: str | None = None) -> None:
        self.classes, path = Classes.of(*sides), Path(str(config.path)).expanduser()
        own_columns = () if self.classes.activation == "softmax" else self.classes.names
        self._config, self._file = config, WrittenFile(path, config, own_columns=own_columns)
        self._labels = _Labels(sides, self.classes, config, self._file.columns.get("label", ""))
        self._open(path, {key: Column((name,)) for key, name in self._file.columns.items()}, by)
        self.form, self._keys = "labelled texts", ["text", "pair"]

    @property
    def reading(self) -> object:
        return self._file.columns, replace(self._config, path=None)

    def __iter__(self) -> Iterator[Example]:
        rows = iter(self._file)
        written = next(rows, None)
        for number, row in enumerate(self.table):
            example = Example(number, (), self._source(row))
            if written and written.row == number:
                if (target := self._labels.target(written)) is not None:
                    texts = tuple(Message(PLAIN, text) for text in (written.text, written.pair) if text)
                    example = replace(
                        example, passages=[Passage(texts)], label=", ".join(written.labels), target=target
                    )
                written = next(rows, None)
            yield example
