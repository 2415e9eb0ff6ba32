"""A chat in a cell of a table, in the layouts of OpenAI and of ShareGPT."""

import ast
import json
import re
from contextlib import suppress

from whatchanged.data.tables.source import UNDECODED
from whatchanged.data.tables.table import Row, as_prompt

MESSAGES = ("messages", "conversations", "conversation", "chat")
# A prompt is all of these that a row has, in this order. Alpaca's layout has an instruction and an input.
PROMPT_PARTS = ("context", "instruction", "prompt", "question", "input")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_ROLES |= {role: role for role in ("system", "user", "assistant", "tool")}


def messages_in(row: Row, key: str) -> list[tuple[str, str]] | None:
    """The role and the text of each message, or None if the cell holds no list."""
    cell = row.cells[key]
    if isinstance(cell, str) and re.match(r"\s*\[\s*\{\s*[\"']", cell):
        with suppress(ValueError, SyntaxError, RecursionError):  # a spreadsheet's cell, as JSON or as pandas writes it
            cell = json.loads(cell) if re.match(r'\s*\[\s*\{\s*"', cell) else ast.literal_eval(cell.strip())
        if isinstance(cell, str):
            raise row.error(key, "the cell looks like a list of messages, but is not valid JSON.")
    return [message_in(row, key, each) for each in cell] if isinstance(cell, list) else None


def message_in(row: Row, key: str, written: object) -> tuple[str, str]:
    """A message that only calls a tool has an empty text."""
    fields = {str(name).lower(): value for name, value in written.items()} if isinstance(written, dict) else {}
    role, content = fields.get("role", fields.get("from")), fields.get("content", fields.get("value"))
    if content is None and fields.get("tool_calls"):
        content = ""
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        content = "\n".join(part["text"] for part in content)
    if not (isinstance(role, str) and isinstance(content, str)) or UNDECODED.search(content):
        raise row.error(key, 'each message needs a role and a text, as in {"role": "user", "content": "..."}.')
    if (role := role.strip().lower()) not in _ROLES:
        raise row.error(key, f"'{role[:40]}' is not a role. Use system, user, assistant or tool.")
    return _ROLES[role], as_prompt(content).strip()
