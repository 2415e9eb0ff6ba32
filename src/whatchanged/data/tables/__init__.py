"""One reader for every table or text that a user brings. `docs/files.md` lists what it accepts."""

from whatchanged.data.tables.columns import Column
from whatchanged.data.tables.decoding import plain_spaces, read_text
from whatchanged.data.tables.row import Row
from whatchanged.data.tables.source import existing_file, files_in, open_stored
from whatchanged.data.tables.table import Table, open_table, passed_over

__all__ = [
    "Column",
    "Row",
    "Table",
    "existing_file",
    "files_in",
    "open_stored",
    "open_table",
    "passed_over",
    "plain_spaces",
    "read_text",
]
