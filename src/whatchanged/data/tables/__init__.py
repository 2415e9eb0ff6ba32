"""One reader for every table or text that a user brings. `docs/files.md` lists what it accepts."""

from whatchanged.data.tables.columns import Column
from whatchanged.data.tables.decoding import read_text
from whatchanged.data.tables.row import Row
from whatchanged.data.tables.table import Table, open_table

__all__ = ["Column", "Row", "Table", "open_table", "read_text"]
