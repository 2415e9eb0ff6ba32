"""`whatchanged data list` and `whatchanged data fetch`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from huggingface_hub import constants
from rich.console import Console
from rich.table import Column, Table

from whatchanged.config import model_presets
from whatchanged.console import log, show_notices
from whatchanged.data.download import DATA_VARIABLE, Source, cache_folder, fetch, sources, user_folder
from whatchanged.data.hub import LARGE_SETS, MEGABYTES, LargeSet, cached_model, fetch_model
from whatchanged.errors import UserError, suggest

_READY, _INCOMPLETE, _ABSENT = "ready", "incomplete", "not downloaded"


@dataclass(frozen=True)
class Item:
    """A data set or a model that can be fetched."""

    about: str
    credit: str
    licence: str
    megabytes: float | None
    status: Callable[[], str]
    fetch: Callable[[], Path]


def show() -> None:
    folder, size = user_folder(), Column("size", justify="right")
    table = Table("name", "content", "credit", "licence", size, "status", box=None, pad_edge=False)
    for name, item in _items().items():
        rough = _rough_size(item.megabytes) if item.megabytes else ""
        table.add_row(name, item.about, item.credit, item.licence, rough, item.status())
    Console(markup=False, highlight=False, width=200).print(table)
    print(f"\n{DATA_VARIABLE}: {folder or 'not set'}\nCache: {cache_folder()}\nModels: {constants.HF_HUB_CACHE}")


def fetch_sets(names: Sequence[str], *, small: bool = False) -> None:
    """Those named, and with `small` the small sets. With neither, everything. One failure does not stop the rest."""
    show_notices()
    user_folder()  # a mistyped folder is one mistake, and not one for each set
    known = _items()
    wanted = [*(sources() if small else ()), *names] or list(known)
    items = {name: known.get(name) or _hub_model(name, list(known)) for name in wanted}
    if size := sum(item.megabytes for item in items.values() if item.megabytes and item.status() != _READY):
        fewer = "" if names or small else " For less, name what you need, or add --small: see `whatchanged data list`."
        log.info("About %s to download.%s", _rough_size(size), fewer)
    failures = []
    for name, item in items.items():
        try:
            print(f"{name}: {item.fetch()}")
        except UserError as error:
            failures.append(str(error))
    if failures:
        raise UserError("\n".join(dict.fromkeys(failures)))
    print(
        f"\nWith no network, set HF_HUB_OFFLINE=1. On another machine, also name a copy of {cache_folder()} "
        f"in {DATA_VARIABLE}, and one of {constants.HF_HUB_CACHE} in HF_HUB_CACHE."
    )


def _rough_size(megabytes: float) -> str:
    if megabytes >= 1_000:
        return f"{megabytes / 1_000:.1f} GB"
    return f"{megabytes:.0f} MB" if megabytes >= 10 else f"{max(megabytes, 0.1):.1f} MB"


def _items() -> dict[str, Item]:
    """The small sets come first and Wikipedia last, so that an interrupted fetch has the most to show."""
    small = {
        name: Item(
            source.about,
            source.credit,
            source.licence,
            source.megabytes,
            partial(_small_status, source),
            partial(_fetch_small, source),
        )
        for name, source in sources().items()
    }
    models = {name: _model(hub_id, "main", MEGABYTES.get(name)) for name, hub_id in model_presets().items()}
    large = {
        name: Item(
            large.about, large.credit, large.licence, large.megabytes, partial(_large_status, large), large.fetch
        )
        for name, large in LARGE_SETS.items()
    }
    return small | models | large


def _hub_model(name: str, known: list[str]) -> Item:
    hub_id, _, revision = name.partition("@")
    if not re.fullmatch(r"\w+([.-]\w+)*/\w+([.-]\w+)*", hub_id):
        raise UserError(f"The data set cannot be '{name}'. {suggest(name, known)} Name any other model as OWNER/NAME.")
    return _model(hub_id, revision or "main", None)


def _model(hub_id: str, revision: str, megabytes: float | None) -> Item:
    def status() -> str:
        return _READY if cached_model(hub_id, revision) else _ABSENT

    return Item(f"The model {hub_id}", "", "on its Hub page", megabytes, status, partial(fetch_model, hub_id, revision))


def _fetch_small(source: Source) -> Path:
    paths = [fetch(source, file) for file in source.files]
    return paths[0].parent


def _small_status(source: Source) -> str:
    try:
        found = [source.local_file(file) for file in source.files]
    except UserError:
        return "checksum mismatch"
    return _READY if all(found) else _INCOMPLETE if any(found) else _ABSENT


def _large_status(large: LargeSet) -> str:
    """Checksums would take too long here. A run and `data fetch` check them."""
    try:
        copies = large.copies()
    except UserError:
        return "damaged"
    return _READY if any(not copy.missing for copy in copies) else _INCOMPLETE if copies else _ABSENT
