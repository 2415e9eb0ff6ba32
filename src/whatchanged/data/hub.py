"""Data sets that are streamed from the Hugging Face Hub, or from a folder with a copy of one."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from datasets import IterableDataset, load_dataset_builder
from datasets.utils.file_utils import xopen
from huggingface_hub import HfApi
from pyarrow import parquet

from whatchanged.data.download import TIMEOUT_SECONDS, DownloadError
from whatchanged.data.registry import sha256
from whatchanged.errors import UserError, first_line
from whatchanged.store.keys import digest

_ROWS = 256


def stream_table(path: str, subset: str | None, columns: list[str]) -> tuple[IterableDataset, dict[str, str]]:
    """The rows of the train split, and the revision or checksum of what they come from."""
    revision = None if Path(path).is_dir() else _hub_revision(path)
    if isinstance(revision, DownloadError):
        raise revision
    try:
        builder = load_dataset_builder(path, subset, revision=revision)
        rows = builder.as_streaming_dataset("train").select_columns(columns)
        if builder.name == "parquet":
            shards = {"files": list(map(str, builder.config.data_files["train"])), "columns": tuple(columns)}
            rows = IterableDataset.from_generator(_parquet_rows, gen_kwargs=shards)
    except (OSError, ValueError) as error:
        raise UserError(f"Could not open the data set '{path}': {first_line(error)}") from error
    content = f"revision {revision}" if revision else _folder_checksum(Path(path))
    return rows, {"/".join(filter(None, [path, subset])): content}


def _parquet_rows(files: list[str], columns: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """A row group at a time. The reader of `datasets` runs ahead, until it holds all of every open shard."""
    for name in files:
        with xopen(name, "rb") as file:  # which retries a read that fails
            shard = parquet.ParquetFile(file)
            for group in range(shard.num_row_groups):
                for batch in shard.iter_batches(_ROWS, [group], list(columns), use_threads=False):
                    yield from batch.to_pylist()


def _folder_checksum(folder: Path) -> str:
    names = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    files = {str(name): folder / name for name in names if not any(part.startswith(".") for part in name.parts)}
    return digest({name: _checksum(file, file.stat().st_size, file.stat().st_mtime_ns) for name, file in files.items()})


@cache
def _checksum(file: Path, size: int, modified: int) -> str:
    """A copy of Wikipedia has 12 GB, and every job of a sweep asks twice."""
    return sha256(file)


@cache
def _hub_revision(path: str) -> str | DownloadError | None:
    """One quick request, because `datasets` takes minutes to notice that there is no network.

    The answer is kept, a failure too, so that all the arms of a sweep train on the same data.
    """
    try:
        return HfApi().dataset_info(path, timeout=TIMEOUT_SECONDS[0], expand=["sha"]).sha
    except Exception as error:  # the client's errors have no common base
        return DownloadError(f"Could not reach the data set '{path}' on the Hugging Face Hub: {first_line(error)}")
