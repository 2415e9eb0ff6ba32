"""The text that debiasing trains on, as short passages: in a temporary file, or streamed by `datasets`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
from datasets import IterableDataset

from whatchanged.config import TextConfig
from whatchanged.data.download import DownloadError
from whatchanged.data.hub import WIKIPEDIA
from whatchanged.data.origin import STARTER_TEXT, Origin, locate, starter_origin, user_origin, warn_of_fallback
from whatchanged.data.streaming import stream_table
from whatchanged.data.tables import Column, Table, open_table, passed_over
from whatchanged.data.tables.columns import TEXT
from whatchanged.errors import UserError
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


# Longer paragraphs are cut between sentences, so that a short run still sees many topics.
PASSAGE_CHARACTERS = 2_000
LONGEST_SENTENCE = 10_000  # a longer one is cut between words
# In Wikipedia's articles, lines with fewer words are headings, list entries and category names.
_PROSE_WORDS = 12
_SHUFFLE_BUFFER, _OPEN_SHARDS = 10_000, 4
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?])(?<!Mrs\.)\s+(?=[A-Z\"“])")
_PIECE = re.compile(
    rf"""
      \S .{{{PASSAGE_CHARACTERS // 2},{PASSAGE_CHARACTERS - 2}}} [.!?] (?=\s|$)  # up to the last full stop that fits,
    | \S .{{0,{PASSAGE_CHARACTERS - 1}}} (?=\s|$)  # or the last word that fits,
    | \S{{{PASSAGE_CHARACTERS}}}  # or as much as fits
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Text:
    """Passages to train on, the checksums of their source, and notes for the results."""

    passages: PassageFile | IterableDataset  # a stream has one column, "text"
    checksums: dict[str, str]
    notes: list[str]
    wanted: Callable[[str], object] | None = None  # of a passage: whether it is used
    share: float = 1  # of the passages that are

    def only(self, wanted: Callable[[str], object], share: float) -> "Text":
        return replace(self, wanted=wanted, share=share)

    @property
    def size(self) -> int | None:
        """In bytes, unless the text is streamed."""
        return max(1, round(self.passages.size * self.share)) if isinstance(self.passages, PassageFile) else None

    def shuffled(self, seed: int, epoch: int) -> Iterator[str]:
        """All the passages, in an order that depends only on the seed and the epoch."""
        return filter(self.wanted, self._shuffled(seed, epoch)) if self.wanted else self._shuffled(seed, epoch)

    def _shuffled(self, seed: int, epoch: int) -> Iterator[str]:
        order = np.random.default_rng([seed, epoch])
        if isinstance(self.passages, PassageFile):
            numbers = np.arange(len(self.passages), dtype=np.uint32)
            order.shuffle(numbers)
            return self.passages.read(numbers)
        rows = self.passages.shuffle(generator=order, buffer_size=_SHUFFLE_BUFFER, max_buffer_input_shards=_OPEN_SHARDS)
        return (row["text"] for row in rows)


_latest: dict[object, Text] = {}


def load_text(config: TextConfig, data: str, starter: str = STARTER_TEXT) -> Text:
    """Read the user's file or GAP, or open a stream of Wikipedia. `data` says when the starter text replaces them."""
    if config.name == "file":
        return _read(user_origin(str(config.path)), config.column)
    if config.name == "gap":
        return _read(locate("gap", starter=starter, data=data), None)
    replaceable = config.path == WIKIPEDIA.repository
    if replaceable and data == "starter":
        return _read(starter_origin(starter), None)
    try:
        return _stream(str(config.path), config.subset)
    except DownloadError as error:
        if not replaceable or data == "public":
            raise
        warn_of_fallback(error)
        return _read(starter_origin(starter, failed=True), None)


def split_passages(document: str) -> Iterator[str]:
    """Cut a text into its lines, and long lines into runs of sentences that fit in `PASSAGE_CHARACTERS`."""
    for line in filter(None, map(str.strip, document.splitlines())):
        passage = ""
        for sentence in _sentences(line) if len(line) > PASSAGE_CHARACTERS else [line]:
            if passage and len(passage) + len(sentence) >= PASSAGE_CHARACTERS:
                yield passage
                passage = ""
            passage = f"{passage} {sentence}" if passage else sentence
        yield passage


def _sentences(line: str) -> Iterator[str]:
    """Text with no capitals or no full stops looks like one long sentence, which is cut into pieces too."""
    for sentence in _SENTENCE_END.split(line):
        yield from map(str.strip, _PIECE.findall(sentence)) if len(sentence) > LONGEST_SENTENCE else [sentence]


def _read(origin: Origin, column: str | None) -> Text:
    """The jobs of a sweep all ask for the same text, so the latest one is kept under its checksum."""
    key = (*origin.checksums.items(), origin.note, column)
    if key not in _latest:
        _latest.clear()
        _latest[key] = _convert(origin, column)
    return _latest[key]


def _convert(origin: Origin, column: str | None) -> Text:
    wanted = {"text": Column((column,) if column else TEXT, option="text.column")}
    skipped: Counter[str] = Counter()

    def passages() -> Iterator[str]:
        for path in origin.paths:
            table = open_table(path, wanted)
            if column and not table.headers:
                _require_prose(table, column)
            for row in table:
                if not (text := row.text("text")):
                    skipped["rows with no text"] += 1
                yield from split_passages(text)
            skipped.update(table.skipped)

    if not (stored := PassageFile(passages())):
        raise UserError(f"{origin.paths[0]} has no text: every row of its text column is blank.")
    notes = [*filter(None, [origin.note]), *passed_over(origin.paths[0].name, skipped)]
    sample = list(islice(stored, 1000))
    if sum(a[-1].isalpha() and b[0].islower() for a, b in pairwise(sample)) > len(sample) / 3:
        notes.append(
            f"Many lines of {origin.paths[0].name} end mid-sentence. Lines are shuffled as separate passages, "
            "so put each paragraph on one line."
        )
    return Text(stored, origin.checksums, notes)


def _require_prose(table: Table, column: str) -> None:
    """A column was named, but the file has no header with it. Its lines may be a table's, with ids and tabs."""
    first = next(iter(table)).text("text")
    if column != "text" or "\t" in first or "text" in re.split(r"\s*[,;]\s*", first.strip().lower())[1:]:
        raise UserError(
            f"{table.path} has no header with the column '{column}': it starts with {first[:60]!r}. "
            "Correct text.column, name the file .csv if it is a table, or leave text.column out to use whole lines."
        )


def _stream(path: str, subset: str | None) -> Text:
    articles, checksums = stream_table(path, subset, ["text"])
    return Text(articles.map(_prose, batched=True, batch_size=16), checksums, [])


def _prose(articles: dict[str, list[str]]) -> dict[str, list[str]]:
    passages = (passage for article in articles["text"] for passage in split_passages(article or ""))
    return {"text": [passage for passage in passages if len(passage.split()) >= _PROSE_WORDS]}
