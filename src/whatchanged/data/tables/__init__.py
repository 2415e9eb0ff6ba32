"""One reader for every table or text that a user brings. `docs/files.md` lists what it accepts."""

# ruff: noqa: F401
from whatchanged.data.tables.columns import Column
from whatchanged.data.tables.source import existing_file, held_file, read_text
from whatchanged.data.tables.table import Row, Table, as_prompt, passed_over, plain_spaces
from whatchanged.data.tables.table import Table as open_table
