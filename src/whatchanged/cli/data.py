"""`whatchanged data list` and `whatchanged data fetch`."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from whatchanged.console import show_notices
from whatchanged.data.download import fetch
from whatchanged.data.registry import DATA_VARIABLE, Source, cache_folder, sources, user_folder
from whatchanged.errors import UserError, require_choice


def show() -> None:
    folder = user_folder()
    table = Table("name", "content", "credit", "licence", "status", box=None, pad_edge=False)
    for source in sources().values():
        table.add_row(source.name, source.about, source.credit, source.licence, _status(source))
    Console(markup=False, highlight=False, width=200).print(table)
    print(f"\n{DATA_VARIABLE}: {folder or 'not set'}\nCache: {cache_folder()}")


def _status(source: Source) -> str:
    try:
        found = [source.local_file(file) for file in source.files]
    except UserError:
        return "checksum mismatch"
    return "ready" if all(found) else "incomplete" if any(found) else "not downloaded"


def fetch_sets(names: Sequence[str]) -> None:
    """One set's failure does not stop the others."""
    show_notices()
    for name in names:
        require_choice("The data set", name, sources())
    failures = []
    for name in names or sources():
        try:
            paths = [fetch(sources()[name], file) for file in sources()[name].files]
            print(f"{name}: {paths[0].parent}")
        except UserError as error:
            failures.append(str(error))
    if failures:
        raise UserError("\n".join(dict.fromkeys(failures)))
