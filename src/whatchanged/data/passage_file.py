"""Passages in a temporary file, read by their number."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from whatchanged.store.scratch import scratch_folder

_OFFSET = np.dtype(np.uint64)


class PassageFile:
    """The file is not memory-mapped, because mapped pages would count as the job's memory. `size` is in bytes."""

    def __init__(self, passages: Iterable[str]) -> None:
        self.folder, self.size, self._count = scratch_folder(self, "text", "offsets"), 0, 0
        with (self.folder / "text").open("wb") as text, (self.folder / "offsets").open("wb") as offsets:
            offsets.write(bytes(_OFFSET.itemsize))
            encoded = map(str.encode, passages)
            while batch := list(islice(encoded, 1_000)):
                text.writelines(batch)
                offsets.write((self.size + np.cumsum(list(map(len, batch)))).astype(_OFFSET).tobytes())
                self.size, self._count = text.tell(), self._count + len(batch)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return self.read(range(self._count))

    def read(self, numbers: Iterable[int]) -> Iterator[str]:
        with (self.folder / "text").open("rb") as text, (self.folder / "offsets").open("rb") as offsets:
            for number in numbers:
                offsets.seek(int(number) * _OFFSET.itemsize)
                start, end = np.frombuffer(offsets.read(2 * _OFFSET.itemsize), _OFFSET).tolist()
                text.seek(start)
                yield text.read(end - start).decode()
