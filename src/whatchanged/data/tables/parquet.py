"""Parquet, read in batches and only in the columns asked for."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from whatchanged.data.tables.columns import locate
from whatchanged.data.tables.layout import BLANK_ROWS, Layout, Place, Record, Request, all_blank
from whatchanged.data.tables.source import byte_chunks, open_content
from whatchanged.errors import UserError, first_line

_BATCH_ROWS = 512
_BUFFER_BYTES = 1 << 20


def parquet_layout(request: Request) -> Layout:
    with _open_parquet(request.path) as file:
        headers: list[str] = file.schema_arrow.names
    names = {key: headers[index] for key, index in locate(request.path, request.columns, headers).items()}

    def records(skipped: Counter[str]) -> Iterator[Record]:
        with _open_parquet(request.path) as file:
            batches = file.iter_batches(_BATCH_ROWS, columns=sorted(set(names.values())), use_threads=False)
            for number, cells in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                if all_blank(cells.values()):
                    skipped[BLANK_ROWS] += 1
                else:
                    yield Place(number, number), {key: cells[name] for key, name in names.items()}

    return Layout({key: name.strip() for key, name in names.items()}, records)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with open_content(path) as content, ExitStack() as stack:
        stream = content.stream
        if content.packed:
            # Parquet is read out of order, and each step back in an archive unpacks it from the start.
            stream = stack.enter_context(tempfile.TemporaryFile())
            stream.writelines(byte_chunks(path))
        try:
            yield pyarrow.parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pyarrow.ArrowException, UnicodeDecodeError) as error:
            raise UserError(f"{path} is damaged or cut short ({first_line(error)}). Copy it again.") from error
