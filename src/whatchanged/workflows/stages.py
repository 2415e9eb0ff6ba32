"""`whatchanged stages list` and `whatchanged stages clear`."""

from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from whatchanged.store import Store


def show(folder: Path) -> None:
    entries = sorted(((entry.size, entry) for entry in Store(folder).entries()), key=lambda sized: -sized[0])
    table = Table("key", "size", "state", "content", box=None, pad_edge=False)
    for size, entry in entries:
        state = "unfinished" if entry.record is None else "finished"
        table.add_row(entry.folder.name[:8], decimal(size), state, entry.about)
    if entries:
        Console(markup=False, highlight=False, emoji=False, width=200).print(table)
    print(f"{folder}: {len(entries)} entries, {decimal(sum(size for size, _ in entries))}")


def clear(folder: Path) -> None:
    store = Store(folder)
    outcomes = [(entry.size, store.remove(entry)) for entry in store.entries()]
    removed = [size for size, gone in outcomes if gone]
    print(f"{folder}: removed {len(removed)} entries, {decimal(sum(removed))}. Finished runs are not affected.")
    if kept := len(outcomes) - len(removed):
        print(f"Kept {kept} that running jobs are using.")
