"""Data sets that are streamed from the Hugging Face Hub, from a fetched copy, or from a folder of the user's."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from datasets import IterableDataset, load_dataset_builder
from datasets.exceptions import DatasetNotFoundError
from datasets.utils.file_utils import xopen
from pyarrow import parquet

from whatchanged.data.download import FETCH_ADVICE, LOGIN_ADVICE, DownloadError
from whatchanged.data.hub import LARGE_SETS, Copy, cached_checksum, hub_failures, look_up
from whatchanged.errors import UserError, first_line, suggest
from whatchanged.results.checksums import digest

_ROWS = 256


def stream_table(
    path: str, subset: str | None, columns: list[str], split: str = "train"
) -> tuple[IterableDataset, dict[str, str]]:
    """Stream one split. The second value identifies the data, by its revision or its checksum."""
    name = "/".join(filter(None, [path, subset]))
    if Path(path).is_dir():
        # `datasets` looks for every language on the card, so it cannot open a copy of just one.
        shards = sorted(Path(path, subset).resolve().glob(f"{split}-*.parquet")) if subset else []
        rows = _shard_rows(shards, columns) if shards else _open(path, subset, None, columns, split)
        return rows, {name: _folder_checksum(Path(path))}
    if split == "train" and (copy := _fetched(path, subset)):
        return _shard_rows(list(copy.checksums), columns), {name: f"revision {copy.revision}"}
    if isinstance(revision := _hub_revision(path), DownloadError):
        raise revision
    return _open(path, subset, revision, columns, split), {name: f"revision {revision}"}


def _fetched(path: str, subset: str | None) -> Copy | None:
    for large_set in LARGE_SETS.values():
        if (large_set.repository, large_set.subset) == (path, subset):
            return large_set.local_copy()
    return None


def _open(path: str, subset: str | None, revision: str | None, columns: list[str], split: str) -> IterableDataset:
    failure = f"Could not open the data set '{path}'"
    with hub_failures(failure):
        try:
            builder = load_dataset_builder(path, subset, revision=revision)
        except DatasetNotFoundError as error:  # the Hub gave its revision, so the set exists but is gated
            raise UserError(f"{failure}: {first_line(error)}\n{LOGIN_ADVICE}") from error
        if builder.config.data_files and split not in builder.config.data_files:
            raise UserError(
                f"The data set '{path}' has no split '{split}'. {suggest(split, map(str, builder.config.data_files))}"
            )
        rows = builder.as_streaming_dataset(split).select_columns(columns)
        return _shard_rows(builder.config.data_files[split], columns) if builder.name == "parquet" else rows


def _shard_rows(files: Sequence[str | Path], columns: list[str]) -> IterableDataset:
    shards = {"files": list(map(str, files)), "columns": tuple(columns)}
    return IterableDataset.from_generator(_parquet_rows, gen_kwargs=shards)


def _parquet_rows(files: list[str], columns: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """Read one row group at a time. The reader of `datasets` reads ahead until it holds every open shard whole."""
    for name in files:
        with hub_failures(f"Could not read {name}"), xopen(name, "rb") as file:  # xopen retries a failed read
            shard = parquet.ParquetFile(file)
            if missing := [column for column in columns if column not in shard.schema_arrow.names]:
                raise UserError(f"{name} has no column '{missing[0]}'. {suggest(missing[0], shard.schema_arrow.names)}")
            for group in range(shard.num_row_groups):
                for batch in shard.iter_batches(_ROWS, [group], list(columns), use_threads=False):
                    yield from batch.to_pylist()


def _folder_checksum(folder: Path) -> str:
    names = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    files = {str(name): folder / name for name in names if not any(part.startswith(".") for part in name.parts)}
    return digest({name: cached_checksum(file) for name, file in files.items()})


@cache
def _hub_revision(path: str) -> str | DownloadError:
    """Ask the Hub for the latest commit. `datasets` would take minutes to notice that there is no network.

    The answer or the failure is cached, so that all the arms of a sweep train on the same data.
    """
    try:
        return look_up(path, "dataset").commit
    except DownloadError as error:
        fetchable = any(large_set.repository == path for large_set in LARGE_SETS.values())
        return DownloadError(f"{error} {FETCH_ADVICE}") if fetchable else error
